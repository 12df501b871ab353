//! Removes the debugging sections, which the broker never reads. Function names stay.

const CORE_PREAMBLE: &[u8] = b"\0asm\x01\0\0\0";
const CUSTOM_SECTION: u8 = 0;

/// Nothing, unless `module` is a core module whose sections are whole.
pub fn without_dwarf(module: &[u8]) -> Option<Vec<u8>> {
    let mut rest = module.strip_prefix(CORE_PREAMBLE)?;
    let mut kept = CORE_PREAMBLE.to_vec();
    while let [id, sized @ ..] = rest {
        let (body, after) = split_sized(sized)?;
        if *id != CUSTOM_SECTION || !split_sized(body)?.0.starts_with(b".debug_") {
            kept.extend_from_slice(&rest[..rest.len() - after.len()]);
        }
        rest = after;
    }
    Some(kept)
}

/// The bytes that a length in LEB128 announces, and those after them.
fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().take(5).position(|byte| *byte < 0x80)? + 1);
    let length = digits.iter().rfold(0, |length, digit| length << 7 | usize::from(digit & 0x7f));
    rest.split_at_checked(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_debugging_sections_go() {
        let module = |extra: &str| {
            wat::parse_str(format!(r#"(module (func $named) (@custom "other" "x") {extra})"#))
                .unwrap()
        };
        let debugged = module(&format!(r#"(@custom ".debug_info" "{}")"#, "x".repeat(300)));
        assert_eq!(without_dwarf(&debugged), Some(module("")));
        assert_eq!(without_dwarf(&debugged[..debugged.len() - 1]), None);
    }
}
