//! Produce, on a topic with no pipeline.

use kafka_protocol::ResponseError::{InvalidRequiredAcks, UnsupportedCompressionType};
use weirlog_records::{BatchHeader, Codec};

use crate::support::*;

#[tokio::test]
async fn acks_of_none_one_and_all_store_in_order_and_no_other_is_taken() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.send_at(BY_NAME, &produce_request(0, batch(&["none"]))).await.unwrap();
    for (acks, value, expected) in
        [(1, "one", Ok(1)), (2, "two", Err(InvalidRequiredAcks)), (-1, "all", Ok(2))]
    {
        let response = peer.call_at(BY_NAME, &produce_request(acks, batch(&[value]))).await;
        assert_eq!(base_offset(response.unwrap()), expected);
    }
    assert_eq!(peer.values("t", 0).await, ["none", "one", "all"]);
    assert_eq!(broker.count_files("t-0", ".journal"), 0);
}

#[tokio::test]
async fn a_batch_keeps_its_codec_whether_or_not_it_is_rewritten() {
    for (topic, count) in [(plain(), 2), (piped(), 1)] {
        let broker = Broker::start(&[], &[topic]).await;
        let mut peer = broker.connect().await;
        for codec in Codec::ALL {
            let values = ["drop".to_owned(), codec.to_string()];
            let base = peer.produce(build(&values, codec, None, 0)).await.unwrap();
            let bytes = peer.fetch(&fetch_request("t", 0, base)).await.records.unwrap();
            assert_eq!(BatchHeader::parse(&bytes).unwrap().codec(), Ok(codec));
            assert_eq!(records(&bytes)[count - 1..], [(base + 1, codec.to_string())]);
        }
    }
}

#[tokio::test]
async fn zstd_is_refused_at_versions_that_predate_it() {
    let broker = Broker::start(&[], &[plain()]).await;
    let request = produce_request(1, build(&["a"], Codec::Zstd, None, 0));
    let response = broker.connect().await.call_at(6, &request).await.unwrap();
    assert_eq!(base_offset(response), Err(UnsupportedCompressionType));
}
