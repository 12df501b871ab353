//! Each language's build command, and what to install when it is missing.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::commands::plugin::language::Language;

const RUST_TARGET: &str = "wasm32-unknown-unknown";
const CLANG_FLAGS: &str = "--target=wasm32 -O2 -flto -mbulk-memory -ffreestanding -nostdlib -Wall \
                           -Wl,--no-entry,--stack-first,-z,stack-size=262144";
const ZIG_FLAGS: &str =
    "build-exe plugin.zig -target wasm32-freestanding -O ReleaseSafe -fno-entry -rdynamic";
const PYTHON_FLAGS: &str =
    "--quiet --wit-path weirlog/plugin.wit componentize --stub-wasi weirlog.component --output";

fn installation(language: Language) -> &'static str {
    match language {
        Language::Rust => {
            "install Rust from https://rustup.rs, and run `rustup target add wasm32-unknown-unknown`"
        }
        Language::Go => "install Go 1.24 or later from https://go.dev/dl",
        Language::C => {
            "install clang and lld: `apt install clang lld`, `dnf install clang lld`, or \
             `brew install llvm lld` with both first on the PATH"
        }
        Language::Zig => "install Zig 0.15 from https://ziglang.org/download",
        Language::AssemblyScript | Language::JavaScript => {
            "install Node.js 20 or later, with npm, from https://nodejs.org"
        }
        Language::Python => {
            "in the plugin's folder, run \
             `python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1`"
        }
    }
}

/// Builds the project in `dir` as `out`. Both paths are absolute.
pub fn compile(language: Language, dir: &Path, out: &Path) -> anyhow::Result<()> {
    let project = Project { language, dir };
    match language {
        Language::Rust => project.rust(out),
        Language::Go => {
            let mut go =
                project.command("go", "build -buildmode=c-shared -trimpath -buildvcs=false -o");
            project.run(go.arg(out).env("GOOS", "wasip1").env("GOARCH", "wasm"))
        }
        Language::C => project.c(out),
        Language::Zig => {
            let emit = [OsStr::new("-femit-bin="), out.as_os_str()].join(OsStr::new(""));
            project.run(project.command("zig", ZIG_FLAGS).arg(emit))
        }
        Language::AssemblyScript => project.npm("asc", "--outFile", out),
        Language::JavaScript => project.npm("componentize-qjs", "--output", out),
        Language::Python => {
            let (venv, tool) = (dir.join(".venv"), "componentize-py");
            let local = Some(venv.join("bin").join(tool)).filter(|it| it.exists());
            let mut command =
                project.command(local.as_deref().unwrap_or(tool.as_ref()), PYTHON_FLAGS);
            project.run(command.arg(out).envs(local.map(|_| ("VIRTUAL_ENV", venv))))
        }
    }
}

struct Project<'a> {
    language: Language,
    dir: &'a Path,
}

impl Project<'_> {
    fn rust(&self, out: &Path) -> anyhow::Result<()> {
        let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
        let mut libraries = self.command(rustc, "--print target-libdir --target");
        ensure!(
            Path::new(self.output(libraries.arg(RUST_TARGET))?.trim()).is_dir(),
            "Rust's WebAssembly target is missing; run `rustup target add {RUST_TARGET}`"
        );
        let flags = "build --release --message-format=json-render-diagnostics --target";
        let messages = self.output(self.command("cargo", flags).arg(RUST_TARGET))?;
        let files = messages.lines().filter_map(|line| {
            let mut message: Value = serde_json::from_str(line).ok()?;
            serde_json::from_value::<Vec<PathBuf>>(message.get_mut("filenames")?.take()).ok()
        });
        let module = (files.flatten().rfind(|file| file.extension() == Some("wasm".as_ref())))
            .context("cargo built no module; Cargo.toml needs `crate-type = [\"cdylib\"]`")?;
        fs::copy(&module, out).map(drop).with_context(|| format!("cannot copy {module:?}"))
    }

    fn c(&self, out: &Path) -> anyhow::Result<()> {
        // Clang gives the bare name of a program that it cannot find.
        let linker = self.output(&mut self.command("clang", "-print-prog-name=wasm-ld"))?;
        if !Path::new(linker.trim()).is_absolute() {
            return Err(self.missing("wasm-ld".as_ref()));
        }
        let mut sources = Vec::new();
        for folder in [".", "sdk"].map(Path::new) {
            let path = self.dir.join(folder);
            for entry in fs::read_dir(&path).with_context(|| format!("cannot read {path:?}"))? {
                let name = entry?.file_name();
                let text = name.to_string_lossy();
                if text.ends_with(".c") && !text.ends_with("_test.c") && !text.starts_with('.') {
                    sources.push(folder.join(name));
                }
            }
        }
        sources.sort();
        self.run(self.command("clang", CLANG_FLAGS).args(sources).arg("-o").arg(out))
    }

    /// Runs package.json's `build` script, after installing the `tool` that it needs.
    fn npm(&self, tool: &str, out_flag: &str, out: &Path) -> anyhow::Result<()> {
        if !self.dir.ancestors().any(|dir| dir.join("node_modules/.bin").join(tool).exists()) {
            self.run(&mut self.command("npm", "install --no-audit --no-fund --include=dev"))?;
        }
        self.run(self.command("npm", "run --silent build --").arg(out_flag).arg(out))
    }

    /// Whatever the tool prints goes to standard error.
    fn command(&self, program: impl AsRef<OsStr>, flags: &str) -> Command {
        let mut command = Command::new(program);
        command.args(flags.split_whitespace()).current_dir(self.dir);
        command.stdout(io::stderr()).stderr(Stdio::inherit());
        command
    }

    fn run(&self, command: &mut Command) -> anyhow::Result<()> {
        self.finish(command).map(drop)
    }

    fn output(&self, command: &mut Command) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.finish(command.stdout(Stdio::piped()))?).into())
    }

    fn finish(&self, command: &mut Command) -> anyhow::Result<Vec<u8>> {
        let outcome = command.output();
        let program = command.get_program();
        match outcome {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => bail!("`{}` failed ({}); see above", program.display(), output.status),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.missing(program)),
            Err(error) => bail!("cannot run `{}`: {error}", program.display()),
        }
    }

    fn missing(&self, program: &OsStr) -> anyhow::Error {
        anyhow::anyhow!("`{}` is missing; {}", program.display(), installation(self.language))
    }
}
