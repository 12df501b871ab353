//! `weirlog plugin build`: runs the project's own toolchain, and leaves the module in its folder.

mod strip;
mod toolchains;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Context;
use bytesize::ByteSize;
use clap::ValueEnum;
use serde_json::json;

use super::language::{Language, MODULE_FILE};
use crate::exit::usage;
use crate::pipeline_file;
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Args { dir }: Args, json: bool) -> anyhow::Result<()> {
    let language = Language::of(&dir).ok_or_else(|| {
        let markers: Vec<_> = Language::value_variants().iter().map(|it| it.marker()).collect();
        usage(format!(
            "{dir:?} is not a plugin's folder: it has none of {}; make one with `weirlog plugin new`",
            markers.join(", ")
        ))
    })?;
    let started = Instant::now();
    let size_bytes = build(&dir, language)?;
    let (module, seconds) =
        (dir.join(MODULE_FILE).display().to_string(), started.elapsed().as_secs_f64());
    if json {
        let language = language.to_string();
        return say_json(
            &json!({ "module": module, "language": language, "size_bytes": size_bytes, "seconds": seconds }),
        );
    }
    say(format!("Built {module} ({}) in {seconds:.1} s.", ByteSize(size_bytes)))
}

/// Builds the project in `dir`, if it is one, and `pipeline` needs its module, and there is none.
pub fn if_missing(dir: &Path, pipeline: &Path) -> anyhow::Result<()> {
    let module = dir.join(MODULE_FILE);
    if let Some(language) = Language::of(dir)
        && !module.exists()
        && pipeline_file::read(pipeline).files.contains(&module)
    {
        note(format!("There is no {} yet, so it is built first.", module.display()));
        build(dir, language)?;
    }
    Ok(())
}

/// Gives the module's size. It appears whole, for a `weirlog dev` that may be watching.
fn build(dir: &Path, language: Language) -> anyhow::Result<u64> {
    let dir = &dir.canonicalize().with_context(|| format!("cannot read {dir:?}"))?;
    let scratch = tempfile::Builder::new().prefix(".build-").tempdir_in(dir);
    let scratch = scratch.with_context(|| format!("cannot write in {dir:?}"))?;
    let (draft, target) = (scratch.path().join(MODULE_FILE), dir.join(MODULE_FILE));
    toolchains::compile(language, dir, &draft)?;
    let module = fs::read(&draft).context("the toolchain succeeded, but wrote no module")?;
    let stripped = match language {
        Language::JavaScript => strip::without_stubs(&module),
        _ => strip::without_dwarf(&module),
    };
    let module = stripped.unwrap_or(module);
    (fs::write(&draft, &module).and_then(|()| fs::rename(&draft, &target)))
        .with_context(|| format!("cannot write {target:?}"))?;
    Ok(module.len() as u64)
}
