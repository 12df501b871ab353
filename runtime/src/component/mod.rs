//! A guest that is a component of the world in plugin.wit.
//!
//! Its verdicts are laid out as a module's would be, so that one reader checks both.

mod convert;
pub(crate) mod shape;

use wasmtime::{
    Engine, StoreContextMut, Trap,
    component::{Component, Linker},
};
use weirlog_abi::{Fields, Kind, wire::MAX_REASON_BYTES};

use self::{convert::Answers, wit::exports::weirlog::plugin::policy};
use crate::{
    LoadError, backtrace,
    console::Stream,
    fault::Fault,
    limits::{FUEL_PER_IMPORT, FUEL_PER_IMPORTED_BYTE, START_FUEL},
    reply::Reply,
    request::Question,
    sandbox::{Sandbox, State},
    text::{printable, quoted},
};

mod wit {
    wasmtime::component::bindgen!({ path: "plugin.wit", world: "plugin" });
}

const CONSOLE: &str = "weirlog:plugin/console@1.0.0";

/// Interpreters import WASI, and interfaces for their own build, whether they use them or not. So
/// only a call to one of these is a fault.
const STUBBED: [&str; 2] = ["wasi:", "local:"];

pub(crate) type Linked = wit::PluginPre<State>;

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    let mut console = linker.instance(CONSOLE)?;
    console.func_wrap("log", |mut store: StoreContextMut<'_, State>, (line,): (String,)| {
        let cost = FUEL_PER_IMPORT + FUEL_PER_IMPORTED_BYTE * line.len() as u64;
        store.set_fuel(store.get_fuel()?.checked_sub(cost).ok_or(Trap::OutOfFuel)?)?;
        let console = &mut store.data_mut().world.console;
        console.write(Stream::Output, line.as_bytes());
        console.write(Stream::Output, b"\n");
        Ok(())
    })?;
    console.func_wrap("panic", panic)?;
    Ok(linker)
}

fn panic(
    mut store: StoreContextMut<'_, State>,
    (message, frames): (String, Vec<String>),
) -> wasmtime::Result<()> {
    for frame in frames.iter().take(backtrace::MAX_FRAMES) {
        store.data_mut().world.console.add_frame(frame.as_bytes());
    }
    Err(Fault::Panic(printable(message.as_bytes(), MAX_REASON_BYTES).into()).into())
}

pub(crate) fn imports(component: &Component) -> Vec<String> {
    let imports = component.component_type();
    imports.imports(component.engine()).map(|(name, _)| quoted(name)).collect()
}

pub(crate) fn link(linker: &Linker<State>, component: &Component) -> Result<Linked, LoadError> {
    let is_unknown =
        |name: &String| name != CONSOLE && !STUBBED.iter().any(|it| name.starts_with(it));
    if let Some(name) = imports(component).into_iter().find(is_unknown) {
        return Err(LoadError::UnknownImport(name));
    }
    let mut linker = linker.clone();
    (linker.define_unknown_imports_as_traps(component))
        .and_then(|()| Linked::new(linker.instantiate_pre(component)?))
        .map_err(|error| LoadError::World(quoted(&format!("{error:#}"))))
}

pub(crate) struct Guest {
    exports: wit::Plugin,
    answers: Answers,
}

impl Guest {
    pub fn begin(sandbox: &mut Sandbox, code: &Linked) -> Result<(Self, Kind), Fault> {
        let exports = sandbox.run(START_FUEL, |store| code.instantiate(store))?;
        let guest = Self { exports, answers: Answers::default() };
        let stage = sandbox.run(START_FUEL, |store| guest.policy().call_kind(store))?;
        Ok((guest, convert::kind(stage)))
    }

    fn policy(&self) -> &policy::Guest {
        self.exports.weirlog_plugin_policy()
    }

    pub fn configure(&self, sandbox: &mut Sandbox, json: &str) -> Result<Fields, LoadError> {
        (sandbox.run(START_FUEL, |store| self.policy().call_configure(store, json))?)
            .map(convert::fields)
            .map_err(|text| LoadError::Config(printable(text.as_bytes(), MAX_REASON_BYTES).into()))
    }

    pub fn call(
        &mut self,
        sandbox: &mut Sandbox,
        question: Question<'_>,
        fuel: u64,
    ) -> Result<Reply<'_>, Fault> {
        let policy = self.policy();
        let (verdicts, wanted) = match question {
            Question::Records { call, records, fields } => {
                let operation = convert::operation(call, records.len());
                let records: Vec<_> =
                    records.iter().map(|it| convert::record(it, fields)).collect();
                let answer = |store: &mut _| policy.call_answer(store, &operation, &records);
                (sandbox.run(fuel, answer), records.len())
            }
            Question::Log(log) => {
                let log = convert::log(log);
                (sandbox.run(fuel, |store| Ok(vec![policy.call_retain(store, &log)?])), 1)
            }
        };
        let verdicts = verdicts?;
        if verdicts.len() != wanted {
            return Err(Fault::Malformed(format!(
                "{} verdicts for {wanted} records",
                verdicts.len()
            )));
        }
        Ok(self.answers.lay_out(&verdicts))
    }
}
