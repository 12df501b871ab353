//! Joins the WebAssembly runtime to the broker, which knows plugins only as policies.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use weirlog_abi::host::{self, Call, Record, Retention, Verdicts};
use weirlog_abi::{Fields, Kind};
use weirlog_pipeline::{LimitsSpec, Listener, Policy, PolicyLoader, StageSpec};
use weirlog_runtime::{Limits, Log, Plugin, Runtime, SetupError};

// These crates cannot share one constant.
const _: () =
    assert!(weirlog_runtime::MAX_MODULE_BYTES == weirlog_pipeline::file::MAX_MODULE_BYTES);

/// Loads modules, and keeps their compiled code in a folder.
pub struct WasmLoader {
    cache_dir: PathBuf,
    /// Made at the first load: until the broker has locked the data folder, nothing may be put there.
    runtime: Mutex<Option<Runtime>>,
}

impl WasmLoader {
    pub fn new(data_dir: &Path) -> WasmLoader {
        WasmLoader { cache_dir: data_dir.join("cache"), runtime: Mutex::default() }
    }

    fn runtime(&self) -> Result<Runtime, SetupError> {
        let mut slot = self.runtime.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(runtime) => Ok(runtime.clone()),
            None => Ok(slot.insert(Runtime::new(Some(&self.cache_dir))?).clone()),
        }
    }
}

impl PolicyLoader for WasmLoader {
    fn load(
        &self,
        topic: &str,
        kind: Kind,
        stage: &StageSpec,
        module: &[u8],
        listener: Option<Listener>,
    ) -> Result<Arc<dyn Policy>, Box<dyn Error + Send + Sync>> {
        let log = Log { label: &format!("{topic}/{kind}"), listener };
        let plugin =
            self.runtime()?.load(module, kind, &stage.config, limits(stage.limits), log)?;
        Ok(Arc::new(WasmPolicy(plugin)))
    }
}

/// The defaults, with what a stage states in their place.
pub fn limits(stated: LimitsSpec) -> Limits {
    let default = Limits::default();
    Limits {
        memory_bytes: stated.memory_bytes.unwrap_or(default.memory_bytes),
        fuel_per_call: stated.fuel_per_call.unwrap_or(default.fuel_per_call),
        fuel_per_record: stated.fuel_per_record.unwrap_or(default.fuel_per_record),
        fuel_per_byte: stated.fuel_per_byte.unwrap_or(default.fuel_per_byte),
    }
}

struct WasmPolicy(Plugin);

impl Policy for WasmPolicy {
    fn fields(&self) -> Fields {
        self.0.fields()
    }

    fn call(&self, call: Call<'_>, records: &[Record<'_>], out: &mut Verdicts) {
        self.0.call(call, records, out);
    }

    fn retain(&self, log: &host::Log<'_>) -> Retention {
        self.0.retain(log)
    }

    fn take_fuel(&self) -> u64 {
        self.0.take_fuel()
    }
}
