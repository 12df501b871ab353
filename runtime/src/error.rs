//! Why a runtime could not be made, or a plugin loaded. Text from a module is already escaped.

use std::{io, path::PathBuf};

use weirlog_abi::{Kind, wire::VERSION};

use crate::MAX_MODULE_BYTES;

/// Why [`Runtime::new`](crate::Runtime::new) failed.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// WebAssembly cannot run on this machine.
    #[error("cannot start the WebAssembly engine: {0}")]
    Engine(String),
    /// The cache's folder could not be made.
    #[error("cannot create the plugin cache at {path:?}: {cause}")]
    CacheDir {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// Why a module was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// It has this many bytes, which is over [`MAX_MODULE_BYTES`].
    #[error("the module has {0} bytes and the limit is {MAX_MODULE_BYTES}; build it for release")]
    TooBig(usize),
    /// It lacks WebAssembly's magic number.
    #[error("the file is not WebAssembly; give the .wasm file that the plugin's build wrote")]
    NotWasm,
    /// It is a component of another world.
    #[error("the component is not a Weirlog plugin: {0}; build it with an SDK or see docs/abi.md")]
    World(String),
    /// It is damaged, or uses a feature that is turned off.
    #[error("the module is not valid WebAssembly: {0}; build it again")]
    Invalid(String),
    /// It was built for this other version of the ABI.
    #[error(
        "the module is built for plugin ABI {0} and this broker runs ABI {VERSION}; \
         build it with the SDK of this broker's release"
    )]
    AbiVersion(u32),
    /// It imports this, as `module.name`, which the host does not offer.
    #[error(
        "the module imports `{0}`, which plugins are not given; \
         remove what uses it (docs/abi.md lists the imports)"
    )]
    UnknownImport(String),
    /// It imports a WASI function with the wrong type.
    #[error("the module's imports do not match WASI preview 1: {0}")]
    ImportType(String),
    /// It lacks this export.
    #[error(
        "the module does not export `{0}`, so it is not a Weirlog plugin; \
         build it with an SDK or see docs/abi.md"
    )]
    MissingExport(&'static str),
    /// An export has the wrong type.
    #[error("the module's export `{name}` must be {expected}")]
    ExportType {
        /// The export.
        name: &'static str,
        /// The type that the ABI gives it.
        expected: String,
    },
    /// It is a plugin for another stage.
    #[error("the module is a {found} plugin, but this stage needs a {expected} plugin")]
    WrongKind {
        /// The stage's kind.
        expected: Kind,
        /// The module's.
        found: Kind,
    },
    /// It refused its config, with this message.
    #[error("the plugin refused its config: {0}")]
    Config(String),
    /// It trapped, met a limit or broke the ABI before its first record.
    #[error("the plugin failed to start: it {0}")]
    Start(String),
}
