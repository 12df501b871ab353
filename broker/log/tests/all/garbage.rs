//! Recovery and replication, given bytes that no log wrote.

use proptest::prelude::*;
use proptest::sample::Index;
use weirlog_log::disk::MemoryDisk;
use weirlog_log::{Log, Part, Trust, transfer};
use weirlog_records::Offset;

use crate::fixture::{History, files, open, replace, verify};

/// Where bytes are overwritten, and with what. The extremes are what lengths and offsets trip on.
fn edits() -> impl Strategy<Value = Vec<(Index, Vec<u8>)>> {
    let bytes = prop_oneof![
        prop::collection::vec(any::<u8>(), 1..4),
        (prop::sample::select(&[0, 0x7f, 0x80, 0xff]), 1..9usize)
            .prop_map(|(it, len)| vec![it; len]),
        Just(i64::MAX.to_le_bytes().to_vec()),
        Just(i64::MAX.to_be_bytes().to_vec()),
    ];
    prop::collection::vec((any::<Index>(), bytes), 1..4)
}

fn edit(bytes: &mut [u8], edits: &[(Index, Vec<u8>)]) {
    for (at, new) in edits {
        let at = at.index(bytes.len());
        bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = *new);
    }
}

/// Edits the journal entry at the front of `bytes`, and gives it the right CRC again.
fn forge(bytes: &mut [u8], edits: &[(Index, Vec<u8>)]) {
    let (frame, rest) = bytes.split_at_mut(8);
    let body = &mut rest[..u32::from_le_bytes(frame[..4].try_into().unwrap()) as usize];
    edit(body, edits);
    frame[4..].copy_from_slice(&crc32c::crc32c(body).to_le_bytes());
}

/// Writes below a checkpoint, and more above it.
fn written(seed: u64) -> (MemoryDisk, Log, History) {
    let (disk, mut history) = (MemoryDisk::default(), History::new(seed, 600));
    let mut log = open(&disk, Trust::Cache).unwrap().log;
    history.value_bytes = 8;
    history.fill(&mut log, 8);
    (0..6).for_each(|_| history.append(&mut log).unwrap());
    (disk, log, history)
}

fn passes_audits(log: &mut Log) -> bool {
    log.parts().into_iter().all(|part| {
        let Part::Segment(base) = part else { return true };
        log.audit(base).is_none_or(|audit| log.conclude(audit.run(|_| true)).is_ok())
    })
}

proptest! {
    #[test]
    fn any_changed_file_gives_an_error_or_every_write_up_to_an_unsynced_one(
        seed: u64, file: Index, edits in edits(), cut: Option<Index>,
    ) {
        let (disk, log, mut history) = written(seed);
        let mut all = files(&disk, "");
        all.retain(|(_, bytes)| !bytes.is_empty());
        let (name, bytes) = file.get_mut(&mut all);
        edit(bytes, &edits);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        replace(&disk, name, Some(bytes));
        verify(&disk);

        let safe_end = log.committed();
        if let Ok(mut log) = open(&disk, Trust::Cache).map(|it| it.log) && passes_audits(&mut log) {
            prop_assert!(log.end() >= safe_end);
            history.writes.retain(|write| write.entry.end() <= log.end());
            history.check_entries(&log, Offset(0), usize::MAX);
        }
    }

    #[test]
    fn a_forged_entry_above_the_checkpoint_costs_nothing_below_it(seed: u64, edits in edits()) {
        let (disk, log, history) = written(seed);
        let (name, mut bytes) = files(&disk, ".journal").into_iter().max().unwrap();
        prop_assume!(name > format!("{:020}", log.committed().0));
        forge(&mut bytes, &edits);
        replace(&disk, &name, Some(&bytes));
        verify(&disk);
        history.check_entries(&open(&disk, Trust::Cache).unwrap().log, Offset(0), 8);
    }

    #[test]
    fn a_forged_write_from_a_leader_is_refused_or_lies_within_its_offsets(seed: u64, edits in edits()) {
        let (_, log, _) = written(seed);
        let (mut entries, mut packed) = (log.entries(log.committed()).unwrap(), Vec::new());
        let (entry, batch) = entries.read().unwrap().unwrap();
        let payloads = entry.leaving.iter().map(|parcel| log.payload(parcel.payload).unwrap());
        transfer::pack(&mut packed, &entry, batch.as_ref(), &Vec::from_iter(payloads));
        forge(&mut packed[1..], &edits);
        if let Some((base, append, _)) = transfer::unpack(&mut &packed[..]) {
            let named = append.ids.iter().map(|(_, offset)| *offset);
            let named = named.chain(append.parcels.iter().map(|parcel| parcel.last_offset));
            for offset in named.chain(append.batch.iter().map(|it| it.header().last_offset())) {
                prop_assert!((base..base + append.reserved.into()).contains(&offset));
            }
        }
    }
}
