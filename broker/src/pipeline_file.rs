//! Gives the pipeline-file reader the cluster's rules and the bundled plugins.

use std::path::Path;

use bytes::Bytes;
use weirlog_cluster::settings::{SettingError, check_topic_setting};
use weirlog_pipeline::file::{self, Builtin, Catalog, FileError, PipelineFile, Reading};
use weirlog_records::ModuleHash;
use weirlog_server::admin;

use crate::exit::usage;

/// What the file is called in a project's folder.
pub const PIPELINE_FILE: &str = "pipeline.toml";

struct Weirlog;

impl Catalog for Weirlog {
    fn check_topic_name(&self, name: &str) -> Result<(), String> {
        weirlog_cluster::check_topic_name(name).map_err(|refusal| refusal.to_string())
    }

    fn has_setting(&self, name: &str) -> bool {
        !matches!(check_topic_setting(name, ""), Err(SettingError::Unknown { .. }))
    }

    fn check_setting(&self, name: &str, value: &str) -> Result<(), String> {
        check_topic_setting(name, value).map_err(|error| error.to_string())
    }

    fn builtins(&self) -> Vec<Builtin> {
        let all = weirlog_plugins::ALL.iter();
        all.map(|plugin| Builtin { name: plugin.name, kind: plugin.kind, module: plugin.module })
            .collect()
    }

    fn hash(&self, module: &[u8]) -> ModuleHash {
        admin::module_hash(module)
    }
}

/// Reads and checks a pipeline file.
pub fn read(path: &Path) -> Reading {
    file::read(path, &Weirlog)
}

/// Reads a file that holds one stage's config, as JSON.
pub fn read_config(path: &Path) -> Result<String, FileError> {
    file::read_config(path, &Weirlog)
}

/// The same for a config that is given as text. Errors call it `name`.
pub fn parse_config(name: &str, text: &str) -> Result<String, FileError> {
    file::parse_config(name, text, &Weirlog)
}

/// The file's modules, as the broker takes them.
pub fn modules(file: &PipelineFile) -> Vec<Bytes> {
    file.modules.values().cloned().map(Bytes::from).collect()
}

/// The broker's refusal of a file, with the line to blame if a plugin is the cause.
pub fn refused(file: &PipelineFile, refusal: &str) -> anyhow::Error {
    file.blame(refusal).map_or_else(|| usage(refusal), usage)
}
