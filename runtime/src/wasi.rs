//! The subset of WASI preview 1 that lets Go and libc guests start and log.
//!
//! No function blocks or touches the outside, and each takes fuel for its work before it does it.

use std::ops::Range;

use wasmtime::{Caller, Engine, Extern, Linker, Result, Trap};
use weirlog_abi::wire::{Span, Wire};

use crate::{
    check::MEMORY,
    console::{Console, Stream},
    fault::Fault,
    limits::{FUEL_PER_IMPORT, FUEL_PER_IMPORTED_BYTE},
    sandbox::State,
};

const MODULE: &str = "wasi_snapshot_preview1";

/// One `fd_write` takes no more than this, and reports a short write.
const MAX_WRITE_BYTES: usize = 16 << 10;
const MAX_WRITE_PIECES: u32 = 64;
const MAX_SUBSCRIPTIONS: u32 = 16;
/// 2000-01-01T00:00:00Z. Go refuses to start at zero.
const CLOCK_START_NS: u64 = 946_684_800_000_000_000;
const CLOCK_TICK_NS: u64 = 1_000;

/// What an instance can observe of the world: the same for every instance.
pub(crate) struct World {
    pub console: Console,
    clock_ns: u64,
    random: u64,
}

impl World {
    pub fn new(console: Console) -> Self {
        Self { console, clock_ns: CLOCK_START_NS, random: 0 }
    }

    /// SplitMix64.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

enum Failure {
    BadDescriptor,
    BadAddress,
    Invalid,
    NotSeekable,
    OutOfFuel,
}

type Outcome = std::result::Result<(), Failure>;

/// A host function's view of its caller.
struct Guest<'a> {
    memory: &'a mut [u8],
    world: &'a mut World,
    fuel: u64,
}

/// Defines each import as `name(parameters) |guest| outcome`.
macro_rules! imports {
    ($linker:ident: $($name:ident($($parameter:ident: $type:ty),*) |$guest:pat_param| $body:expr;)*) => {$(
        $linker.func_wrap(
            MODULE,
            stringify!($name),
            |caller: Caller<'_, State>, $($parameter: $type),*| enter(caller, |$guest| $body),
        )?;
    )*};
}

pub(crate) fn linker(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(MODULE, "proc_exit", |status: u32| -> Result<()> {
        Err(Fault::Exit(status).into())
    })?;
    imports! { linker:
        args_get(_list: u32, _text: u32) |_| Ok(());
        args_sizes_get(count: u32, size: u32) |guest| guest.put(count, 0u32).and(guest.put(size, 0u32));
        environ_get(_list: u32, _text: u32) |_| Ok(());
        environ_sizes_get(count: u32, size: u32) |guest| guest.put(count, 0u32).and(guest.put(size, 0u32));
        clock_res_get(_clock: u32, out: u32) |guest| guest.put(out, CLOCK_TICK_NS);
        clock_time_get(_clock: u32, _precision: u64, out: u32) |guest| guest.time(out);
        poll_oneoff(waits: u32, events: u32, count: u32, out: u32) |guest| guest.poll(waits, events, count, out);
        sched_yield() |_| Ok(());
        random_get(address: u32, length: u32) |guest| guest.random(address, length);
        fd_write(fd: u32, pieces: u32, count: u32, out: u32) |guest| guest.write(fd, pieces, count, out);
        fd_read(fd: u32, _pieces: u32, _count: u32, out: u32) |guest| standard(fd).and_then(|()| guest.put(out, 0u32));
        fd_seek(fd: u32, _by: i64, _from: u32, _out: u32) |_| standard(fd).and(Err(Failure::NotSeekable));
        fd_close(fd: u32) |_| standard(fd);
        fd_fdstat_get(fd: u32, out: u32) |guest| standard(fd).and_then(|()| guest.describe_terminal(out));
        fd_fdstat_set_flags(fd: u32, _flags: u32) |_| standard(fd);
        fd_prestat_get(_fd: u32, _out: u32) |_| Err(Failure::BadDescriptor);
        fd_prestat_dir_name(_fd: u32, _out: u32, _length: u32) |_| Err(Failure::BadDescriptor);
    }
    Ok(linker)
}

