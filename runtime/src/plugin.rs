//! A loaded plugin, and the search for the records that make it fail.
//!
//! A record is guilty only if it faults alone, in the first call of a fresh instance. Any other
//! fault may come from its neighbours or from what the instance saw before, and is tried again.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use weirlog_abi::{
    Fields, Kind,
    host::{Call, Log, Record, Retention, Verdict, Verdicts},
    wire::MAX_REASON_BYTES,
};

use crate::{
    LoadError, Usage,
    fault::Fault,
    instance::{Instance, Recipe},
    pool::{Pool, Seat},
    reply::Reply,
    request::{Request, Slice},
};

/// A configured plugin. Several threads may call it at once.
pub struct Plugin {
    recipe: Recipe,
    fields: Fields,
    pool: Pool,
    untaken_fuel: AtomicU64,
}

/// A call that faulted.
struct Failure {
    fault: Fault,
    backtrace: Vec<String>,
    on_fresh_instance: bool,
}

impl Plugin {
    pub(crate) fn start(recipe: Recipe) -> Result<Self, LoadError> {
        let (instance, fields) = Instance::start(&recipe)?;
        Ok(Self { recipe, fields, pool: Pool::new(instance), untaken_fuel: AtomicU64::new(0) })
    }

    /// The parts of a record that it reads. A caller may leave the others out.
    pub fn fields(&self) -> Fields {
        self.fields
    }

    /// What it has used since it was loaded. It is whole only while no call is under way.
    pub fn usage(&self) -> Usage {
        self.pool.usage()
    }

    /// The fuel that its calls have burnt since this was last asked.
    pub fn take_fuel(&self) -> u64 {
        self.untaken_fuel.swap(0, Ordering::Relaxed)
    }

    /// Replaces what is in `out` with one checked verdict for each of `records`.
    ///
    /// This runs the guest on the calling thread, for a time that is at worst linear in the batch.
    pub fn call(&self, call: Call<'_>, records: &[Record<'_>], out: &mut Verdicts) {
        out.clear();
        if let Some(misuse) = self.misuse(call, records.len()) {
            return records.iter().for_each(|_| out.push(Verdict::Fault(&misuse)));
        }
        let mut lease = self.pool.lease();
        // After a fault the window shrinks to one record, and it doubles with each success. So a
        // call that fails never had much more fuel than the good calls just before it.
        let max_bytes = self.recipe.limits.slice_bytes();
        let mut window_bytes = max_bytes;
        while out.len() < records.len() {
            let slice = Slice::new(call, records, out.len(), self.fields, window_bytes);
            window_bytes =
                match self.ask(&mut lease.seat, &slice, |reply| reply.verdicts(call, out)) {
                    Ok(()) => max_bytes.min(2 * window_bytes.max(slice.size_bytes())),
                    Err(failure) => {
                        if failure.on_fresh_instance && slice.len() == 1 {
                            out.push(Verdict::Fault(&self.report(&failure)));
                        }
                        0
                    }
                };
        }
    }

    /// Asks a retention plugin where `log` should start.
    pub fn retain(&self, log: &Log<'_>) -> Retention {
        if let Some(misuse) = self.wrong_kind(Kind::Retention) {
            return Retention::Fault(misuse);
        }
        let mut lease = self.pool.lease();
        let mut ask = || self.ask(&mut lease.seat, log, |reply| reply.retention(log));
        ask()
            .or_else(|failure| if failure.on_fresh_instance { Err(failure) } else { ask() })
            .unwrap_or_else(|failure| Retention::Fault(self.report(&failure)))
    }

    /// Makes one call on the instance in `seat`, or on a new one. A fault empties the seat.
    fn ask<T>(
        &self,
        seat: &mut Seat,
        request: &impl Request,
        read: impl FnOnce(Reply<'_>) -> Result<T, Fault>,
    ) -> Result<T, Failure> {
        let mut instance = match seat.instance.take() {
            Some(instance) => instance,
            None => self.restart()?,
        };
        let on_fresh_instance = instance.is_fresh();
        let fuel_before = seat.usage.fuel;
        let answer = instance.call(request, &mut seat.usage, read);
        self.untaken_fuel.fetch_add(seat.usage.fuel - fuel_before, Ordering::Relaxed);
        let answer = answer.map_err(|fault| {
            seat.usage.faulted_calls += 1;
            Failure { fault, backtrace: instance.backtrace(), on_fresh_instance }
        })?;
        seat.instance = Some(instance);
        Ok(answer)
    }

    /// A start that worked once can fail again only for want of the machine's own memory.
    #[cold]
    fn restart(&self) -> Result<Box<Instance>, Failure> {
        Instance::start(&self.recipe).map(|(instance, _)| Box::new(instance)).map_err(|error| {
            Failure { fault: Fault::Restart(error), backtrace: Vec::new(), on_fresh_instance: true }
        })
    }

    #[cold]
    fn report(&self, Failure { fault, backtrace, .. }: &Failure) -> String {
        let mut text = format!("the plugin {fault}");
        text.truncate(text.floor_char_boundary(MAX_REASON_BYTES));
        self.recipe.logger.fault(&text, backtrace);
        text
    }

    /// A caller's mistake, which a guest is never shown.
    fn misuse(&self, call: Call<'_>, records: usize) -> Option<String> {
        match call {
            Call::Route { rejections, .. } if rejections.len() != records => {
                Some(format!("{records} records came with {} rejections", rejections.len()))
            }
            _ => self.wrong_kind(call.kind()),
        }
    }

    fn wrong_kind(&self, wanted: Kind) -> Option<String> {
        let kind = self.recipe.kind;
        (kind != wanted).then(|| format!("a {kind} plugin was called as a {wanted} plugin"))
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Plugin");
        f.field("kind", &self.recipe.kind).field("fields", &self.fields).finish_non_exhaustive()
    }
}
