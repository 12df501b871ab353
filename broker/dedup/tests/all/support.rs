//! A disk that fails and loses power on demand, and shorthand for the tests.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use weirlog_dedup::{IdStore, IdWindow, Options};
use weirlog_records::{
    LeaderEpoch, Offset, PartitionId, PartitionIndex, Position, RecordId, Timestamp, TopicId,
    WindowTime,
};

pub const AMPLE_BYTES: u64 = 1 << 30;

#[derive(Clone, Default)]
pub struct TestDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    written: Vec<u8>,
    synced: Vec<u8>,
    /// Counts operations, and those in `failing` fail.
    operations: u64,
    failing: Range<u64>,
    faults: u64,
    changes: u64,
    during_next_sync: Option<Box<dyn FnOnce() + Send>>,
}

impl TestDisk {
    pub fn store(&self, memory_budget_bytes: u64) -> IdStore {
        IdStore::with_backend(self.clone(), Options { memory_budget_bytes }).unwrap()
    }

    /// Lets `after` operations pass, and fails the `count` that follow.
    pub fn fail(&self, after: u64, count: u64) {
        let mut state = self.0.lock();
        state.failing = state.operations + after..(state.operations + after).saturating_add(count);
    }

    pub fn heal(&self) {
        self.fail(0, 0);
    }

    pub fn faults(&self) -> u64 {
        self.0.lock().faults
    }

    /// How many writes, resizes and syncs there have been.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    pub fn size_bytes(&self) -> usize {
        self.0.lock().written.len()
    }

    pub fn during_next_sync(&self, action: impl FnOnce() + Send + 'static) {
        self.0.lock().during_next_sync = Some(Box::new(action));
    }

    /// The disk as a restart would find it, were the power cut now.
    pub fn after_power_cut(&self) -> TestDisk {
        TestDisk::holding(self.0.lock().synced.clone())
    }

    /// The disk as a restart would find it, were the process killed now.
    pub fn after_kill(&self) -> TestDisk {
        TestDisk::holding(self.0.lock().written.clone())
    }

    /// Flips a bit in every copy of these bytes, and returns how many there are.
    pub fn damage(&self, needle: &[u8]) -> usize {
        let bytes = &mut self.0.lock().written;
        let places: Vec<_> =
            (0..bytes.len()).filter(|&place| bytes[place..].starts_with(needle)).collect();
        places.iter().for_each(|&place| bytes[place] ^= 1);
        places.len()
    }

    fn holding(bytes: Vec<u8>) -> TestDisk {
        TestDisk(Arc::new(Mutex::new(State {
            written: bytes.clone(),
            synced: bytes,
            ..State::default()
        })))
    }

    fn operate<T>(
        &self,
        changes: bool,
        operation: impl FnOnce(&mut State) -> Option<T>,
    ) -> Result<T, BackendError> {
        let mut state = self.0.lock();
        state.operations += 1;
        if state.failing.contains(&(state.operations - 1)) {
            state.faults += 1;
            return Err(io::Error::other("injected fault").into());
        }
        state.changes += u64::from(changes);
        operation(&mut state).ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof).into())
    }
}

impl std::fmt::Debug for TestDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TestDisk")
    }
}

impl StorageBackend for TestDisk {
    fn len(&self) -> Result<u64, BackendError> {
        self.operate(false, |state| Some(state.written.len() as u64))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let range = offset as usize..offset as usize + out.len();
        self.operate(false, |state| {
            state.written.get(range).map(|bytes| out.copy_from_slice(bytes))
        })
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.operate(true, |state| {
            let zeros = vec![0; (len as usize).saturating_sub(state.written.len())];
            state.written.extend_from_slice(&zeros);
            state.written.truncate(len as usize);
            Some(())
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let action = self.0.lock().during_next_sync.take();
        if let Some(action) = action {
            action();
        }
        self.operate(true, |state| {
            state.synced.clone_from(&state.written);
            Some(())
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let range = offset as usize..offset as usize + data.len();
        self.operate(true, |state| {
            state.written.get_mut(range).map(|bytes| bytes.copy_from_slice(data))
        })
    }
}

pub fn partition(index: i32) -> PartitionId {
    PartitionId { topic: TopicId([7; 16]), index: PartitionIndex(index) }
}

pub fn position(offset: i64) -> Position {
    Position { epoch: LeaderEpoch(3), offset: Offset(offset) }
}

/// A different, well-mixed id for each number.
pub fn id(number: i64) -> RecordId {
    let mixed = (number as u128 + 1).wrapping_mul(0xda94_2042_e4dd_58b5_2360_ed05_1fc6_5da5);
    RecordId((mixed ^ (mixed >> 67)).wrapping_mul(0x5851_f42d_4c95_7f2d_1405_7b7e_f767_814f))
}

/// Admits each number's id at the offset of the same number.
pub fn admit(window: &mut IdWindow, numbers: Range<i64>, at: u64) {
    window.admit(
        numbers.map(|number| (id(number), Offset(number))),
        WindowTime(at),
        Timestamp(1_800_000_000_000),
    );
}

/// The numbers whose ids the window has.
pub fn known(window: &mut IdWindow, numbers: Range<i64>) -> Vec<i64> {
    let mut fresh = Vec::new();
    window.screen(&numbers.clone().map(id).collect::<Vec<_>>(), &mut fresh).unwrap();
    numbers.zip(fresh).filter_map(|(number, fresh)| (!fresh).then_some(number)).collect()
}

pub fn all(numbers: Range<i64>) -> Vec<i64> {
    numbers.collect()
}
