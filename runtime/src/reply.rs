//! Reads a guest's verdicts. No number or address in them is used before it is checked.

use std::borrow::Cow;

use weirlog_abi::{
    host::{Call, Log, Retention, Verdict, Verdicts},
    wire::{self, MAX_ID_BYTES, MAX_REASON_BYTES, Span, Wire, tag},
};

use crate::{fault::Fault, text::printable};

/// A guest's memory after a call, and the verdicts within it.
#[derive(Clone, Copy)]
pub(crate) struct Reply<'a> {
    pub memory: &'a [u8],
    pub rows: &'a [u8],
}

impl<'a> Reply<'a> {
    /// Appends every verdict to `out`, or none if any is malformed.
    pub fn verdicts(self, call: Call<'_>, out: &mut Verdicts) -> Result<(), Fault> {
        // Zero partitions make every partition illegal, as it is in the other calls.
        let partitions = if let Call::Place { partitions, .. } = call { partitions } else { 0 };
        out.push_all_or_none(|out| {
            for bytes in self.rows.chunks_exact(wire::Verdict::SIZE) {
                let row = wire::Verdict::read(bytes);
                match row.tag {
                    tag::PARTITION if row.number < partitions => {
                        out.push(Verdict::Partition(row.number))
                    }
                    tag::PASS => out.push(Verdict::Pass),
                    _ => self.other_verdict(call, bytes, out)?,
                }
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn other_verdict(self, call: Call<'_>, row: &[u8], out: &mut Verdicts) -> Result<(), Fault> {
        let wire::Verdict { tag, number, bytes, wide } = wire::Verdict::read(row);
        let reason;
        out.push(match (tag, call) {
            (tag::ID, Call::Identify) => Verdict::Id(self.name("an id", bytes, 1)?),
            (tag::DROP, Call::Validate | Call::Compact) => Verdict::Drop,
            (tag::REJECT, _) if !matches!(call, Call::Route { .. }) => {
                reason = self.reason(bytes)?;
                Verdict::Reject(&reason)
            }
            (tag::PARTITION, Call::Place { partitions, .. }) => {
                return malformed(format!("partition {number}, and the topic has {partitions}"));
            }
            (tag::TOPIC, Call::Route { topics, .. }) => match topics.len() {
                count if (number as usize) < count => Verdict::Topic(number),
                count => return malformed(format!("dead-letter topic {number} of {count}")),
            },
            (tag::KEEP, Call::Compact) => Verdict::Keep,
            (tag::RANK, Call::Compact) if number == 0 => {
                return malformed("a group of which 0 records are kept; drop them instead".into());
            }
            (tag::RANK, Call::Compact) => {
                let group = (bytes.address != 0).then(|| self.name("a group", bytes, 0));
                Verdict::Rank { group: group.transpose()?, rank: wide, keep: number }
            }
            _ => return illegal(tag),
        });
        Ok(())
    }

    pub fn retention(self, log: &Log<'_>) -> Result<Retention, Fault> {
        let (start, end) = (log.start_offset, log.end_offset);
        let wire::Verdict { tag, bytes, wide, .. } = wire::Verdict::read(self.rows);
        match tag {
            tag::PASS => Ok(Retention::Start(start)),
            tag::START if (start..=end).contains(&wide) => Ok(Retention::Start(wide)),
            tag::START => malformed(format!("log start {wide}, which must be {start} to {end}")),
            tag::REJECT => Ok(Retention::Reject(self.reason(bytes)?.into())),
            _ => illegal(tag),
        }
    }

    pub fn reason(self, span: Span) -> Result<Cow<'a, str>, Fault> {
        Ok(match self.bytes(span)? {
            [] => "no reason was given".into(),
            bytes => printable(bytes, MAX_REASON_BYTES),
        })
    }

    /// An id or a group. Cutting one short would merge it with others, so too long is a fault.
    fn name(self, what: &str, span: Span, min_bytes: usize) -> Result<&'a [u8], Fault> {
        let bytes = self.bytes(span)?;
        match bytes.len() {
            length if (min_bytes..=MAX_ID_BYTES).contains(&length) => Ok(bytes),
            length => malformed(format!(
                "{what} of {length} bytes, which must have {min_bytes} to {MAX_ID_BYTES}"
            )),
        }
    }

    fn bytes(self, Span { address, length }: Span) -> Result<&'a [u8], Fault> {
        let bytes = self.memory.get(address as usize..).and_then(|it| it.get(..length as usize));
        match bytes {
            Some(bytes) if address != 0 || length == 0 => Ok(bytes),
            _ => malformed(format!("{length} bytes at address {address}, outside its memory")),
        }
    }
}

fn malformed<T>(what: String) -> Result<T, Fault> {
    Err(Fault::Malformed(what))
}

fn illegal<T>(tag: u32) -> Result<T, Fault> {
    malformed(match tag {
        0 => "no verdict".into(),
        _ => format!("a verdict with tag {tag}, which this call does not allow"),
    })
}
