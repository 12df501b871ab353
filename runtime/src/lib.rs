//! Weirlog's WebAssembly host: it checks, compiles, caches, calls and limits plugins.
//!
//! Nothing that a guest does reaches the caller, except as a verdict that has been checked.

mod cache;
mod check;
mod console;
mod error;
mod fault;
mod instance;
mod limits;
mod plugin;
mod pool;
mod reply;
mod request;
mod text;
mod wasi;

use std::{path::Path, sync::Arc};

use wasmtime::{Config, Engine, Linker};
use weirlog_abi::Kind;

use crate::{
    cache::Cache,
    console::Logger,
    instance::{Recipe, State},
};
pub use crate::{
    check::MAX_MODULE_BYTES,
    console::{Listener, Log},
    error::{LoadError, SetupError},
    limits::Limits,
    plugin::Plugin,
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
    pub memory_bytes: usize,
}

struct Shared {
    linker: Linker<State>,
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
            .wasm_memory64(false)
            .wasm_multi_memory(false);
        let engine = Engine::new(&config).map_err(unavailable)?;
        let linker = wasi::linker(&engine).map_err(unavailable)?;
        Ok(Self(Arc::new(Shared { linker, cache: Cache::open(engine, cache_dir)? })))
    }

    /// Checks, compiles, starts and configures `module`.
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
        check::preamble(module)?;
        let module = self.0.cache.compile(module)?;
        let config_json = match config_json.trim() {
            "" | "null" => "{}",
            table => table,
        };
        Plugin::start(Recipe {
            module: check::link(&self.0.linker, &module)?,
            kind,
            config_json: config_json.into(),
            limits,
            logger: Arc::new(Logger::new(log.into())),
        })
    }

    /// Checks, compiles and starts `module`, but gives it no config. It blocks.
    pub fn inspect(&self, module: &[u8]) -> Result<Inspection, LoadError> {
        check::preamble(module)?;
        let module = self.0.cache.compile(module)?;
        let linked = check::link(&self.0.linker, &module)?;
        let logger = Arc::new(Logger::new("inspected".into()));
        let mut started = instance::begin(&linked, Limits::default(), logger)?;
        let memory = started.exports.get_memory(&mut started.store, check::MEMORY);
        Ok(Inspection {
            kind: started.kind,
            imports: module.imports().map(|it| format!("{}.{}", it.module(), it.name())).collect(),
            memory_bytes: memory.map_or(0, |memory| memory.data_size(&started.store)),
        })
    }
}
