//! A journal entry: what a write means beyond the bytes that consumers get.

use bytes::{Buf, BufMut, TryGetError};
use serde::{Deserialize, Serialize};
use weirlog_records::{
    Batch, BatchHeader, LeaderEpoch, Offset, PartitionId, PipelineVersion, RecordId, Spooled,
    Tally, Timestamp, WindowTime,
};

use crate::Origin;
use crate::origin::{put_partition, take_partition};

/// An entry is framed by the length and the CRC of what follows.
pub(crate) const FRAME_BYTES: usize = 8;

/// One write. In a segment with no journal, the batch's header implies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The first offset that it reserves.
    pub base: Offset,
    /// How many it reserves, which is at least one.
    pub reserved: u32,
    /// Who wrote it, and when.
    pub context: Context,
    /// The size of its batch, and its CRC carried on over its base offset, if any record stayed.
    pub batch: Option<(u32, u32)>,
    /// The ids that it admits to the window, by ascending offset.
    pub ids: Vec<(RecordId, Offset)>,
    /// The parcels that it puts in the outbox.
    pub leaving: Vec<Leaving>,
    /// With [`Origin::Sieve`], which earlier records stay.
    pub sieve: Vec<u8>,
    /// What became of its records.
    pub tally: Tally,
}

/// What the leader knew when it made a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    /// Its leadership.
    pub epoch: LeaderEpoch,
    /// Its wall clock. With no journal that is not kept, and the batch's latest time stands in.
    pub appended_at: Timestamp,
    /// Where the records came from.
    pub origin: Origin,
    /// The pipeline's version.
    pub pipeline: PipelineVersion,
    /// The id window's clock.
    pub window: WindowClock,
    /// Whether the write has a journal entry. Once one has, all later ones do.
    pub journaled: bool,
}

/// The id window's time, and what has expired by it. Neither ever decreases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowClock {
    /// The time.
    pub now: WindowTime,
    /// Ids admitted before this have expired.
    pub horizon: WindowTime,
    /// How long ids are kept. It outlives a dedup stage, so that one put back finds its ids.
    pub window_ms: u64,
}

/// A parcel, as the journal knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaving {
    /// Where it goes.
    pub destination: PartitionId,
    /// The offset that its last record reserved.
    pub last_offset: Offset,
    /// Whether the producer's acknowledgement waits for it.
    pub awaited: bool,
    /// Where its payload is.
    pub payload: Spooled,
}

impl Entry {
    /// The offset after the last that it reserves.
    pub fn end(&self) -> Offset {
        self.base + i64::from(self.reserved)
    }

    pub(crate) fn implied_by(batch: &Batch<'_>) -> Entry {
        let mut entry = Entry::outlined_by(batch.header());
        entry.context.origin = Origin::of(batch);
        entry
    }

    /// The same but for its origin, which a marker has in its record.
    pub(crate) fn outlined_by(header: &BatchHeader) -> Entry {
        let records = if header.is_control() { 0 } else { header.record_count as u64 };
        Entry {
            base: header.base_offset,
            reserved: (header.last_offset_delta as u32).wrapping_add(1),
            context: Context {
                epoch: header.leader_epoch,
                appended_at: header.max_timestamp,
                origin: Origin::Producer(None),
                pipeline: PipelineVersion(0),
                window: WindowClock::default(),
                journaled: false,
            },
            batch: Some(digest(header)),
            ids: Vec::new(),
            leaving: Vec::new(),
            sieve: Vec::new(),
            tally: Tally { received: records, stored: records, ..Tally::default() },
        }
    }

