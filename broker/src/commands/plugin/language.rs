//! The languages that have an SDK, and how a project in each is known.

use std::fmt;
use std::path::Path;

use clap::ValueEnum;

/// What `plugin build` writes, and a starter's pipeline names.
pub const MODULE_FILE: &str = "plugin.wasm";

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    Go,
    C,
    Zig,
    #[value(name = "assemblyscript")]
    AssemblyScript,
    Python,
    #[value(name = "javascript")]
    JavaScript,
}

impl Language {
    /// The language of the project in `dir`.
    pub fn of(dir: &Path) -> Option<Language> {
        Self::value_variants().iter().copied().find(|it| dir.join(it.marker()).is_file())
    }

    /// The file that only a project in this language has.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Go => "go.mod",
            _ => self.source(),
        }
    }

    /// The file that a starter's author edits.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Go => "plugin.go",
            Self::C => "plugin.c",
            Self::Zig => "plugin.zig",
            Self::AssemblyScript => "plugin.ts",
            Self::Python => "plugin.py",
            Self::JavaScript => "plugin.js",
        }
    }

    /// Runs a starter's unit test.
    pub fn unit_test(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Go => "go test",
            Self::C => "cc *.c sdk/*.c -o plugin_test && ./plugin_test",
            Self::Zig => "zig test plugin.zig",
            Self::AssemblyScript | Self::JavaScript => "npm test",
            Self::Python => "python3 -m unittest",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no language is hidden").get_name())
    }
}
