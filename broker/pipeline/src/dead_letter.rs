//! A dead letter is the record as it was sent, with headers that say why it failed and where.

use std::borrow::Cow;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use weirlog_abi::Kind;
use weirlog_records::{
    Append, Body, Codec, Header, Offset, PartitionId, PartitionIndex, PipelineVersion, Record,
    Timestamp, encode_body, extend_body,
};

use crate::parcel::Packer;
use crate::policy::stage_name;

const PREFIX: &str = "weirlog.dlq.";
/// The header of a dead letter that names the topic which its record was meant for.
pub const SOURCE_HEADER: &str = "weirlog.dlq.topic";
/// The stage of a record that was stored, and that a consumer then gave up on.
const CONSUMER: &str = "consumer";

/// A stage's rejection of one record.
pub(crate) struct DeadLetter<'a> {
    /// The record's index in its batch.
    pub record: usize,
    pub stage: Kind,
    pub plugin: &'a str,
    pub reason: String,
    /// An index into the pipeline's dead-letter topics.
    pub topic: usize,
    /// Whether it stands for a fault under `on_error = "retry"`, and so is never written.
    pub holds_batch: bool,
    pub past: Past,
}

/// What had become of a record before it was last dead-lettered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Past {
    /// How often it was redriven.
    pub redrives: u32,
    /// Whether its topic has stored it.
    pub was_stored: bool,
}

/// Where and when records became dead letters.
#[expect(missing_docs, reason = "each field is the header of the same name")]
pub struct Provenance<'a> {
    pub topic: &'a str,
    pub partition: PartitionIndex,
    pub version: PipelineVersion,
    pub time: Timestamp,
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
        let blame = [&*self.reason, stage_name(self.stage), self.plugin];
        from.write(out, original, blame, offset, self.past);
    }
}

impl Provenance<'_> {
    /// The write, at `base`, that sends a copy of the record at `offset` to `destination`.
    pub fn consumers_letter(
        &self,
        (offset, record): (Offset, &Record<'_>),
        reason: &str,
        destination: PartitionId,
        base: Offset,
    ) -> Append<'static> {
        let (mut body, mut packer) = (Vec::new(), Packer::new(Codec::None, false));
        self.write(&mut body, &record.body, [reason, CONSUMER, ""], offset, Past::default());
        packer.push(destination, true, base, record.timestamp, None, &body);
        Append { parcels: packer.finish(), ..Append::hole() }
    }

    fn write(
        &self,
        out: &mut Vec<u8>,
        original: &Body<'_>,
        [reason, stage, plugin]: [&str; 3],
        offset: Offset,
        past: Past,
    ) {
        let redrives = past.redrives.to_string();
        let always = [
            ("weirlog.dlq.reason", reason),
            ("weirlog.dlq.stage", stage),
            ("weirlog.dlq.plugin", plugin),
            ("weirlog.dlq.version", &self.version.to_string()),
            (SOURCE_HEADER, self.topic),
            ("weirlog.dlq.partition", &self.partition.to_string()),
            ("weirlog.dlq.offset", &offset.to_string()),
            ("weirlog.dlq.time", &self.time.to_string()),
        ];
        let headers = (always.into_iter())
            .chain((past.redrives > 0).then_some(("weirlog.dlq.redrives", &*redrives)))
            .chain(past.was_stored.then_some(("weirlog.dlq.stored", "true")))
            .map(|(key, text)| Header { key: key.as_bytes(), value: Some(text.as_bytes()) });
        out.clear();
        extend_body(out, original, headers);
    }
}

/// A record of a dead-letter topic. An application may have written it, so any header may be absent.
#[derive(Clone, Copy, Debug)]
pub struct Letter<'a>(Record<'a>);

impl<'a> Letter<'a> {
    /// The record as a letter, if it says that it is one of this topic's.
    pub fn of(topic: &str, record: Record<'a>) -> Option<Letter<'a>> {
        Some(Letter(record)).filter(|letter| letter.text("topic") == topic)
    }

    /// Why it failed.
    pub fn reason(&self) -> Cow<'a, str> {
        self.text("reason")
    }

    /// The stage that rejected it, or `consumer`.
    pub fn stage(&self) -> Cow<'a, str> {
        self.text("stage")
    }

    /// The version of the pipeline at the time.
    pub fn version(&self) -> Option<PipelineVersion> {
        self.number("version").map(PipelineVersion)
    }

    /// The partition that takes it back. It must never change, or two would each take it once.
    pub fn partition(&self) -> PartitionIndex {
        PartitionIndex(self.number("partition").filter(|index| *index >= 0).unwrap_or(0))
    }

    /// The record's own time.
    pub fn timestamp(&self) -> Timestamp {
        self.0.timestamp
    }

    /// When it failed.
    pub fn time(&self) -> Timestamp {
        self.number("time").map_or(self.0.timestamp, Timestamp)
    }

    /// What had become of it before.
    pub fn past(&self) -> Past {
        let mut past = Past::default();
        for Header { key, value } in self.0.body.headers() {
            let text = str::from_utf8(value.unwrap_or_default()).unwrap_or_default();
            match key.strip_prefix(PREFIX.as_bytes()) {
                // The broker writes the other two after this. Any before it came with the record.
                Some(b"time") => past = Past::default(),
                Some(b"redrives") => past.redrives = text.parse().unwrap_or(0),
                Some(b"stored") => past.was_stored = text == "true",
                _ => {}
            }
        }
        Past { was_stored: past.was_stored || self.stage() == CONSUMER, ..past }
    }

    /// Whether a redrive has shown that this version refuses it, so that another would be a loop.
    pub fn was_refused_again_by(&self, version: PipelineVersion) -> bool {
        self.past().redrives > 0 && self.stage() != CONSUMER && self.version() == Some(version)
    }

    /// The record's body without the headers of a dead letter.
    pub fn original(&self) -> Vec<u8> {
        let (body, mut out) = (self.0.body, Vec::new());
        let own = body.headers().filter(|header| !header.key.starts_with(PREFIX.as_bytes()));
        encode_body(&mut out, body.key, body.value, own);
        out
    }

    /// The broker's headers follow any of the same name that the record came with.
    fn text(&self, name: &str) -> Cow<'a, str> {
        let is_named = |header: &Header<'_>| {
            header.key.strip_prefix(PREFIX.as_bytes()) == Some(name.as_bytes())
        };
        let last = self.0.body.headers().filter(is_named).last();
        String::from_utf8_lossy(last.and_then(|header| header.value).unwrap_or_default())
    }

    fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }
}

/// Chooses dead letters. What it leaves out does not matter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LetterFilter {
    /// Text that the reason must hold.
    pub reason: Option<String>,
    /// The stage.
    pub stage: Option<String>,
    /// The pipeline's version.
    pub version: Option<PipelineVersion>,
    /// The earliest time.
    pub since: Option<Timestamp>,
    /// The first time that is too late.
    pub until: Option<Timestamp>,
}

impl LetterFilter {
    /// Whether it chooses this letter.
    pub fn accepts(&self, letter: &Letter<'_>) -> bool {
        self.reason.as_ref().is_none_or(|text| letter.reason().contains(text))
            && self.stage.as_ref().is_none_or(|stage| letter.stage() == **stage)
            && self.version.is_none_or(|version| letter.version() == Some(version))
            && self.since.is_none_or(|since| letter.time() >= since)
            && self.until.is_none_or(|until| letter.time() < until)
    }
}
