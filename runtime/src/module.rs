//! A guest that is a core module, and speaks the ABI of docs/abi.md.

use wasmtime::{InstancePre, Memory, TypedFunc, WasmParams, WasmResults};
use weirlog_abi::{
    Fields, Kind,
    wire::{Span, Wire},
};

use crate::{
    Limits, LoadError, check,
    fault::Fault,
    limits::START_FUEL,
    reply::Reply,
    request::{Region, Request},
    sandbox::{Sandbox, State},
};

const ALIGNMENT: usize = 8;
/// Enough for a guest to zero the buffer that it is asked for, a byte at a time.
const BUFFER_FUEL_PER_BYTE: u64 = 16;

pub(crate) struct Guest {
    memory: Memory,
    grant_buffer: TypedFunc<u32, u32>,
    configure: TypedFunc<(u32, u32, u32), i32>,
    call: TypedFunc<u32, ()>,
    /// The aligned part of what the guest last granted. Memory never shrinks, so it stays valid.
    buffer: Span,
    limits: Limits,
}

impl Guest {
    pub fn begin(
        sandbox: &mut Sandbox,
        code: &InstancePre<State>,
        limits: Limits,
    ) -> Result<(Self, Kind), LoadError> {
        let exports = sandbox.run(START_FUEL, |store| {
            let exports = code.instantiate(&mut *store)?;
            if let Some(initialize) = exports.get_func(&mut *store, check::INITIALIZE) {
                initialize.call(store, &[], &mut [])?;
            }
            Ok(exports)
        })?;
        let kind = function::<(), u32>(sandbox, exports, check::KIND)?;
        let code = sandbox.run(START_FUEL, |store| kind.call(store, ()))?;
        let unknown = || Fault::Malformed(format!("kind {code}, which is unknown"));
        let memory = exports.get_memory(&mut sandbox.store, check::MEMORY);
        let guest = Self {
            memory: memory.ok_or(LoadError::MissingExport(check::MEMORY))?,
            grant_buffer: function(sandbox, exports, check::BUFFER)?,
            configure: function(sandbox, exports, check::CONFIGURE)?,
            call: function(sandbox, exports, check::CALL)?,
            buffer: Span::default(),
            limits,
        };
        Ok((guest, Kind::from_code(code).ok_or_else(unknown)?))
    }

    pub fn configure(&mut self, sandbox: &mut Sandbox, json: &str) -> Result<Fields, LoadError> {
        let mut region = self.region(sandbox, Span::SIZE + json.len(), START_FUEL)?;
        let refusal = region.address;
        region.push(Span::default());
        let json = region.copy(json.as_bytes());
        let arguments = (json.address, json.length, refusal);
        let answer = sandbox.run(START_FUEL, |store| self.configure.call(store, arguments))?;
        let Ok(bits) = u32::try_from(answer) else {
            let memory = self.memory.data(&sandbox.store);
            let message = Span::read(&memory[refusal as usize..]);
            return Err(LoadError::Config(Reply { memory, rows: &[] }.reason(message)?.into()));
        };
        let unknown = || Fault::Malformed(format!("fields {bits:#b}, of which some are unknown"));
        Ok(Fields::from_bits(bits).ok_or_else(unknown)?)
    }

    pub fn call<'s>(
        &mut self,
        sandbox: &'s mut Sandbox,
        request: &impl Request,
        fuel: u64,
    ) -> Result<Reply<'s>, Fault> {
        let region = self.region(sandbox, request.size_bytes(), fuel)?;
        let address = region.address;
        let verdicts = request.write(region);
        sandbox.run(fuel, |store| self.call.call(store, address))?;
        let memory = self.memory.data(&sandbox.store);
        let rows =
            &memory[verdicts.address as usize..][..(verdicts.count * verdicts.stride) as usize];
        Ok(Reply { memory, rows })
    }

    /// `size` bytes of the guest's buffer, which is replaced only when it is too small.
    #[inline]
    fn region<'s>(
        &mut self,
        sandbox: &'s mut Sandbox,
        size: usize,
        fuel: u64,
    ) -> Result<Region<'s>, Fault> {
        if size > self.buffer.length as usize {
            self.replace_buffer(sandbox, size, fuel)?;
        }
        let address = self.buffer.address;
        let bytes = &mut self.memory.data_mut(&mut sandbox.store)[address as usize..][..size];
        Ok(Region { bytes, address })
    }

    #[cold]
    fn replace_buffer(
        &mut self,
        sandbox: &mut Sandbox,
        size: usize,
        fuel: u64,
    ) -> Result<(), Fault> {
        // Doubling keeps replacements rare, for guests that never free the old buffer.
        let doubled = (self.buffer.length as usize).min(self.limits.slice_bytes()) * 2;
        let size = size.max(doubled);
        let (wanted, limit) =
            ((size + ALIGNMENT) as u64, self.limits.memory_bytes.min(i32::MAX as u64));
        if wanted > limit {
            return Err(Fault::Memory { wanted, limit });
        }
        let fuel = fuel.saturating_add(wanted * BUFFER_FUEL_PER_BYTE);
        let granted = sandbox.run(fuel, |store| self.grant_buffer.call(store, wanted as u32))?;
        if granted == 0
            || u64::from(granted) + wanted > self.memory.data_size(&sandbox.store) as u64
        {
            let what =
                format!("a buffer of {wanted} bytes at address {granted}, outside its memory");
            return Err(Fault::Malformed(what));
        }
        self.buffer =
            Span { address: granted.next_multiple_of(ALIGNMENT as u32), length: size as u32 };
        Ok(())
    }
}

fn function<P: WasmParams, R: WasmResults>(
    sandbox: &mut Sandbox,
    exports: wasmtime::Instance,
    name: &'static str,
) -> Result<TypedFunc<P, R>, LoadError> {
    exports.get_typed_func(&mut sandbox.store, name).map_err(|_| LoadError::MissingExport(name))
}
