//! Kafka's consumer protocol: the subscriptions and assignments that members pass through the
//! coordinator. Any client may have written them, so no length in them is believed.

use std::collections::BTreeSet;

use bytes::{Buf, BufMut, Bytes};
use weirlog_cluster::MAX_TOPIC_NAME_BYTES;
use weirlog_records::PartitionIndex;

use crate::client::Place;
use crate::client::offsets::by_topic;

/// The protocol type of a group of consumers.
pub const TYPE: &str = "consumer";
const NULL: i32 = -1;

/// What a member asks for.
#[derive(Debug, Default, PartialEq)]
pub struct Subscription {
    pub topics: BTreeSet<String>,
    /// The partitions that it goes on reading while the group rebalances.
    pub owned: BTreeSet<Place>,
}

/// A subscription to one topic, by a member that holds no partition. Version 1 is the first that
/// cooperative assignors take.
pub fn write_subscription(topic: &str) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(1);
    bytes.put_i32(1);
    put_name(&mut bytes, topic);
    bytes.put_i32(NULL);
    bytes.put_i32(0);
    bytes.into()
}

/// Later versions only add fields at the end.
pub fn read_subscription(mut bytes: &[u8]) -> Option<Subscription> {
    let bytes = &mut bytes;
    let version = bytes.try_get_i16().ok()?;
    let topics = (0..bytes.try_get_i32().ok()?).map(|_| name(bytes)).collect::<Option<_>>()?;
    // Some clients claim version 1 and write version 0.
    let mut owned = || {
        let user_data_bytes = bytes.try_get_i32().ok()?.max(0) as usize;
        bytes.split_off(..user_data_bytes)?;
        places(bytes).filter(|_| version >= 1)
    };
    Some(Subscription { topics, owned: owned().unwrap_or_default() })
}

pub fn write_assignment(places: &BTreeSet<Place>) -> Bytes {
    let topics: Vec<_> = by_topic(places.iter().map(|place| (place, place.1))).collect();
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    bytes.put_i32(topics.len() as i32);
    for (topic, partitions) in topics {
        put_name(&mut bytes, &topic);
        bytes.put_i32(partitions.len() as i32);
        partitions.iter().for_each(|partition| bytes.put_i32(partition.0));
    }
    // Empty user data, since not every client reads a null.
    bytes.put_i32(0);
    bytes.into()
}

/// A member that the leader left out gets no bytes, which means no partitions.
pub fn read_assignment(mut bytes: &[u8]) -> Option<BTreeSet<Place>> {
    if bytes.is_empty() {
        return Some(BTreeSet::new());
    }
    bytes.try_get_i16().ok()?;
    places(&mut bytes)
}

fn places(bytes: &mut &[u8]) -> Option<BTreeSet<Place>> {
    let mut places = BTreeSet::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        // A longer name would be copied for each of its partitions.
        let topic = name(bytes).filter(|name| name.len() <= MAX_TOPIC_NAME_BYTES)?;
        for _ in 0..bytes.try_get_i32().ok()? {
            places.insert((topic.clone(), PartitionIndex(bytes.try_get_i32().ok()?)));
        }
    }
    Some(places)
}

fn name(bytes: &mut &[u8]) -> Option<String> {
    let len = usize::try_from(bytes.try_get_i16().ok()?).ok()?;
    Some(str::from_utf8(bytes.split_off(..len)?).ok()?.to_owned())
}

fn put_name(bytes: &mut Vec<u8>, name: &str) {
    bytes.put_i16(name.len() as i16);
    bytes.put_slice(name.as_bytes());
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition;
    use kafka_protocol::messages::{
        ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName,
    };
    use kafka_protocol::protocol::{Decodable, Encodable};

    use super::*;

    fn place(index: i32) -> Place {
        ("t".to_owned(), PartitionIndex(index))
    }

    #[test]
    fn every_version_of_a_subscription_is_read() {
        let owned = TopicPartition::default().with_topic(TopicName("t".into()));
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(vec!["t".into()])
            .with_user_data(Some("data".into()))
            .with_owned_partitions(vec![owned.with_partitions(vec![4])]);
        for version in 0..=3i16 {
            let mut bytes = version.to_be_bytes().to_vec();
            subscription.encode(&mut bytes, version).unwrap();
            let owned = (version > 0).then(|| place(4)).into_iter().collect();
            let expected = Subscription { topics: ["t".to_owned()].into(), owned };
            assert_eq!(read_subscription(&bytes), Some(expected));
        }
    }

    #[test]
    fn what_is_written_is_what_kafkas_schemas_describe() {
        let mut bytes = write_subscription("t");
        let version = bytes.get_i16();
        let subscription = ConsumerProtocolSubscription::decode(&mut bytes, version).unwrap();
        assert_eq!((subscription.topics, bytes.len()), (vec!["t".into()], 0));

        let places = [place(0), place(2)].into();
        let mut bytes = write_assignment(&places);
        assert_eq!(read_assignment(&bytes), Some(places));
        let version = bytes.get_i16();
        let assignment = ConsumerProtocolAssignment::decode(&mut bytes, version).unwrap();
        assert_eq!(assignment.assigned_partitions[0].partitions, [0, 2]);
    }

    #[test]
    fn a_length_that_the_bytes_do_not_bear_out_is_refused() {
        let bytes = b"\0\0\x7f\xff\xff\xff\x7f\xfft";
        assert_eq!((read_subscription(bytes), read_assignment(bytes)), (None, None));
    }
}
