//! A dead letter is the record as it was sent, with headers that say why it failed and where.

use weirlog_abi::Kind;
use weirlog_records::{
    Body, Header, Offset, PartitionIndex, PipelineVersion, Timestamp, extend_body,
};

use crate::policy::stage_name;

/// A stage's rejection of one record.
pub(crate) struct DeadLetter<'a> {
    /// The record's index in its batch.
    pub record: usize,
    pub stage: Kind,
    pub plugin: &'a str,
    pub reason: String,
    /// An index into the pipeline's dead-letter topics.
    pub topic: usize,
}

/// What the dead letters of one batch share.
pub(crate) struct Provenance<'a> {
    topic: &'a str,
    partition: PartitionIndex,
    version: PipelineVersion,
    time: Timestamp,
}

impl<'a> Provenance<'a> {
    pub fn new(
        topic: &'a str,
        partition: PartitionIndex,
        version: PipelineVersion,
        time: Timestamp,
    ) -> Provenance<'a> {
        Provenance { topic, partition, version, time }
    }
}

impl DeadLetter<'_> {
    /// Replaces `out` with the dead letter's body.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        original: &Body<'_>,
        from: &Provenance<'_>,
        offset: Offset,
    ) {
        let headers = [
            ("weirlog.dlq.reason", self.reason.as_str()),
            ("weirlog.dlq.stage", stage_name(self.stage)),
            ("weirlog.dlq.plugin", self.plugin),
            ("weirlog.dlq.version", &from.version.to_string()),
            ("weirlog.dlq.topic", from.topic),
            ("weirlog.dlq.partition", &from.partition.to_string()),
            ("weirlog.dlq.offset", &offset.to_string()),
            ("weirlog.dlq.time", &from.time.to_string()),
        ];
        out.clear();
        extend_body(
            out,
            original,
            headers
                .iter()
                .map(|(key, text)| Header { key: key.as_bytes(), value: Some(text.as_bytes()) }),
        );
    }
}
