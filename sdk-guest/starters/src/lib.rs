//! The projects that `weirlog plugin new` writes, one for each language and kind.
//!
//! A project is four folders of `files` laid over each other: `all`, `KIND`, `LANGUAGE/all` and
//! `LANGUAGE/KIND`. The SDKs get there by symbolic links. A name loses the ending `.in`, which hides
//! manifests from the tools that build this crate.

use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use weirlog_abi::Kind;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/files");

/// A project's files by relative path, unless there is no such language.
pub fn files(language: &str, kind: Kind) -> Option<Vec<(PathBuf, &'static [u8])>> {
    let mut files = Vec::new();
    let own = [format!("{language}/all"), format!("{language}/{kind}")];
    for layer in ["all".to_owned(), kind.to_string()].into_iter().chain(own) {
        let mut folders = vec![FILES.get_dir(&layer)?];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                let path = file.path().strip_prefix(&layer).ok()?.to_str()?;
                files.push((path.strip_suffix(".in").unwrap_or(path).into(), file.contents()));
            }
        }
    }
    Some(files)
}
