//! One running copy of a plugin. After any fault it must be dropped, never called again.

use std::sync::Arc;

use wasmtime::{InstancePre, Memory, Store, TypedFunc, WasmParams, WasmResults};
use weirlog_abi::{
    Fields, Kind,
    wire::{Span, Wire},
};

use crate::{
    Limits, LoadError, check,
    console::{Console, Logger},
    fault::Fault,
    limits::{Growth, START_FUEL},
    reply::Reply,
    request::{Region, Request},
    wasi::World,
};

const ALIGNMENT: usize = 8;
/// Enough for a guest to zero the buffer that it is asked for, a byte at a time.
const BUFFER_FUEL_PER_BYTE: u64 = 16;

/// All that it takes to make an instance. Instances from one recipe start out identical.
pub(crate) struct Recipe {
    pub module: InstancePre<State>,
    pub kind: Kind,
    pub config_json: Box<str>,
    pub limits: Limits,
    pub logger: Arc<Logger>,
}

/// The host's side of an instance.
pub(crate) struct State {
    pub world: World,
    growth: Growth,
}

pub(crate) struct Instance {
    store: Store<State>,
    memory: Memory,
    grant_buffer: TypedFunc<u32, u32>,
    call: TypedFunc<u32, ()>,
    /// The aligned part of what the guest last granted. Memory never shrinks, so it stays valid.
    buffer: Span,
    limits: Limits,
    is_fresh: bool,
}

impl From<Fault> for LoadError {
    fn from(fault: Fault) -> Self {
        Self::Start(fault.to_string())
    }
}

/// A guest that has started, and has yet to be configured.
pub(crate) struct Begun {
    pub store: Store<State>,
    pub exports: wasmtime::Instance,
    pub kind: Kind,
}

/// Instantiates a guest, and asks it for its kind.
pub(crate) fn begin(
    module: &InstancePre<State>,
    limits: Limits,
    logger: Arc<Logger>,
) -> Result<Begun, LoadError> {
    let state = State {
        world: World::new(Console::new(logger)),
        growth: Growth { memory_bytes: limits.memory_bytes },
    };
    let mut store = Store::new(module.module().engine(), state);
    store.limiter(|state| &mut state.growth);
    let exports = run(&mut store, START_FUEL, |store| {
        let exports = module.instantiate(&mut *store)?;
        if let Some(initialize) = exports.get_func(&mut *store, check::INITIALIZE) {
            initialize.call(store, &[], &mut [])?;
        }
        Ok(exports)
    })?;

    let kind = function::<(), u32>(&mut store, exports, check::KIND)?;
    let code = run(&mut store, START_FUEL, |store| kind.call(store, ()))?;
    let unknown = || Fault::Malformed(format!("kind {code}, which is unknown"));
    Ok(Begun { store, exports, kind: Kind::from_code(code).ok_or_else(unknown)? })
}

impl Instance {
    /// Instantiates and configures a guest, and learns which fields it reads.
    pub fn start(recipe: &Recipe) -> Result<(Self, Fields), LoadError> {
        let Begun { mut store, exports, kind } =
            begin(&recipe.module, recipe.limits, recipe.logger.clone())?;
        if kind != recipe.kind {
            return Err(LoadError::WrongKind { expected: recipe.kind, found: kind });
        }

        let configure = function(&mut store, exports, check::CONFIGURE)?;
        let memory = exports.get_memory(&mut store, check::MEMORY);
        let mut instance = Self {
            memory: memory.ok_or(LoadError::MissingExport(check::MEMORY))?,
            grant_buffer: function(&mut store, exports, check::BUFFER)?,
            call: function(&mut store, exports, check::CALL)?,
            store,
            buffer: Span::default(),
            limits: recipe.limits,
            is_fresh: true,
        };
        let fields = instance.configure(&configure, &recipe.config_json)?;
        Ok((instance, fields))
    }

