//! Compiled modules, kept in memory and on disk. Both are bounded, and losing either costs only time.
//!
//! A file is a SHA-256 and then the machine code. The digest covers the file's key too, so code
//! that is torn, corrupt or under the wrong name is compiled again and never run.

use std::{
    collections::VecDeque,
    fs::{self, DirBuilder, File},
    hash::{Hash, Hasher},
    io::{self, Read, Write},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::{Engine, Module, component::Component};

use crate::{
    LoadError, SetupError,
    check::{self, Form},
    component,
    text::quoted,
};

const MAX_MODULES_IN_MEMORY: usize = 16;
const MAX_DISK_BYTES: u64 = 1 << 30;
const SUFFIX: &str = ".cwasm";

/// The digest of the engine's settings and a module.
type Key = [u8; 32];
/// Filled by the first caller, so that others who want the same module wait and do not compile it.
type Slot = Arc<OnceLock<Result<Compiled, LoadError>>>;

#[derive(Clone)]
pub(crate) enum Compiled {
    Module(Module),
    Component(Component),
}

pub(crate) struct Cache {
    engine: Engine,
    /// The least recently used is first.
    recent: Mutex<VecDeque<(Key, Slot)>>,
    disk: Option<Disk>,
}

fn compile(engine: &Engine, wasm: &[u8], form: Form) -> Result<Compiled, LoadError> {
    let compile = || {
        let compiled = match form {
            Form::Module => Module::from_binary(engine, wasm).map(Compiled::Module),
            Form::Component => {
                component::shape::check(wasm)?;
                Component::from_binary(engine, wasm).map(Compiled::Component)
            }
        };
        compiled.map_err(|error| LoadError::Invalid(quoted(&error.root_cause().to_string())))
    };
    // The compiler panics on some valid input, such as a call between two memories of a component.
    panic::catch_unwind(AssertUnwindSafe(compile))
        .unwrap_or_else(|_| Err(LoadError::Invalid("the compiler failed on it".into())))
}

impl Cache {
    pub fn open(engine: Engine, dir: Option<&Path>) -> Result<Self, SetupError> {
        let disk = dir.map(Disk::open).transpose()?;
        Ok(Self { engine, recent: Mutex::default(), disk })
    }

    pub fn compile(&self, wasm: &[u8]) -> Result<Compiled, LoadError> {
        let form = check::preamble(wasm)?;
        let mut hasher = KeyHasher(Sha256::new_with_prefix(Sha256::digest(wasm)));
        self.engine.precompile_compatibility_hash().hash(&mut hasher);
        let key = hasher.0.finalize().into();
        let compiled =
            self.slot(key).get_or_init(|| self.read_or_compile(&key, wasm, form)).clone();
        // A failure may have been the machine's, such as a lack of memory, so it is not kept.
        compiled.inspect_err(|_| self.recent.lock().retain(|(other, _)| *other != key))
    }

    fn slot(&self, key: Key) -> Slot {
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|(other, _)| *other == key);
        let (_, slot) = known.and_then(|index| recent.remove(index)).unwrap_or_default();
        if recent.len() == MAX_MODULES_IN_MEMORY {
            recent.pop_front();
        }
        recent.push_back((key, slot.clone()));
        slot
    }

    fn read_or_compile(&self, key: &Key, wasm: &[u8], form: Form) -> Result<Compiled, LoadError> {
        if let Some(module) = self.disk.as_ref().and_then(|disk| disk.read(&self.engine, key, form))
        {
            return Ok(module);
        }
        let module = compile(&self.engine, wasm, form)?;
        if let Some(disk) = &self.disk
            && let Err(error) = disk.write(key, &module)
        {
            tracing::warn!(dir = ?disk.dir, %error, "cannot keep a compiled plugin on disk");
        }
        Ok(module)
    }
}

struct Disk {
    dir: PathBuf,
}

impl Disk {
    fn open(dir: &Path) -> Result<Self, SetupError> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        match builder.recursive(true).create(dir) {
            Ok(()) => Ok(Self { dir: dir.into() }),
            Err(cause) => Err(SetupError::CacheDir { path: dir.into(), cause }),
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.dir.join(hex::encode(key) + SUFFIX)
    }

    fn read(&self, engine: &Engine, key: &Key, form: Form) -> Option<Compiled> {
        let path = self.path(key);
        let file = File::open(&path).ok()?;
        let mut bytes = Vec::new();
        (&file).take(MAX_DISK_BYTES).read_to_end(&mut bytes).ok()?;
        let intact = bytes.split_first_chunk().filter(|(sum, code)| **sum == checksum(key, code));
        let Some((_, code)) = intact else {
            tracing::warn!(?path, "a compiled plugin is damaged, so it is compiled again");
            return None;
        };
        // Marks it as used. Failing to only makes its eviction earlier.
        let _ = file.set_modified(SystemTime::now());
        #[expect(unsafe_code, reason = "loading machine code cannot be checked by the compiler")]
        // SAFETY: the checksum shows that these are the bytes which `serialize` gave for
        // this key, and they are our own copy, which no later write to the file can change.
        unsafe {
            match form {
                Form::Module => Module::deserialize(engine, code).map(Compiled::Module).ok(),
                Form::Component => {
                    Component::deserialize(engine, code).map(Compiled::Component).ok()
                }
            }
        }
    }

    /// Nothing is synced: a file that a crash tears fails its checksum.
    fn write(&self, key: &Key, compiled: &Compiled) -> io::Result<()> {
        let code = match compiled {
            Compiled::Module(module) => module.serialize(),
            Compiled::Component(component) => component.serialize(),
        };
        let code = code.map_err(|error| io::Error::other(error.to_string()))?;
        let sum = checksum(key, &code);
        let room = MAX_DISK_BYTES.checked_sub((sum.len() + code.len()) as u64);
        self.shrink_to(room.ok_or(io::ErrorKind::FileTooLarge)?)?;
        // With the same suffix, one that a crash leaves behind is evicted like any other.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.dir)?;
        file.write_all(&sum)?;
        file.write_all(&code)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Removes the least recently used files.
    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.dir)?
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let about = entry.metadata().ok()?;
                let file = (about.modified().ok()?, about.len(), entry.path());
                entry.file_name().to_str()?.ends_with(SUFFIX).then_some(file)
            })
            .collect();
        files.sort();
        let mut total_bytes = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            total_bytes += bytes;
            if total_bytes > max_bytes
                && let Err(error) = fs::remove_file(path)
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(error);
            }
        }
        Ok(())
    }
}

fn checksum(key: &Key, code: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(key).chain_update(code).finalize().into()
}

/// Feeds SHA-256 from [`Hash`], the only form in which the engine gives its settings.
struct KeyHasher(Sha256);

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finalize()[..8].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte))
    }
}
