//! Refuses a component that would cost more than its size suggests.
//!
//! The compiler expands every instantiation, and each instance has globals and functions that no
//! limit counts. So nothing that holds code may be instantiated twice.

use std::collections::HashSet;

use wasmtime::wasmparser::{
    BinaryReaderError, ComponentAlias, ComponentExternalKind, ComponentInstance,
    ComponentOuterAliasKind, Encoding, Instance, Parser, Payload,
};

use crate::{LoadError, text::printable};

/// Toolchains make one for each exported interface, to rename its parts.
const MAX_INNER_INSTANCES: usize = 16;

pub(crate) fn check(component: &[u8]) -> Result<(), LoadError> {
    match flaw(component) {
        Ok(None) => Ok(()),
        Ok(Some(flaw)) => Err(LoadError::World(flaw.into())),
        Err(error) => Err(LoadError::Invalid(printable(error.message().as_bytes(), 512).into())),
    }
}

fn flaw(component: &[u8]) -> Result<Option<&'static str>, BinaryReaderError> {
    let (mut open, mut instantiated, mut inner_instances) = (Vec::new(), HashSet::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        let is_inner = open.len() > 1 && open.last() == Some(&Encoding::Component);
        let mut renames_a_module = false;
        match payload? {
            Payload::Version { encoding, .. } => open.push(encoding),
            Payload::End(_) => drop(open.pop()),
            Payload::ModuleSection { .. }
            | Payload::InstanceSection(_)
            | Payload::ComponentSection { .. }
            | Payload::ComponentInstanceSection(_)
                if is_inner =>
            {
                return Ok(Some("it is composed of other components"));
            }
            Payload::InstanceSection(instances) => {
                for instance in instances {
                    if let Instance::Instantiate { module_index, .. } = instance?
                        && !instantiated.insert(module_index)
                    {
                        return Ok(Some("it instantiates a module twice"));
                    }
                }
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    let is_made = matches!(instance?, ComponentInstance::Instantiate { .. });
                    inner_instances += usize::from(is_made);
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    renames_a_module |= matches!(
                        alias?,
                        ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. }
                            | ComponentAlias::Outer {
                                kind: ComponentOuterAliasKind::CoreModule,
                                ..
                            }
                    );
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    renames_a_module |= export?.kind == ComponentExternalKind::Module;
                }
            }
            _ => {}
        }
        if renames_a_module {
            return Ok(Some("it exports or aliases a module"));
        }
    }
    Ok((inner_instances > MAX_INNER_INSTANCES).then_some("it instantiates too many components"))
}
