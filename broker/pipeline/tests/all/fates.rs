//! Every record meets exactly one fate.

use std::collections::BTreeSet;

use weirlog_abi::{Kind, partition_for};
use weirlog_pipeline::{OnError, PipelineSpec, Scope};
use weirlog_records::{Codec, Offset, Sequence, Tally};

use crate::stand_in::{
    BASE, DEAD_LETTERS, PARTITIONS, batch, delivered, name, orders, run, spec, stored, values,
};

const STAGES: [Kind; 3] = [Kind::DeadLetter, Kind::Dedup, Kind::Partitioner];

fn usual() -> PipelineSpec {
    spec(OnError::DeadLetter, Scope::Topic)
}

/// The partition on which a record lands when it is sent to `at`.
fn landing(spec: &PipelineSpec, at: i32, value: &str) -> i32 {
    let sent = batch(&[value], Codec::None);
    let append = run(spec, at, &sent).unwrap();
    assert_eq!(append.tally.stored + append.tally.moved, 1);
    append.parcels.first().map_or(at, |parcel| parcel.destination.index.0)
}

#[test]
fn each_record_meets_one_fate_and_no_stage_after_it() {
    let sent = ["drop fail:dedup", "id:a", "reject:bad to:2", "id:a", "id:b to:2", "to:0"];
    let sent = batch(&sent, Codec::None);
    let append = run(&usual(), 0, &sent).unwrap();
    let tally =
        Tally { received: 6, stored: 2, moved: 1, duplicates: 1, dead_lettered: 1, dropped: 1 };
    assert_eq!((append.reserved, append.tally), (6, tally));
    assert_eq!(values(&append), ["id:a", "to:0"]);
    assert_eq!(append.ids.iter().map(|(_, offset)| offset.0).collect::<Vec<_>>(), [BASE + 1]);
    assert_eq!(values(&delivered(&append, orders(2))), ["id:b to:2"]);
    assert_eq!(values(&delivered(&append, DEAD_LETTERS[0])), ["reject:bad to:2"]);
    let parcels =
        append.parcels.iter().map(|parcel| (parcel.last_offset - Offset(BASE), parcel.awaited));
    assert_eq!(parcels.collect::<BTreeSet<_>>(), [(2, false), (4, true)].into());
}

#[test]
fn an_untouched_batch_keeps_the_clients_own_bytes() {
    for codec in Codec::ALL {
        let sent = batch(&["id:a", "to:0"], codec);
        let kept = run(&usual(), 0, &sent).unwrap().batch.unwrap();
        assert_eq!(kept.header(), sent.header());
        assert!(std::ptr::eq(kept.payload(), sent.payload()));
    }
}

#[test]
fn a_rewritten_batch_starts_and_ends_on_a_survivor_in_the_producers_codec() {
    for codec in Codec::ALL {
        let sent = batch(&["drop", "a", "drop", "b", "drop"], codec);
        let append = run(&usual(), 0, &sent).unwrap();
        let places: Vec<_> =
            stored(&append).iter().map(|record| (record.offset - BASE, record.time)).collect();
        assert_eq!(places, [(1, 5_001), (3, 5_003)]);
        let header = *append.batch.unwrap().header();
        assert_eq!((header.base_offset.0, header.last_offset().0), (BASE + 1, BASE + 3));
        assert_eq!((header.codec(), header.stamp.sequence), (Ok(codec), Sequence(11)));
    }
}

#[test]
fn a_batch_with_no_survivor_only_reserves_its_offsets() {
    let sent = batch(&["drop", "to:1"], Codec::Gzip);
    let append = run(&usual(), 0, &sent).unwrap();
    assert_eq!((append.reserved, append.batch), (2, None));
}

#[test]
fn a_fault_in_any_stage_follows_on_error() {
    for stage in STAGES.map(name) {
        let guilty = format!("fail:{stage}");
        let sent = batch(&["drop", "a", &guilty], Codec::None);
        let under = |on_error| run(&spec(on_error, Scope::Partition), 0, &sent);

        let append = under(OnError::DeadLetter).unwrap();
        assert_eq!(values(&append), ["a"]);
        let letter = stored(&delivered(&append, DEAD_LETTERS[0])).remove(0);
        let why = ["weirlog.dlq.reason=plugin fault: trap", &format!("weirlog.dlq.stage={stage}")];
        assert_eq!(letter.headers[1..3], why);

        assert_eq!(values(&under(OnError::Pass).unwrap()), ["a", &guilty]);
        assert_eq!(
            under(OnError::Retry).unwrap_err().to_string(),
            format!("the {stage} plugin \"obedient\" failed on record 2 of the batch: trap")
        );
    }
}

#[test]
fn a_partition_that_does_not_exist_is_a_fault() {
    let sent = batch(&["to:4"], Codec::None);
    assert_eq!(values(&delivered(&run(&usual(), 0, &sent).unwrap(), DEAD_LETTERS[0])), ["to:4"]);
}

#[test]
fn copies_meet_by_key_or_else_by_id_when_no_partitioner_places_them() {
    let absent = PipelineSpec { partitioner: None, ..usual() };
    for spec in [absent, spec(OnError::Pass, Scope::Topic)] {
        let mut homes = BTreeSet::new();
        for number in 0..40 {
            let keyless = format!("id:{number} fail:partitioner");
            let (keyed, home) = (format!("key {keyless}"), landing(&spec, 0, &keyless));
            for at in 0..PARTITIONS as i32 {
                assert_eq!(
                    landing(&spec, at, &keyed) as u32,
                    partition_for(keyed.as_bytes(), PARTITIONS)
                );
                assert_eq!(landing(&spec, at, &keyless), home);
            }
            homes.insert(home);
        }
        assert_eq!(homes.len(), PARTITIONS as usize);
        assert_eq!(landing(&spec, 3, "fail:partitioner"), 3);
    }
}

#[test]
fn the_partition_scope_leaves_records_where_they_were_sent() {
    let spec = PipelineSpec { partitioner: None, ..spec(OnError::DeadLetter, Scope::Partition) };
    for at in 0..PARTITIONS as i32 {
        assert_eq!([landing(&spec, at, "key id:a"), landing(&spec, at, "id:a")], [at, at]);
    }
}

#[test]
fn dead_letters_go_to_the_chosen_topic_or_else_the_first() {
    let sent = batch(&["reject:1", "reject:0", "reject:2", "reject:unroutable"], Codec::None);
    let append = run(&usual(), 0, &sent).unwrap();
    assert_eq!(
        values(&delivered(&append, DEAD_LETTERS[0])),
        ["reject:0", "reject:2", "reject:unroutable"]
    );
    assert_eq!(values(&delivered(&append, DEAD_LETTERS[1])), ["reject:1"]);
}

#[test]
fn a_dead_letter_is_the_record_with_headers_that_say_why_and_no_id() {
    let value = "key id:a fail:partitioner";
    let sent = batch(&["a", value], Codec::None);
    let append = delivered(&run(&usual(), 2, &sent).unwrap(), DEAD_LETTERS[0]);
    let letter = stored(&append).remove(0);
    assert_eq!(
        (letter.key.as_deref(), &letter.value[..], letter.time),
        (Some(value), value, 5_001)
    );
    let added = [
        "reason=plugin fault: trap",
        "stage=partitioner",
        "plugin=obedient",
        "version=3",
        "topic=orders",
        "partition=2",
        "offset=101",
        "time=777",
    ];
    assert_eq!(letter.headers[0], format!("own={value}"));
    assert_eq!(letter.headers[1..], added.map(|header| format!("weirlog.dlq.{header}")));
    assert!(append.ids.is_empty());
}
