//! Records as plugins see them.

use weirlog_abi::host;
use weirlog_records::Record;

/// The finaliser of SplitMix64.
pub fn mix(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// All the headers of a batch in one allocation.
pub struct HeaderTable<'a> {
    headers: Vec<host::Header<'a>>,
    starts: Vec<usize>,
}

impl<'a> HeaderTable<'a> {
    /// Gathers the headers of `records`.
    pub fn new(records: &[Record<'a>]) -> HeaderTable<'a> {
        let (mut headers, mut starts) = (Vec::new(), Vec::with_capacity(records.len() + 1));
        for record in records {
            starts.push(headers.len());
            headers.extend(
                record
                    .body
                    .headers()
                    .map(|header| host::Header { key: header.key, value: header.value }),
            );
        }
        starts.push(headers.len());
        HeaderTable { headers, starts }
    }

    /// The record at `index` of those that it was made from, as a plugin sees it.
    pub fn view(
        &self,
        records: &[Record<'a>],
        index: usize,
        offset: i64,
        seed: u64,
    ) -> host::Record<'_> {
        let Record { body, timestamp, .. } = records[index];
        let (key, value, headers) = (body.key, body.value, self.of(index));
        host::Record { key, value, headers, timestamp_ms: timestamp.0, offset, seed }
    }

    fn of(&self, record: usize) -> &[host::Header<'a>] {
        self.starts
            .get(record..record + 2)
            .map_or(&[], |bounds| &self.headers[bounds[0]..bounds[1]])
    }
}
