//! Records on their way to another partition.

use proptest::prelude::*;
use proptest::sample::Index;
use weirlog_pipeline::{Delivery, OnError, Scope};
use weirlog_records::{Codec, Offset};

use crate::stand_in::{BASE, batch, delivered, orders, run, spec, stored, values};

fn payload(sent: &[&str], codec: Codec) -> Vec<u8> {
    let sent = batch(sent, codec);
    run(&spec(OnError::Retry, Scope::Topic), 0, &sent).unwrap().parcels.remove(0).payload
}

#[test]
fn large_parcels_split_and_keep_their_order() {
    // A record holds its value twice, so two fit in a parcel, and the first fits in none.
    let padding = |index| "x".repeat(if index == 0 { 300_000 } else { 100_000 });
    let sent: Vec<_> =
        (0..8).map(|index| format!("to:{} {index} {}", 1 + index % 2, padding(index))).collect();
    let sent: Vec<_> = sent.iter().map(String::as_str).collect();
    let batch = batch(&sent, Codec::None);
    let append = run(&spec(OnError::Retry, Scope::Topic), 0, &batch).unwrap();
    for (to, ends) in [(1, &[0, 4, 6][..]), (2, &[3, 7])] {
        let parcels = append.parcels.iter().filter(|parcel| parcel.destination == orders(to));
        assert_eq!(parcels.map(|parcel| parcel.last_offset.0 - BASE).collect::<Vec<_>>(), ends);
        assert!(
            values(&delivered(&append, orders(to)))
                .iter()
                .eq(sent.iter().skip(to as usize - 1).step_by(2))
        );
    }
}

#[test]
fn a_delivery_drops_duplicates_and_leaves_no_holes() {
    let payload = payload(&["to:1 id:a", "to:1", "to:1 id:b"], Codec::None);
    let unpack = || Delivery::unpack([&payload[..]]).unwrap();
    let append = unpack().into_append(&[false, true], Offset(7));
    let places: Vec<_> =
        stored(&append).iter().map(|record| (record.offset, record.time)).collect();
    assert_eq!(places, [(7, 5_001), (8, 5_002)]);
    assert_eq!((append.reserved, append.tally.duplicates), (2, 1));

    let sent_directly = batch(&["id:b"], Codec::None);
    let id = run(&spec(OnError::Retry, Scope::Topic), 1, &sent_directly).unwrap().ids[0].0;
    assert_eq!(append.ids, [(id, Offset(8))]);
}

#[test]
fn a_delivery_of_only_duplicates_still_reserves_an_offset() {
    let payload = payload(&["to:1 id:a"], Codec::None);
    let append = Delivery::unpack([&payload[..]]).unwrap().into_append(&[false], Offset(7));
    assert_eq!((append.reserved, append.batch, append.ids), (1, None, Vec::new()));
}

#[test]
fn a_delivery_stops_where_the_codec_changes() {
    let payloads =
        [Codec::Lz4, Codec::Lz4, Codec::Gzip, Codec::Lz4].map(|codec| payload(&["to:1"], codec));
    let delivery = Delivery::unpack(payloads.iter().map(Vec::as_slice)).unwrap();
    assert_eq!(delivery.parcels(), 2);
    let header = *delivery.into_append(&[], Offset(0)).batch.unwrap().header();
    assert_eq!((header.codec(), header.record_count), (Ok(Codec::Lz4), 2));
}

#[test]
fn a_cut_payload_or_an_unknown_codec_is_malformed() {
    let payload = payload(&["to:1 id:a"], Codec::None);
    for len in (2..payload.len()).chain([0]) {
        assert!(Delivery::unpack([&payload[..len]]).is_err(), "cut at {len}");
    }
    assert!(Delivery::unpack([&[9][..]]).is_err());
}

proptest! {
    #[test]
    fn a_changed_payload_is_malformed_or_makes_a_batch_of_its_records(edits: [(Index, u8); 3]) {
        let mut payload = payload(&["to:1 id:a", "to:1", "to:1 id:b"], Codec::None);
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut payload) = byte);
        if let Ok(delivery) = Delivery::unpack([&payload[..]]) {
            let fresh = vec![true; delivery.ids().len()];
            let append = delivery.into_append(&fresh, Offset(7));
            prop_assert_eq!(append.batch.unwrap().header().record_count as u32, append.reserved);
        }
    }
}
