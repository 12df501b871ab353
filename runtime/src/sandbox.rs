//! The store that a guest lives in. No guest code runs but through [`Sandbox::run`], and so none
//! without a bound on its fuel.

use std::sync::Arc;

use wasmtime::{Engine, Store};

use crate::{
    Limits, backtrace,
    console::{Console, Logger},
    fault::Fault,
    limits::Growth,
    wasi::World,
};

/// The most that a component may hand over at once. Its lists may overlap, so its memory is no bound.
const MAX_LIFTED_BYTES: usize = 8 << 20;

/// The host's side of an instance.
pub(crate) struct State {
    pub world: World,
    growth: Growth,
}

pub(crate) struct Sandbox {
    pub store: Store<State>,
    /// Where the guest was when it failed, innermost first.
    pub backtrace: Vec<String>,
}

impl Sandbox {
    pub fn new(engine: &Engine, limits: Limits, logger: Arc<Logger>) -> Self {
        let world = World::new(Console::new(logger));
        let mut store = Store::new(engine, State { world, growth: Growth::new(limits) });
        store.limiter(|state| &mut state.growth);
        store.set_hostcall_fuel(MAX_LIFTED_BYTES);
        Self { store, backtrace: Vec::new() }
    }

    pub fn memory_bytes(&self) -> u64 {
        self.store.data().growth.used_bytes
    }

    /// What is left of the fuel of the last run.
    #[inline]
    pub fn fuel_left(&self) -> u64 {
        self.store.get_fuel().unwrap_or(0)
    }

    #[inline]
    pub fn run<T>(
        &mut self,
        fuel: u64,
        enter: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.data_mut().world.console.begin_call();
        let outcome = self.store.set_fuel(fuel).and_then(|()| enter(&mut self.store));
        outcome.map_err(|error| self.explain(error, fuel))
    }

    #[cold]
    fn explain(&mut self, error: wasmtime::Error, fuel: u64) -> Fault {
        let (words, frames) = self.store.data_mut().world.console.last_words();
        self.backtrace = if frames.is_empty() { backtrace::of(&error) } else { frames };
        match (Fault::from_engine(error, fuel), words) {
            (fault @ (Fault::Trap(_) | Fault::Exit(_)), Some(words)) => {
                Fault::Explained(fault.into(), words)
            }
            (fault, _) => fault,
        }
    }
}
