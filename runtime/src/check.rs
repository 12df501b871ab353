//! The checks that a module must pass before any of its code runs.

use wasmtime::{ExternType, InstancePre, Linker, Module, UnknownImportError, ValType};
use weirlog_abi::wire::VERSION;

use crate::{LoadError, sandbox::State, text::quoted};

/// The largest module that is compiled.
pub const MAX_MODULE_BYTES: usize = 32 << 20;

pub(crate) const MEMORY: &str = "memory";
pub(crate) const INITIALIZE: &str = "_initialize";
pub(crate) const KIND: &str = "weirlog_v1_kind";
pub(crate) const BUFFER: &str = "weirlog_v1_buffer";
pub(crate) const CONFIGURE: &str = "weirlog_v1_configure";
pub(crate) const CALL: &str = "weirlog_v1_call";

/// Each function, with how many `i32` it takes and returns.
const FUNCTIONS: [(&str, usize, usize); 5] =
    [(KIND, 0, 1), (BUFFER, 1, 1), (CONFIGURE, 3, 1), (CALL, 1, 0), (INITIALIZE, 0, 0)];

/// The two forms of a WebAssembly file.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Module,
    Component,
}

/// What can be told without compiling.
pub(crate) fn preamble(module: &[u8]) -> Result<Form, LoadError> {
    match module {
        _ if module.len() > MAX_MODULE_BYTES => Err(LoadError::TooBig(module.len())),
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(Form::Component),
        [0, b'a', b's', b'm', ..] => Ok(Form::Module),
        _ => Err(LoadError::NotWasm),
    }
}

/// Checks the version, imports and exports, in the order that gives the most telling error.
pub(crate) fn link(
    linker: &Linker<State>,
    module: &Module,
) -> Result<InstancePre<State>, LoadError> {
    let versions = || module.exports().filter_map(|export| version_of(export.name()));
    if let Some(newest) = versions().max()
        && !versions().any(|version| version == VERSION)
    {
        return Err(LoadError::AbiVersion(newest));
    }
    let linked = linker.instantiate_pre(module).map_err(|error| {
        match error.downcast_ref::<UnknownImportError>() {
            Some(it) => LoadError::UnknownImport(quoted(&format!("{}.{}", it.module(), it.name()))),
            None => LoadError::ImportType(quoted(&format!("{error:#}"))),
        }
    })?;
    for (name, params, results) in FUNCTIONS {
        match module.get_export(name) {
            Some(ExternType::Func(it))
                if are_i32(it.params(), params) && are_i32(it.results(), results) => {}
            None if name == INITIALIZE => {}
            None => return Err(LoadError::MissingExport(name)),
            Some(_) => {
                let [params, results] =
                    [params, results].map(|count| vec!["i32"; count].join(", "));
                let expected = format!("a function ({params}) -> ({results})");
                return Err(LoadError::ExportType { name, expected });
            }
        }
    }
    match module.get_export(MEMORY) {
        Some(ExternType::Memory(_)) => Ok(linked),
        Some(_) => Err(LoadError::ExportType { name: MEMORY, expected: "a memory".into() }),
        None => Err(LoadError::MissingExport(MEMORY)),
    }
}

fn version_of(export: &str) -> Option<u32> {
    export.strip_prefix("weirlog_v")?.split_once('_')?.0.parse().ok()
}

fn are_i32(mut types: impl ExactSizeIterator<Item = ValType>, count: usize) -> bool {
    types.len() == count && types.all(|it| it.is_i32())
}
