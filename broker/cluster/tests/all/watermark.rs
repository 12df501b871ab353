//! The high watermark.

use proptest::prelude::*;
use weirlog_cluster::Watermark;
use weirlog_records::{NodeId, Offset};

const NODES: [NodeId; 3] = [NodeId(0), NodeId(1), NodeId(2)];

#[test]
fn it_stands_still_below_the_least_number_of_replicas() {
    let mut watermark = Watermark::new(Offset(1));
    watermark.set_isr(&NODES[..1], 2);
    watermark.report(NODES[0], Offset(9));
    assert_eq!((watermark.can_commit(), watermark.high()), (false, Offset(1)));
    watermark.set_isr(&NODES[..2], 2);
    watermark.report(NODES[1], Offset(5));
    assert_eq!((watermark.can_commit(), watermark.high()), (true, Offset(5)));
}

#[test]
fn it_moves_on_when_a_slow_replica_leaves() {
    let mut watermark = Watermark::new(Offset(0));
    watermark.set_isr(&NODES[..2], 1);
    watermark.report(NODES[0], Offset(9));
    assert_eq!(watermark.high(), Offset(0));
    watermark.set_isr(&NODES[..1], 1);
    assert_eq!(watermark.high(), Offset(9));
}

proptest! {
    #[test]
    fn it_is_the_highest_offset_that_all_in_sync_ever_held(
        reports in prop::collection::vec((0..3_usize, 0..100_i64), 0..30),
    ) {
        let (mut watermark, mut ends, mut high) = (Watermark::new(Offset(0)), [0; 3], 0);
        watermark.set_isr(&NODES[..2], 2);
        for (node, end) in reports {
            watermark.report(NODES[node], Offset(end));
            ends[node] = end;
            high = high.max(ends[0].min(ends[1]));
            prop_assert_eq!(watermark.high(), Offset(high));
        }
    }
}
