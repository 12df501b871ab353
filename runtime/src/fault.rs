//! The ways in which a guest fails. Each reads as the rest of a sentence that begins "the plugin".

use wasmtime::Trap;

use crate::{
    limits::{MAX_TABLE_ELEMENTS, STACK_BYTES},
    text::printable,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("used all of its {0} fuel; look for a loop, or raise its fuel limits")]
    Fuel(u64),
    #[error("needed {wanted} bytes of memory and its limit is {limit}; raise its memory limit")]
    Memory { wanted: u64, limit: u64 },
    #[error("needed a table of {wanted} elements and the limit is {MAX_TABLE_ELEMENTS}")]
    Table { wanted: usize },
    #[error("overflowed its stack of {STACK_BYTES} bytes")]
    Stack,
    #[error("exited with status {0}")]
    Exit(u32),
    #[error("trapped ({0})")]
    Trap(String),
    #[error("panicked: {0}")]
    Panic(String),
    /// Another fault, and what the guest said of it on standard error.
    #[error("{0}: {1}")]
    Explained(Box<Fault>, String),
    #[error("gave a malformed answer: {0}")]
    Malformed(String),
    #[error("could not be replaced with a fresh instance: {0}")]
    Restart(crate::LoadError),
}

impl Fault {
    /// The fault behind an error from a guest that had been given `fuel`.
    pub fn from_engine(error: wasmtime::Error, fuel: u64) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(fault) => return fault,
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Trap::OutOfFuel) => Self::Fuel(fuel),
            Some(Trap::StackOverflow) => Self::Stack,
            _ => {
                let cause = error.root_cause().to_string();
                Self::Trap(
                    printable(cause.trim_start_matches("wasm trap: ").as_bytes(), 256).into(),
                )
            }
        }
    }
}
