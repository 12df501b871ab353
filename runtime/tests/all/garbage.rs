//! Whatever bytes a guest gives as its verdict, the host makes a fault or a legal verdict of them.

use std::sync::LazyLock;

use proptest::prelude::*;
use weirlog_abi::{
    Kind,
    host::{Call, Record, Rejection, Verdict},
    wire::MAX_ID_BYTES,
};
use weirlog_runtime::Plugin;

use crate::guest::*;

const ROUTE: Call = Call::Route {
    topics: &["a", "b"],
    rejections: &[Rejection { stage: Kind::Dedup, reason: "why" }],
};

/// For each call, a guest that answers with its record's key.
static PARROTS: LazyLock<[(Call, Plugin); 5]> = LazyLock::new(|| {
    let each = &format!("(memory.copy (local.get $verdict) {} {})", KEY.0, KEY.1);
    let items = r#"(data (i32.const 16) "\1b[2J\n\ff\00 text")"#;
    [Call::Validate, Call::Identify, PLACE, ROUTE, Call::Compact]
        .map(|call| (call, Guest { kind: call.kind(), items, each, ..PARTITIONER }.load()))
});

fn word() -> impl Strategy<Value = u32> {
    let end_of_memory = 2u32 << 16;
    prop_oneof![0..30u32, 250..260u32, end_of_memory - 9..end_of_memory + 2, u32::MAX - 9.., 0u32..]
}

proptest! {
    #[test]
    fn any_verdict_is_a_fault_or_within_the_limits(tag in 0..11u32, words in [word(), word(), word(), word(), word()]) {
        let row = Vec::from_iter([tag].iter().chain(&words).flat_map(|word| word.to_le_bytes()));
        for (call, plugin) in &*PARROTS {
            let verdicts = ask(plugin, *call, &[Record { key: Some(&row), ..Record::default() }]);
            let is_legal = match (verdicts.get(0), call) {
                (Verdict::Fault(text) | Verdict::Reject(text), _) => !text.contains(char::is_control),
                (Verdict::Id(id), Call::Identify) => (1..=MAX_ID_BYTES).contains(&id.len()),
                (Verdict::Partition(index), Call::Place { partitions, .. }) => index < *partitions,
                (Verdict::Topic(index), Call::Route { topics, .. }) => (index as usize) < topics.len(),
                (Verdict::Rank { group, keep, .. }, Call::Compact) => {
                    keep > 0 && group.is_none_or(|group| group.len() <= MAX_ID_BYTES)
                }
                (Verdict::Drop, Call::Validate) | (Verdict::Drop | Verdict::Keep, Call::Compact) => true,
                (verdict, _) => verdict == Verdict::Pass,
            };
            prop_assert!(is_legal, "{:?} for {:?}", verdicts.get(0), call);
        }
    }
}