    fn configure(
        &mut self,
        configure: &TypedFunc<(u32, u32, u32), i32>,
        json: &str,
    ) -> Result<Fields, LoadError> {
        let mut region = self.region(Span::SIZE + json.len(), START_FUEL)?;
        let refusal = region.address;
        region.push(Span::default());
        let json = region.copy(json.as_bytes());
        let arguments = (json.address, json.length, refusal);
        let answer = run(&mut self.store, START_FUEL, |store| configure.call(store, arguments))?;
        let Ok(bits) = u32::try_from(answer) else {
            let memory = self.memory.data(&self.store);
            let message = Span::read(&memory[refusal as usize..]);
            return Err(LoadError::Config(Reply { memory, rows: &[] }.reason(message)?.into()));
        };
        let unknown = || Fault::Malformed(format!("fields {bits:#b}, of which some are unknown"));
        Ok(Fields::from_bits(bits).ok_or_else(unknown)?)
    }

    /// Whether it has had no call, so that a fault in its first cannot come from an earlier one.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub fn call(&mut self, request: &impl Request) -> Result<Reply<'_>, Fault> {
        self.is_fresh = false;
        let (records, bytes) = request.load();
        let fuel = self.limits.fuel(records, bytes);
        let region = self.region(request.size_bytes(), fuel)?;
        let address = region.address;
        let verdicts = request.write(region);
        run(&mut self.store, fuel, |store| self.call.call(store, address))?;
        let memory = self.memory.data(&self.store);
        let rows =
            &memory[verdicts.address as usize..][..(verdicts.count * verdicts.stride) as usize];
        Ok(Reply { memory, rows })
    }

    /// `size` bytes of the guest's buffer, which is replaced only when it is too small.
    #[inline]
    fn region(&mut self, size: usize, fuel: u64) -> Result<Region<'_>, Fault> {
        if size > self.buffer.length as usize {
            self.replace_buffer(size, fuel)?;
        }
        let address = self.buffer.address;
        let bytes = &mut self.memory.data_mut(&mut self.store)[address as usize..][..size];
        Ok(Region { bytes, address })
    }

    #[cold]
    fn replace_buffer(&mut self, size: usize, fuel: u64) -> Result<(), Fault> {
        // Doubling keeps replacements rare, for guests that never free the old buffer.
        let doubled = (self.buffer.length as usize).min(self.limits.slice_bytes()) * 2;
        let size = size.max(doubled);
        let (wanted, limit) =
            ((size + ALIGNMENT) as u64, self.limits.memory_bytes.min(i32::MAX as u64));
        if wanted > limit {
            return Err(Fault::Memory { wanted, limit });
        }
        let fuel = fuel.saturating_add(wanted * BUFFER_FUEL_PER_BYTE);
        let granted =
            run(&mut self.store, fuel, |store| self.grant_buffer.call(store, wanted as u32))?;
        if granted == 0 || u64::from(granted) + wanted > self.memory.data_size(&self.store) as u64 {
            let what =
                format!("a buffer of {wanted} bytes at address {granted}, outside its memory");
            return Err(Fault::Malformed(what));
        }
        self.buffer =
            Span { address: granted.next_multiple_of(ALIGNMENT as u32), length: size as u32 };
        Ok(())
    }
}

fn function<P: WasmParams, R: WasmResults>(
    store: &mut Store<State>,
    exports: wasmtime::Instance,
    name: &'static str,
) -> Result<TypedFunc<P, R>, LoadError> {
    exports.get_typed_func(store, name).map_err(|_| LoadError::MissingExport(name))
}

/// The only way into a guest's code, so that none runs without a bound on its fuel.
#[inline]
fn run<T>(
    store: &mut Store<State>,
    fuel: u64,
    enter: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
) -> Result<T, Fault> {
    store.data_mut().world.console.begin_call();
    store.set_fuel(fuel).and_then(|()| enter(store)).map_err(|error| {
        match (Fault::from_engine(error, fuel), store.data_mut().world.console.last_words()) {
            (fault @ (Fault::Trap(_) | Fault::Exit(_)), Some(words)) => {
                Fault::Explained(fault.into(), words)
            }
            (fault, _) => fault,
        }
    })
}
