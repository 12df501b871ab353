//! Reads a stage's `config` table by itself, outside any pipeline file.

use std::path::Path;

use super::document::parse_toml;
use super::{Catalog, FileError, Reader, read_toml};

/// Whether the file at `path` is a pipeline file, and not just a config.
pub fn holds_topics(path: &Path) -> Result<bool, FileError> {
    read_toml(path, |root| root.get("topics").is_some_and(|topics| topics.is_table()))
}

/// The config in a file of its own, as JSON.
pub fn read_config(path: &Path, catalog: &dyn Catalog) -> Result<String, FileError> {
    read_toml(path, |root| Reader::new(path, catalog).config(Some(root.clone())))
}

/// The config that `text` spells out, with or without braces, as JSON. Errors call it `name`.
pub fn parse_config(name: &str, text: &str, catalog: &dyn Catalog) -> Result<String, FileError> {
    let mut reader = Reader::new(Path::new(name), catalog);
    if text.trim_start().starts_with('{') {
        let text = format!("config = {}", text.trim_start());
        parse_toml(Path::new(name), &text, |root| reader.config(root.get("config")))
    } else {
        parse_toml(Path::new(name), text, |root| reader.config(Some(root.clone())))
    }
}