    /// The entry in its frame.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let Entry { base, context, tally, .. } = self;
        let mut out = Vec::with_capacity(160 + 20 * self.ids.len() + 41 * self.leaving.len());
        out.put_bytes(0, FRAME_BYTES);
        out.put_i64_le(base.0);
        out.put_u32_le(self.reserved);
        out.put_i32_le(context.epoch.0);
        out.put_i64_le(context.appended_at.0);
        out.put_u32_le(context.pipeline.0);
        out.put_u64_le(context.window.now.0);
        out.put_u64_le(context.window.horizon.0);
        out.put_u64_le(context.window.window_ms);
        let (batch_bytes, batch_crc) = self.batch.unwrap_or_default();
        out.put_u32_le(batch_bytes);
        out.put_u32_le(batch_crc);
        for count in [
            tally.received,
            tally.stored,
            tally.moved,
            tally.duplicates,
            tally.dead_lettered,
            tally.dropped,
        ] {
            out.put_u32_le(count as u32);
        }
        context.origin.encode(&mut out);
        out.put_u32_le(self.ids.len() as u32);
        for (id, offset) in &self.ids {
            out.put_u128_le(id.0);
            out.put_u32_le((*offset - *base) as u32);
        }
        out.put_u32_le(self.leaving.len() as u32);
        for leaving in &self.leaving {
            put_partition(&mut out, leaving.destination);
            out.put_u32_le((leaving.last_offset - *base) as u32);
            out.put_u8(leaving.awaited.into());
            out.put_u64_le(leaving.payload.at);
            out.put_u32_le(leaving.payload.len);
            out.put_u32_le(leaving.payload.crc);
        }
        if matches!(context.origin, Origin::Sieve { .. }) {
            out.put_slice(&self.sieve);
        }
        let (mut frame, body) = out.split_at_mut(FRAME_BYTES);
        frame.put_u32_le(body.len() as u32);
        frame.put_u32_le(crc32c::crc32c(body));
        out
    }

    /// The size of the entry whose frame starts with these bytes.
    pub(crate) fn framed_size(mut frame: &[u8]) -> usize {
        FRAME_BYTES + frame.get_u32_le() as usize
    }

    /// Reads an entry that fills `framed`.
    pub(crate) fn decode(framed: &[u8]) -> Result<Entry, &'static str> {
        let (frame, mut body) = framed.split_at(FRAME_BYTES);
        if frame[4..] != crc32c::crc32c(body).to_le_bytes() {
            return Err("the journal entry does not match its CRC");
        }
        let entry = Entry::take(&mut body).ok().flatten();
        entry
            .filter(|entry| body.is_empty() && entry.is_within_its_offsets())
            .ok_or("the journal entry is malformed")
    }

    fn is_within_its_offsets(&self) -> bool {
        let Some(end) = self.base.0.checked_add(self.reserved.into()) else { return false };
        let ids = self.ids.iter().map(|(_, offset)| *offset);
        let mut named = ids.chain(self.leaving.iter().map(|leaving| leaving.last_offset));
        (0..end).contains(&self.base.0) && named.all(|offset| offset.0 < end)
    }

    fn take(input: &mut &[u8]) -> Result<Option<Entry>, TryGetError> {
        let base = Offset(input.try_get_i64_le()?);
        let within = |delta: u32| Offset(base.0.saturating_add(delta.into()));
        let reserved = input.try_get_u32_le()?;
        let epoch = LeaderEpoch(input.try_get_i32_le()?);
        let appended_at = Timestamp(input.try_get_i64_le()?);
        let pipeline = PipelineVersion(input.try_get_u32_le()?);
        let window = WindowClock {
            now: WindowTime(input.try_get_u64_le()?),
            horizon: WindowTime(input.try_get_u64_le()?),
            window_ms: input.try_get_u64_le()?,
        };
        let batch = Some((input.try_get_u32_le()?, input.try_get_u32_le()?))
            .filter(|(bytes, _)| *bytes > 0);
        let mut count = || input.try_get_u32_le().map(u64::from);
        let tally = Tally {
            received: count()?,
            stored: count()?,
            moved: count()?,
            duplicates: count()?,
            dead_lettered: count()?,
            dropped: count()?,
        };
        let Some(origin) = Origin::take(input)? else { return Ok(None) };
        let ids = (0..input.try_get_u32_le()?)
            .map(|_| Ok((RecordId(input.try_get_u128_le()?), within(input.try_get_u32_le()?))))
            .collect::<Result<_, _>>()?;
        let leaving = (0..input.try_get_u32_le()?)
            .map(|_| {
                Ok(Leaving {
                    destination: take_partition(input)?,
                    last_offset: within(input.try_get_u32_le()?),
                    awaited: input.try_get_u8()? != 0,
                    payload: Spooled {
                        at: input.try_get_u64_le()?,
                        len: input.try_get_u32_le()?,
                        crc: input.try_get_u32_le()?,
                    },
                })
            })
            .collect::<Result<_, _>>()?;
        let context = Context { epoch, appended_at, origin, pipeline, window, journaled: true };
        let sieve = if matches!(origin, Origin::Sieve { .. }) {
            std::mem::take(input).to_vec()
        } else {
            Vec::new()
        };
        Ok(Some(Entry { base, reserved, context, batch, ids, leaving, sieve, tally }))
    }
}

/// What an entry knows its batch by. A batch's own CRC leaves out its offset, which among holes
/// could then change unnoticed.
pub(crate) fn digest(header: &BatchHeader) -> (u32, u32) {
    (
        header.size_bytes as u32,
        crc32c::crc32c_append(header.crc, &header.base_offset.0.to_be_bytes()),
    )
}
