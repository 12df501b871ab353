//! The least that a broker can do with a batch: read it, check its CRC, append it and answer.
//!
//! `floor ADDRESS FOLDER PARTITIONS` serves any topic to a stock producer until it is killed. It
//! trusts its client, and keeps no index, sequence or replica.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, InitProducerIdResponse, MetadataResponse,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use weirlog_records::Batch;
use weirlog_wire::{Body, Request, decode_request, encode_response};

/// It has no field of varying width but strings and arrays, and so is read and written by hand.
const PRODUCE_VERSION: i16 = 7;
const READ_BYTES: usize = 128 << 10;

struct Floor {
    address: SocketAddr,
    logs: Vec<File>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let [_, address, folder, partitions] = &args[..] else {
        bail!("usage: floor ADDRESS FOLDER PARTITIONS");
    };
    let create = |index| File::create(Path::new(folder).join(format!("{index}.log")));
    let logs = (0..partitions.parse::<u32>()?).map(create).collect::<Result<_, _>>()?;
    let floor = Arc::new(Floor { address: address.parse()?, logs });
    let listener = TcpListener::bind(floor.address).await?;
    println!("The floor is ready");
    loop {
        tokio::spawn(floor.clone().serve(listener.accept().await?.0));
    }
}

impl Floor {
    async fn serve(self: Arc<Self>, mut socket: TcpStream) -> anyhow::Result<()> {
        socket.set_nodelay(true)?;
        let (mut input, mut output) = (Vec::with_capacity(READ_BYTES), Vec::new());
        while socket.read_buf(&mut input).await? > 0 {
            let mut rest = &input[..];
            while let Some((len, body)) = rest.split_first_chunk()
                && let Some((frame, after)) = body.split_at_checked(u32::from_be_bytes(*len) as _)
            {
                match frame {
                    [0, 0, ..] => self.produce(frame, &mut output)?,
                    _ => output.put(self.greet(decode_request(Bytes::copy_from_slice(frame))?)?),
                }
                rest = after;
            }
            input.drain(..input.len() - rest.len());
            input.reserve(READ_BYTES / 2);
            socket.write_all(&output).await?;
            output.clear();
        }
        Ok(())
    }

    fn produce(&self, mut frame: &[u8], out: &mut Vec<u8>) -> anyhow::Result<()> {
        fn string<'f>(frame: &mut &'f [u8]) -> &'f [u8] {
            let len = frame.get_i16().max(0) as usize;
            frame.split_off(..len).unwrap_or_default()
        }
        fn repeat(frame: &mut &[u8], out: &mut Vec<u8>) -> u32 {
            let number = frame.get_u32();
            out.put_u32(number);
            number
        }
        let (start, _key_and_version) = (out.len(), frame.get_u32());
        out.put_u32(0);
        let _correlation_id = repeat(&mut frame, out);
        let (_client_id, _transactional_id) = (string(&mut frame), string(&mut frame));
        let (_acks, _timeout_ms) = (frame.get_i16(), frame.get_i32());
        for _ in 0..repeat(&mut frame, out) {
            let topic = string(&mut frame);
            out.put_u16(topic.len() as u16);
            out.put_slice(topic);
            for _ in 0..repeat(&mut frame, out) {
                let mut log = &self.logs[repeat(&mut frame, out) as usize];
                let len = frame.get_u32() as usize;
                let batch = frame.split_off(..len).context("a batch is cut short")?;
                Batch::parse(batch)?;
                log.write_all(batch)?;
                // No error, and zero for the offset, the time and the log's start.
                out.put_bytes(0, 2 + 3 * 8);
            }
        }
        // No throttling.
        out.put_i32(0);
        let len = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&len.to_be_bytes());
        Ok(())
    }

    /// Answers what a producer asks before it writes.
    fn greet(&self, request: Request) -> anyhow::Result<Bytes> {
        let Request { correlation_id: id, version, body, .. } = request;
        Ok(match body {
            Body::ApiVersions(_) | Body::ApiVersionsTooNew => {
                let apis = [
                    (ApiKey::Produce, PRODUCE_VERSION),
                    (ApiKey::Metadata, 8),
                    (ApiKey::ApiVersions, 3),
                    (ApiKey::InitProducerId, 1),
                ];
                let apis = apis.map(|(key, max)| {
                    ApiVersion::default().with_api_key(key as i16).with_max_version(max)
                });
                let response = ApiVersionsResponse::default().with_api_keys(apis.into());
                match body {
                    Body::ApiVersions(_) => encode_response(id, version, &response)?,
                    _ => encode_response(id, 0, &response.with_error_code(35))?,
                }
            }
            Body::Metadata(request) => {
                let partition =
                    |index| MetadataResponsePartition::default().with_partition_index(index as i32);
                let topics = request.topics.into_iter().flatten().map(|topic| {
                    MetadataResponseTopic::default()
                        .with_name(topic.name)
                        .with_partitions((0..self.logs.len()).map(partition).collect())
                });
                let broker = MetadataResponseBroker::default()
                    .with_host(self.address.ip().to_string().into())
                    .with_port(self.address.port().into());
                let response = MetadataResponse::default().with_brokers(vec![broker]);
                encode_response(id, version, &response.with_topics(topics.collect()))?
            }
            Body::InitProducerId(_) => {
                let response = InitProducerIdResponse::default().with_producer_id(1.into());
                encode_response(id, version, &response)?
            }
            _ => bail!("the floor serves only producers"),
        })
    }
}
