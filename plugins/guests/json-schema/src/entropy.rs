//! The `getrandom` backend, without which the validator's hash maps would import JavaScript.
//!
//! Fixed seeds suffice: fuel bounds what colliding keys can cost.

#![expect(unsafe_code, reason = "`getrandom` finds its backend by symbol, and passes a pointer")]

#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(
    destination: *mut u8,
    length: usize,
) -> Result<(), getrandom::Error> {
    for index in 0..length {
        // SAFETY: `getrandom` passes a buffer of `length` bytes.
        unsafe { destination.add(index).write((index as u8).wrapping_mul(167) ^ 0x5d) };
    }
    Ok(())
}
