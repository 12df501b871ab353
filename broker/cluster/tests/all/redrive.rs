//! The set of dead letters that were taken back, against a plain one.

use std::collections::BTreeSet;

use proptest::prelude::*;
use weirlog_cluster::Redriven;
use weirlog_records::{Offset, PartitionId, PartitionIndex, TopicId};

proptest! {
    #[test]
    fn it_holds_what_was_inserted_in_as_few_runs_as_can_be(
        ranges in prop::collection::vec((0..60i64, 0..8i64), 0..20),
    ) {
        let [letters, other] = [0, 1].map(|index| PartitionId { topic: TopicId([1; 16]), index: PartitionIndex(index) });
        let (mut redriven, mut plain) = (Redriven::default(), BTreeSet::new());
        for (start, length) in ranges {
            redriven.insert(letters, Offset(start)..Offset(start + length));
            plain.extend(start..start + length);
        }
        for offset in -1..70 {
            prop_assert_eq!(redriven.contains(letters, Offset(offset)), plain.contains(&offset));
            prop_assert!(!redriven.contains(other, Offset(offset)));
        }
        prop_assert_eq!(redriven.runs(), plain.iter().filter(|offset| !plain.contains(&(*offset - 1))).count());
    }
}
