//! Reads a pipeline file into specs. A file is taken whole or not at all, and a refusal lists every
//! problem in it, each with its line.

mod config;
mod document;
mod entry;
mod rollback;
mod stage;
#[cfg(test)]
mod tests;
mod topic;
mod units;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use config::{holds_topics, parse_config, read_config};
pub use document::{FileError, Problem, read_toml};
pub use entry::{Entry, nearest};
pub use stage::{BUILTIN_PREFIX, MAX_MODULE_BYTES};
pub use units::{UnitError, setting_value, time_ms, time_text};
use weirlog_abi::Kind;
use weirlog_records::ModuleHash;
pub use write::{write, write_stages};

use crate::TopicSpec;

/// What the reader needs to know of the broker.
pub trait Catalog {
    /// Says why a topic may not have this name.
    fn check_topic_name(&self, name: &str) -> Result<(), String>;

    /// Whether topics have a setting of this name.
    fn has_setting(&self, name: &str) -> bool;

    /// Says why a topic may not have this setting. The value has no units.
    fn check_setting(&self, name: &str, value: &str) -> Result<(), String>;

    /// The bundled plugins.
    fn builtins(&self) -> Vec<Builtin>;

    /// The hash under which the cluster stores a module.
    fn hash(&self, module: &[u8]) -> ModuleHash;
}

/// A bundled plugin.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// What follows `builtin:`.
    pub name: &'static str,
    /// The stage that it is for.
    pub kind: Kind,
    /// Its module.
    pub module: &'static [u8],
}

/// A pipeline file, checked as far as is possible without running its plugins.
#[derive(Clone, Debug, Default)]
pub struct PipelineFile {
    /// Its topics, in the file's order.
    pub topics: Vec<TopicSpec>,
    /// The modules that they name.
    pub modules: BTreeMap<ModuleHash, Vec<u8>>,
    /// How a [`LoadError`](crate::LoadError) names each stage, and where its `plugin` key stands.
    stages: Vec<(String, Problem)>,
}

impl PipelineFile {
    /// Finds the line to blame, if `refusal` holds the text of a [`LoadError`](crate::LoadError).
    pub fn blame(&self, refusal: &str) -> Option<Problem> {
        self.stages.iter().find_map(|(name, place)| {
            let (_, message) = refusal.split_once(name)?;
            Some(Problem { message: message.to_owned(), ..place.clone() })
        })
    }
}

/// The outcome of [`read`].
#[derive(Debug)]
pub struct Reading {
    /// The pipelines, or what is wrong with them.
    pub result: Result<PipelineFile, FileError>,
    /// Every file that was read or looked for. Only a change to one of them changes the result.
    pub files: Vec<PathBuf>,
}

/// Reads the pipeline file at `path`, and the files that it names.
pub fn read(path: &Path, catalog: &dyn Catalog) -> Reading {
    let mut reader = Reader::new(path, catalog);
    let checked = read_toml(path, |root| reader.root(root));
    Reading { result: checked.map(|()| reader.found), files: reader.files }
}

/// Goes on past a problem, so that one reading finds them all.
struct Reader<'a> {
    catalog: &'a dyn Catalog,
    folder: &'a Path,
    files: Vec<PathBuf>,
    found: PipelineFile,
}

impl<'a> Reader<'a> {
    fn new(path: &'a Path, catalog: &'a dyn Catalog) -> Reader<'a> {
        let folder = path.parent().unwrap_or(Path::new(""));
        Reader { catalog, folder, files: vec![path.to_owned()], found: PipelineFile::default() }
    }
}
