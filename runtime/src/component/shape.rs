//! Refuses a component that would cost more than its size suggests.
//!
//! The compiler expands every instantiation, and each instance has globals and functions that no
//! limit counts. So a module or an inner component has one name, and is instantiated at most once.

use std::collections::HashSet;

use wasmtime::wasmparser::{
    BinaryReaderError, ComponentAlias, ComponentExternalKind as Sort, ComponentInstance,
    ComponentOuterAliasKind as Outer, Instance, Parser, Payload,
};

use crate::{LoadError, text::quoted};

pub(crate) fn check(component: &[u8]) -> Result<(), LoadError> {
    match flaw(component) {
        Ok(None) => Ok(()),
        Ok(Some(flaw)) => Err(LoadError::World(flaw.into())),
        Err(error) => Err(LoadError::Invalid(quoted(error.message()))),
    }
}

fn flaw(component: &[u8]) -> Result<Option<&'static str>, BinaryReaderError> {
    // What each of the open components has instantiated.
    let mut scopes: Vec<HashSet<(bool, u32)>> = Vec::new();
    let is_code = |sort| matches!(sort, Sort::Module | Sort::Component);
    for payload in Parser::new(0).parse_all(component) {
        let (mut renames, mut repeats) = (false, false);
        let mut instantiate = |is_module, index| {
            repeats |= scopes.last_mut().is_some_and(|seen| !seen.insert((is_module, index)));
        };
        match payload? {
            Payload::Version { .. } => scopes.push(HashSet::new()),
            Payload::End(_) => drop(scopes.pop()),
            Payload::InstanceSection(instances) => {
                for instance in instances {
                    if let Instance::Instantiate { module_index, .. } = instance? {
                        instantiate(true, module_index);
                    }
                }
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    if let ComponentInstance::Instantiate { component_index, args } = instance? {
                        instantiate(false, component_index);
                        renames |= args.iter().any(|argument| is_code(argument.kind));
                    }
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    renames |= match alias? {
                        ComponentAlias::InstanceExport { kind, .. } => is_code(kind),
                        ComponentAlias::Outer { kind, .. } => {
                            matches!(kind, Outer::CoreModule | Outer::Component)
                        }
                        ComponentAlias::CoreInstanceExport { .. } => false,
                    };
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    renames |= is_code(export?.kind);
                }
            }
            _ => {}
        }
        if renames {
            return Ok(Some("it gives a module or a component a second name"));
        } else if repeats {
            return Ok(Some("it instantiates a module or a component twice"));
        }
    }
    Ok(None)
}
