//! One running copy of a plugin, in either form. After any fault it must be dropped, never called
//! again.

use std::{mem, sync::Arc};

use wasmtime::InstancePre;
use weirlog_abi::{Fields, Kind};

use crate::{
    Limits, LoadError, Usage, component,
    console::Logger,
    fault::Fault,
    module,
    reply::Reply,
    request::Request,
    sandbox::{Sandbox, State},
};

/// A failure to start is told on one line.
const MAX_START_FRAMES: usize = 4;

/// Compiled code whose imports and exports have been checked.
pub(crate) enum Linked {
    Module(InstancePre<State>),
    Component(component::Linked),
}

/// All that it takes to make an instance. Instances from one recipe start out identical.
pub(crate) struct Recipe {
    pub code: Linked,
    pub kind: Kind,
    pub config_json: Box<str>,
    pub limits: Limits,
    pub logger: Arc<Logger>,
}

enum Guest {
    Module(module::Guest),
    Component(component::Guest),
}

pub(crate) struct Instance {
    sandbox: Sandbox,
    guest: Guest,
    limits: Limits,
    is_fresh: bool,
}

impl From<Fault> for LoadError {
    fn from(fault: Fault) -> Self {
        Self::Start(fault.to_string())
    }
}

impl Instance {
    /// Instantiates a guest, and asks it for its kind. It has yet to be configured.
    pub fn begin(
        code: &Linked,
        limits: Limits,
        logger: Arc<Logger>,
    ) -> Result<(Self, Kind), LoadError> {
        let mut sandbox;
        let (guest, kind) = match code {
            Linked::Module(code) => {
                sandbox = Sandbox::new(code.module().engine(), limits, logger);
                let (guest, kind) = module::Guest::begin(&mut sandbox, code, limits)?;
                (Guest::Module(guest), kind)
            }
            Linked::Component(code) => {
                sandbox = Sandbox::new(code.engine(), limits, logger);
                let (guest, kind) = component::Guest::begin(&mut sandbox, code)?;
                (Guest::Component(guest), kind)
            }
        };
        Ok((Self { sandbox, guest, limits, is_fresh: true }, kind))
    }

    /// Instantiates and configures a guest, and learns which fields it reads.
    pub fn start(recipe: &Recipe) -> Result<(Self, Fields), LoadError> {
        let (mut it, kind) = Self::begin(&recipe.code, recipe.limits, recipe.logger.clone())?;
        if kind != recipe.kind {
            return Err(LoadError::WrongKind { expected: recipe.kind, found: kind });
        }
        let fields = match &mut it.guest {
            Guest::Module(guest) => guest.configure(&mut it.sandbox, &recipe.config_json),
            Guest::Component(guest) => guest.configure(&mut it.sandbox, &recipe.config_json),
        };
        match (fields, it.backtrace()) {
            (Err(LoadError::Start(cause)), frames) if !frames.is_empty() => {
                let frames = frames[..frames.len().min(MAX_START_FRAMES)].join(", called by ");
                Err(LoadError::Start(format!("{cause}, in {frames}")))
            }
            (fields, _) => Ok((it, fields?)),
        }
    }

    /// Whether it has had no call, so that a fault in its first cannot come from an earlier one.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub fn memory_bytes(&self) -> u64 {
        self.sandbox.memory_bytes()
    }

    /// Where it was when it failed.
    pub fn backtrace(&mut self) -> Vec<String> {
        mem::take(&mut self.sandbox.backtrace)
    }

    /// Makes one call, and adds it to `usage`.
    pub fn call<T>(
        &mut self,
        request: &impl Request,
        usage: &mut Usage,
        read: impl FnOnce(Reply<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.is_fresh = false;
        let (records, bytes) = request.load();
        let (sandbox, fuel) = (&mut self.sandbox, self.limits.fuel(records, bytes));
        let reply = match &mut self.guest {
            Guest::Module(guest) => guest.call(sandbox, request, fuel),
            Guest::Component(guest) => guest.call(sandbox, request.question(), fuel),
        };
        let answer = reply.and_then(read);
        usage.add_call(fuel.saturating_sub(sandbox.fuel_left()), fuel, sandbox.memory_bytes());
        answer
    }
}
