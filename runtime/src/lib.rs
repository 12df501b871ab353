//! Weirlog's WebAssembly host: it checks, compiles, caches, calls and limits plugins.
//!
//! Nothing that a guest does reaches the caller, except as a verdict that has been checked.

mod backtrace;
mod cache;
mod check;
mod component;
mod console;
mod error;
mod fault;
mod instance;
mod limits;
mod module;
mod plugin;
mod pool;
mod reply;
mod request;
mod sandbox;
mod text;
mod usage;
mod wasi;

use std::{num::NonZero, path::Path, sync::Arc};

use wasmtime::{Config, Engine, Linker};
use weirlog_abi::Kind;

use crate::{
    cache::{Cache, Compiled},
    console::Logger,
    instance::{Instance, Linked, Recipe},
    sandbox::State,
};
pub use crate::{
    check::MAX_MODULE_BYTES,
    console::{Listener, Log},
    error::{LoadError, SetupError},
    limits::Limits,
    plugin::Plugin,
    usage::Usage,
};

/// Loads plugins. Clones share one engine and one cache of compiled modules.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

/// What a module that can run says of itself.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// The stage that it is for.
    pub kind: Kind,
    /// The host functions that it needs.
    pub imports: Vec<String>,
    /// The memory that an instance has once it has started.
    pub memory_bytes: u64,
}

struct Shared {
    linker: Linker<State>,
    component_linker: wasmtime::component::Linker<State>,
    cache: Cache,
}

impl Runtime {
    /// Makes a runtime that keeps compiled modules in `cache_dir`, or only in memory.
    ///
    /// The folder holds machine code: whoever can write to it can run code as this process.
    pub fn new(cache_dir: Option<&Path>) -> Result<Self, SetupError> {
        let unavailable = |error| SetupError::Engine(format!("{error:#}"));
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .max_wasm_stack(limits::STACK_BYTES)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_max_frames(NonZero::new(2 * backtrace::MAX_FRAMES))
            .wasm_memory64(false)
            .wasm_multi_memory(false);
        let engine = Engine::new(&config).map_err(unavailable)?;
        let linker = wasi::linker(&engine).map_err(unavailable)?;
        let component_linker = component::linker(&engine).map_err(unavailable)?;
        Ok(Self(Arc::new(Shared {
            linker,
            component_linker,
            cache: Cache::open(engine, cache_dir)?,
        })))
    }

    /// Checks, compiles, starts and configures `module`, which may be a component.
    ///
    /// This blocks, for seconds if a large module is not in the cache.
    pub fn load<'l>(
        &self,
        module: &[u8],
        kind: Kind,
        config_json: &str,
        limits: Limits,
        log: impl Into<Log<'l>>,
    ) -> Result<Plugin, LoadError> {
        let config_json = match config_json.trim() {
            "" | "null" => "{}",
            table => table,
        };
        Plugin::start(Recipe {
            code: self.link(&self.0.cache.compile(module)?)?,
            kind,
            config_json: config_json.into(),
            limits,
            logger: Arc::new(Logger::new(log.into())),
        })
    }

    /// Checks, compiles and starts `module`, but gives it no config. It blocks.
    pub fn inspect(&self, module: &[u8]) -> Result<Inspection, LoadError> {
        let compiled = self.0.cache.compile(module)?;
        let logger = Arc::new(Logger::new("inspected".into()));
        // Its stage may allow it more than the default.
        let limits = Limits { memory_bytes: u32::MAX.into(), ..Limits::default() };
        let (instance, kind) = Instance::begin(&self.link(&compiled)?, limits, logger)?;
        let imports = match &compiled {
            Compiled::Module(module) => {
                module.imports().map(|it| format!("{}.{}", it.module(), it.name())).collect()
            }
            Compiled::Component(component) => component::imports(component),
        };
        Ok(Inspection { kind, imports, memory_bytes: instance.memory_bytes() })
    }

    fn link(&self, compiled: &Compiled) -> Result<Linked, LoadError> {
        match compiled {
            Compiled::Module(module) => check::link(&self.0.linker, module).map(Linked::Module),
            Compiled::Component(component) => {
                component::link(&self.0.component_linker, component).map(Linked::Component)
            }
        }
    }
}
