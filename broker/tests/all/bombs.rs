//! Small requests that claim or unpack to more memory than the broker is allowed.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BufMut;
use kafka_protocol::ResponseError::MessageTooLarge;
use rustix::process::{Resource, Rlimit, prlimit};
use weirlog_records::{BatchBuilder, BatchHeader, Codec, Offset, Timestamp};

use crate::harness::Broker;

/// It counts what is mapped, of which the allocator takes a gibibyte at once.
const CAP_BYTES: u64 = 3 << 29;

/// The answer to a request, unless the broker hangs up.
fn ask(broker: &Broker, (key, version): (i16, i16), body: &[u8]) -> Option<Vec<u8>> {
    let request = [&key.to_be_bytes()[..], &version.to_be_bytes(), &[0; 6], body].concat();
    let mut socket = TcpStream::connect(&broker.address).unwrap();
    socket.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).unwrap();
    let mut size = [0; 4];
    socket.read_exact(&mut size).ok()?;
    let mut answer = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut answer).ok().map(|()| answer)
}

/// The error code for a batch with this payload, sent to `t`.
fn produce(broker: &Broker, codec: Codec, payload: &[u8]) -> i16 {
    let mut builder = BatchBuilder::default();
    builder.push(Offset(0), Timestamp(0), &[1, 1, 0]);
    let header = &builder.finish(codec, None).unwrap().to_vec()[..BatchHeader::BYTES];
    let mut batch = [header, payload].concat();
    let (length, crc) = (batch.len() as u32 - 12, crc32c::crc32c(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&crc.to_be_bytes());

    let partition_0_of_t = b"\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0";
    // No transactional id, acks=all, and a timeout.
    let mut body = [&[0xff; 4][..], &[0, 0, 0xff, 0xff], partition_0_of_t].concat();
    body.put_u32(batch.len() as u32);
    let answer = ask(broker, (0, 7), &[body, batch].concat()).unwrap();
    i16::from_be_bytes(*answer[4 + partition_0_of_t.len()..].first_chunk().unwrap())
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let broker = Broker::start();
    broker.pipe("produce t", "before").ok();
    let cap = Rlimit { current: Some(CAP_BYTES), maximum: Some(CAP_BYTES) };
    prlimit(Some(broker.process.pid()), Resource::Data, cap).unwrap();

    let (metadata, two_billion) = ((3, 1), 2_000_000_000u32.to_be_bytes());
    assert_eq!(ask(&broker, metadata, &two_billion), None);
    let ten_million_empty_names = [&10_000_000u32.to_be_bytes()[..], &vec![0; 20_000_000]].concat();
    assert_eq!(ask(&broker, metadata, &ten_million_empty_names), None);

    // Each block is 128 KiB of one byte, so these make 16 GiB.
    let zstd = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &[2, 0, 0x10, 0].repeat(1 << 17)].concat();
    let snappy_that_claims_4_gib = [0xff, 0xff, 0xff, 0xff, 0x0f];
    for (codec, payload) in [(Codec::Zstd, &zstd[..]), (Codec::Snappy, &snappy_that_claims_4_gib)] {
        assert_eq!(produce(&broker, codec, payload), MessageTooLarge.code(), "{codec:?}");
    }
    broker.pipe("produce t", "after").ok();
    assert_eq!(broker.values("t"), ["before", "after"]);
}
