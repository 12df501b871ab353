//! Native policies, and a way to run a batch through them.

use std::sync::Arc;

use weirlog_abi::host::{self, Call, Verdict, Verdicts};
use weirlog_abi::{Fields, Kind};
use weirlog_pipeline::{
    DedupSpec, Delivery, LimitsSpec, OnError, Pipeline, PipelineSpec, PluginFault, Policy, Scope,
    Source, StageSpec,
};
use weirlog_records::{
    Append, Batch, BatchBuilder, Codec, Header, ModuleHash, Offset, PartitionId, PartitionIndex,
    PipelineVersion, ProducerEpoch, ProducerId, ProducerStamp, Sequence, Timestamp, TopicId,
    encode_body,
};

pub const BASE: i64 = 100;
pub const PARTITIONS: u32 = 4;
pub const DEAD_LETTERS: [PartitionId; 2] = [partition(8, 0), partition(9, 0)];

const fn partition(topic: u8, index: i32) -> PartitionId {
    PartitionId { topic: TopicId([topic; 16]), index: PartitionIndex(index) }
}

pub const fn orders(index: i32) -> PartitionId {
    partition(1, index)
}

/// Does what the words of a record's value say, as in "id:a to:2".
struct Obedient;

impl Policy for Obedient {
    fn fields(&self) -> Fields {
        Fields::ALL
    }

    fn call(&self, call: Call<'_>, records: &[host::Record<'_>], out: &mut Verdicts) {
        out.clear();
        for (index, record) in records.iter().enumerate() {
            assert_eq!(record.headers, [host::Header { key: b"own", value: record.value }]);
            let text = str::from_utf8(record.value.unwrap()).unwrap();
            let after = |word: &str| text.split(' ').find_map(|found| found.strip_prefix(word));
            let fails = after("fail:") == Some(name(call.kind()));
            let verdict = match call {
                Call::Route { rejections, .. } => Some(
                    rejections[index].reason.parse().map_or(Verdict::Fault("trap"), Verdict::Topic),
                ),
                _ if fails => Some(Verdict::Fault("trap")),
                Call::Validate => {
                    after("reject:").map(Verdict::Reject).or(after("drop").map(|_| Verdict::Drop))
                }
                Call::Identify => after("id:").map(|id| Verdict::Id(id.as_bytes())),
                _ => after("to:").map(|to| Verdict::Partition(to.parse().unwrap())),
            };
            out.push(verdict.unwrap_or(Verdict::Pass));
        }
    }
}

pub fn name(kind: Kind) -> &'static str {
    match kind {
        Kind::DeadLetter => "dead_letter",
        Kind::Dedup => "dedup",
        _ => "partitioner",
    }
}

/// A pipeline with all three stages.
pub fn spec(on_error: OnError, scope: Scope) -> PipelineSpec {
    let (plugin, config, limits) = ("obedient".into(), "{}".into(), LimitsSpec::default());
    let stage = StageSpec { plugin, module: ModuleHash([0; 32]), config, on_error, limits };
    PipelineSpec {
        dead_letter: Some(stage.clone()),
        dedup: Some(DedupSpec { stage: stage.clone(), window_ms: 1, scope }),
        partitioner: Some(stage),
        dead_letter_topics: vec!["first".into(), "second".into()],
        ..PipelineSpec::default()
    }
}

/// A batch as a producer sends it. A value that starts with "key" is its own key.
pub fn batch(values: &[&str], codec: Codec) -> Batch<'static> {
    let mut builder = BatchBuilder::default();
    for (index, value) in (0..).zip(values) {
        let (mut body, value) = (Vec::new(), Some(value.as_bytes()));
        let key = value.filter(|value| value.starts_with(b"key"));
        encode_body(&mut body, key, value, [Header { key: b"own", value }].into_iter());
        builder.push(Offset(BASE + index), Timestamp(5_000 + index), &body);
    }
    let stamp =
        ProducerStamp { id: ProducerId(1), epoch: ProducerEpoch(0), sequence: Sequence(10) };
    builder.finish(codec, Some(stamp)).unwrap()
}

/// Judges a batch that was sent to partition `at`, whose window is empty.
pub fn run<'b>(
    spec: &PipelineSpec,
    at: i32,
    batch: &'b Batch<'_>,
) -> Result<Append<'b>, PluginFault> {
    let pipeline = Pipeline::load("orders", spec, &[5; 16], |_, _| Ok(Arc::new(Obedient)))
        .unwrap()
        .numbered(PipelineVersion(3), PipelineVersion(1));
    let mut scratch = Vec::new();
    let records: Vec<_> =
        batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap).collect();
    let source = Source {
        partition: orders(at),
        partitions: PARTITIONS,
        base: Offset(BASE),
        dead_letter_partitions: &DEAD_LETTERS,
    };
    let judged = pipeline.judge(&records, source)?;
    let ids = judged.local_ids();
    let fresh: Vec<_> = (0..ids.len()).map(|index| !ids[..index].contains(&ids[index])).collect();
    Ok(judged.into_append(
        batch.borrowed(),
        batch.header().codec().unwrap(),
        &fresh,
        Timestamp(777),
    ))
}

/// What `append` sends to `destination`, as it is stored there from offset 0.
pub fn delivered(append: &Append<'_>, destination: PartitionId) -> Append<'static> {
    let parcels = append.parcels.iter().filter(|parcel| parcel.destination == destination);
    let delivery = Delivery::unpack(parcels.map(|parcel| &parcel.payload[..])).unwrap();
    let fresh = vec![true; delivery.ids().len()];
    delivery.into_append(&fresh, Offset(0))
}

/// A record as text.
pub struct Stored {
    pub offset: i64,
    pub time: i64,
    pub key: Option<String>,
    pub value: String,
    pub headers: Vec<String>,
}

pub fn stored(append: &Append<'_>) -> Vec<Stored> {
    let Some(batch) = &append.batch else { return Vec::new() };
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let mut scratch = Vec::new();
    let records =
        batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap).map(|record| Stored {
            offset: batch.header().base_offset.0 + i64::from(record.offset_delta),
            time: record.timestamp.0,
            key: record.body.key.map(text),
            value: text(record.body.value.unwrap()),
            headers: record
                .body
                .headers()
                .map(|header| format!("{}={}", text(header.key), text(header.value.unwrap())))
                .collect(),
        });
    records.collect()
}

pub fn values(append: &Append<'_>) -> Vec<String> {
    stored(append).into_iter().map(|record| record.value).collect()
}