/// Runs a host function, settles its fuel and gives its `errno`.
fn enter(mut caller: Caller<'_, State>, body: impl FnOnce(&mut Guest) -> Outcome) -> Result<u32> {
    let fuel = caller.get_fuel()?.checked_sub(FUEL_PER_IMPORT).ok_or(Trap::OutOfFuel)?;
    let (memory, state) = match caller.get_export(MEMORY) {
        Some(Extern::Memory(memory)) => memory.data_and_store_mut(&mut caller),
        _ => (&mut [][..], caller.data_mut()),
    };
    let mut guest = Guest { memory, world: &mut state.world, fuel };
    let errno = match body(&mut guest) {
        Ok(()) => 0,
        Err(Failure::BadDescriptor) => 8,
        Err(Failure::BadAddress) => 21,
        Err(Failure::Invalid) => 28,
        Err(Failure::NotSeekable) => 70,
        Err(Failure::OutOfFuel) => return Err(Trap::OutOfFuel.into()),
    };
    let fuel = guest.fuel;
    caller.set_fuel(fuel)?;
    Ok(errno)
}

fn standard(fd: u32) -> Outcome {
    if fd <= 2 { Ok(()) } else { Err(Failure::BadDescriptor) }
}

impl Guest<'_> {
    /// Checks that these bytes exist, and pays for touching them.
    fn claim(&mut self, address: u32, length: usize) -> Result<Range<usize>, Failure> {
        let start = address as usize;
        let end = start.checked_add(length).filter(|&end| end <= self.memory.len());
        let end = end.ok_or(Failure::BadAddress)?;
        self.fuel = self
            .fuel
            .checked_sub(length as u64 * FUEL_PER_IMPORTED_BYTE)
            .ok_or(Failure::OutOfFuel)?;
        Ok(start..end)
    }

    fn put<T: Wire>(&mut self, address: u32, value: T) -> Outcome {
        self.claim(address, T::SIZE).map(|range| value.write(&mut self.memory[range]))
    }

    fn time(&mut self, out: u32) -> Outcome {
        self.world.clock_ns = self.world.clock_ns.saturating_add(CLOCK_TICK_NS);
        self.put(out, self.world.clock_ns)
    }

    fn random(&mut self, address: u32, length: u32) -> Outcome {
        let range = self.claim(address, length as usize)?;
        for chunk in self.memory[range].chunks_mut(8) {
            chunk.copy_from_slice(&self.world.next_random().to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }

    fn write(&mut self, fd: u32, pieces: u32, count: u32, out: u32) -> Outcome {
        let stream = match fd {
            1 => Stream::Output,
            2 => Stream::Error,
            _ => return Err(Failure::BadDescriptor),
        };
        let pieces = self.claim(pieces, count.min(MAX_WRITE_PIECES) as usize * Span::SIZE)?;
        let mut written = 0;
        for at in pieces.step_by(Span::SIZE) {
            let Span { address, length } = Span::read(&self.memory[at..]);
            let piece = self.claim(address, (length as usize).min(MAX_WRITE_BYTES - written))?;
            written += piece.len();
            self.world.console.write(stream, &self.memory[piece]);
        }
        self.put(out, written as u32)
    }

    /// A character device that cannot seek, which libc flushes at each line.
    fn describe_terminal(&mut self, out: u32) -> Outcome {
        const CHARACTER_DEVICE: u64 = 2;
        const READ_AND_WRITE: u64 = 1 << 1 | 1 << 6;
        let range = self.claim(out, 24)?;
        let stat = [CHARACTER_DEVICE, READ_AND_WRITE, 0].map(u64::to_le_bytes);
        self.memory[range].copy_from_slice(stat.as_flattened());
        Ok(())
    }

    /// Every wait ends at once, and the clock jumps to when the last would have.
    fn poll(&mut self, waits: u32, events: u32, count: u32, out: u32) -> Outcome {
        const WAIT_BYTES: usize = 48;
        const EVENT_BYTES: usize = 32;
        if !(1..=MAX_SUBSCRIPTIONS).contains(&count) {
            return Err(Failure::Invalid);
        }
        let waits = self.claim(waits, count as usize * WAIT_BYTES)?;
        let events = self.claim(events, count as usize * EVENT_BYTES)?;
        let now_ns = self.world.clock_ns;
        for (wait, event) in waits.step_by(WAIT_BYTES).zip(events.step_by(EVENT_BYTES)) {
            let wait = &self.memory[wait..];
            let (user_data, kind, timeout_ns) = (u64::read(wait), wait[8], u64::read(&wait[24..]));
            let (is_clock, is_absolute) = (kind == 0, wait[40] & 1 == 1);
            if is_clock {
                let end_ns =
                    if is_absolute { timeout_ns } else { now_ns.saturating_add(timeout_ns) };
                self.world.clock_ns = self.world.clock_ns.max(end_ns);
            }
            let event = &mut self.memory[event..][..EVENT_BYTES];
            event.fill(0);
            user_data.write(event);
            event[10] = kind;
        }
        self.put(out, count)
    }
}
