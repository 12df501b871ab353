//! Lamping and Veach's jump consistent hash: when partitions are added, a key stays where it is
//! or moves to a new one.

use weirlog_sdk::{Fields, Partitions, Record, Reject, murmur2};

fn place(record: &Record, partitions: Partitions) -> Result<u32, Reject> {
    let key = record.key.ok_or("the record has no key")?;
    Ok(jump(murmur2(key).into(), partitions.count))
}

/// Follows a key through the counts at which it moves, to the last that is below `count`.
fn jump(mut state: u64, count: u32) -> u32 {
    let mut partition = 0;
    loop {
        state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let stretch = f64::from(1u32 << 31) / ((state >> 33) + 1) as f64;
        let next = f64::from(partition + 1) * stretch;
        if next >= f64::from(count) {
            return partition;
        }
        partition = next as u32;
    }
}

weirlog_sdk::export!(partitioner: fn place, Fields::KEY);

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_other_implementations() {
        assert_eq!(super::jump(42, 57), 43);
        assert_eq!(super::jump(0xdead_10cc, 666), 361);
        assert_eq!(super::jump(256, 1024), 520);
    }
}
