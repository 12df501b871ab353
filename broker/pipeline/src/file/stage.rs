//! Reads a stage's table, and the files that it names.

use std::io;
use std::path::Path;

use serde_json::Value;
use weirlog_abi::Kind;

use super::document::{read_bytes, read_text};
use super::entry::advice;
use super::units::{per_million, size_bytes, time_ms};
use super::{Entry, Reader, nearest};
use crate::policy::stage_name;
use crate::{Cap, CleanerSpec, DedupSpec, LimitsSpec, OnError, Scope, StageSpec};

/// What a bundled plugin's name starts with.
pub const BUILTIN_PREFIX: &str = "builtin:";
const DEFAULT_WINDOW_MS: u64 = 24 * 60 * 60 * 1000;
/// The size of the largest module that a pipeline may name.
pub const MAX_MODULE_BYTES: usize = 32 << 20;

pub(super) const ON_ERROR: &[(&str, OnError)] =
    &[("dead-letter", OnError::DeadLetter), ("pass", OnError::Pass), ("retry", OnError::Retry)];
pub(super) const SCOPES: &[(&str, Scope)] =
    &[("topic", Scope::Topic), ("partition", Scope::Partition)];

impl Reader<'_> {
    pub(super) fn dedup(&mut self, topic: &str, table: &Entry<'_>) -> Option<DedupSpec> {
        let window_ms = table.get("window").map_or(Some(DEFAULT_WINDOW_MS), |window| {
            let ms = window.check(time_ms(&window.scalar()?))?;
            window.check(if ms > 0 { Ok(ms) } else { Err("a window of zero would catch nothing") })
        });
        let scope = table.get("scope").and_then(|scope| scope.choice(SCOPES)).unwrap_or_default();
        let stage = self.stage(topic, Kind::Dedup, table, &["window", "scope"])?;
        Some(DedupSpec { stage, window_ms: window_ms?, scope })
    }

    pub(super) fn cleaner(
        &mut self,
        topic: &str,
        kind: Kind,
        table: &Entry<'_>,
    ) -> Option<CleanerSpec> {
        if let Some(on_error) = table.get("on_error") {
            on_error.refuse("a fault in this stage always keeps the data; remove the key");
        }
        let max_delete = table.get("max_delete").and_then(|cap| {
            let given = cap.json()?;
            let read = match given.as_u64() {
                Some(records) => Some(Cap::Records(records)),
                None => {
                    given.is_string().then(|| per_million(&given)).flatten().map(Cap::PerMillion)
                }
            };
            cap.check(
                read.ok_or("expected a number of records, or a share below 100% as in \"25%\""),
            )
        });
        Some(CleanerSpec { stage: self.stage(topic, kind, table, &["max_delete"])?, max_delete })
    }

    /// Reads the keys that every stage has. The caller reads `own_keys`.
    pub(super) fn stage(
        &mut self,
        topic: &str,
        kind: Kind,
        table: &Entry<'_>,
        own_keys: &[&str],
    ) -> Option<StageSpec> {
        table.allow(&[&["plugin", "config", "on_error", "limits"], own_keys].concat());
        let config = self.config(table.get("config"));
        let on_error = table.get("on_error").and_then(|e| e.choice(ON_ERROR)).unwrap_or_default();
        let limits = table.get("limits").map(|table| limits(&table)).unwrap_or_default();
        let Some(plugin) = table.get("plugin") else {
            if table.is_table() {
                table.refuse("`plugin` is missing; give \"builtin:NAME\" or a .wasm file");
            }
            return None;
        };

        let name = plugin.text()?;
        let bytes = plugin.check(self.module(kind, name))?;
        let module = self.catalog.hash(&bytes);
        self.found.modules.insert(module, bytes);
        let label = format!("topics.{topic}.{}: ", stage_name(kind));
        self.found.stages.push((label, plugin.problem(String::new())));
        Some(StageSpec { plugin: name.to_owned(), module, config, on_error, limits })
    }

    fn module(&mut self, kind: Kind, plugin: &str) -> Result<Vec<u8>, String> {
        let builtins = self.catalog.builtins();
        let all = || builtins.iter().map(|builtin| builtin.name);
        let Some(name) = plugin.strip_prefix(BUILTIN_PREFIX) else {
            let bare = plugin.rsplit(':').next().unwrap_or(plugin);
            let meant = nearest(bare, all()).filter(|_| !plugin.ends_with(".wasm"));
            let module = self.beside(plugin, |path| read_bytes(path, MAX_MODULE_BYTES as u64));
            return module.map_err(|cause| match meant {
                Some(name) => format!("{cause}; did you mean \"{BUILTIN_PREFIX}{name}\"?"),
                None => cause,
            });
        };
        let fitting: Vec<_> = builtins.iter().filter(|b| b.kind == kind).map(|b| b.name).collect();
        match builtins.iter().find(|builtin| builtin.name == name) {
            Some(builtin) if builtin.kind == kind => Ok(builtin.module.to_vec()),
            Some(other) => Err(format!(
                "{plugin:?} is a {} plugin, and this stage takes a {kind} plugin: {}",
                other.kind,
                fitting.join(", ")
            )),
            None => Err(format!("no plugin {name:?} is built in; {}", advice(name, &fitting))),
        }
    }

    /// The config as JSON, with each `x_file` replaced by `x` and that file's text.
    pub(super) fn config(&mut self, table: Option<Entry<'_>>) -> String {
        let mut config = serde_json::Map::new();
        for entry in table.iter().flat_map(Entry::table) {
            let (name, value) = match entry.name().strip_suffix("_file") {
                Some(name) => {
                    let text = entry.text().and_then(|p| entry.check(self.beside(p, read_text)));
                    (name, text.map(Value::String))
                }
                None => (entry.name(), entry.json()),
            };
            if config.insert(name.to_owned(), value.unwrap_or_default()).is_some() {
                entry.refuse(format!("{name:?} is given both in place and as a file; remove one"));
            }
        }
        let mut config = Value::Object(config);
        config.sort_all_objects();
        config.to_string()
    }

    /// Reads a file whose path is relative to the pipeline file.
    fn beside<T>(&mut self, path: &str, read: fn(&Path) -> io::Result<T>) -> Result<T, String> {
        let path = self.folder.join(path);
        let content = read(&path).map_err(|cause| format!("cannot read {path:?}: {cause}"));
        if !self.files.contains(&path) {
            self.files.push(path);
        }
        content
    }
}

fn limits(table: &Entry<'_>) -> LimitsSpec {
    table.allow(&["memory", "fuel_per_call", "fuel_per_record", "fuel_per_byte"]);
    let fuel = |name| table.get(name)?.integer(0..=i64::MAX.cast_unsigned());
    LimitsSpec {
        memory_bytes: table.get("memory").and_then(|size| size.check(size_bytes(&size.scalar()?))),
        fuel_per_call: fuel("fuel_per_call"),
        fuel_per_record: fuel("fuel_per_record"),
        fuel_per_byte: fuel("fuel_per_byte"),
    }
}
