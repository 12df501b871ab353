//! `weirlog plugin inspect`: starts a module as a broker would, and says what it is.

use std::path::Path;

use anyhow::{Context, bail};
use bytes::Bytes;
use bytesize::ByteSize;
use serde_json::json;
use weirlog_abi::wire::VERSION;
use weirlog_pipeline::file::BUILTIN_PREFIX;
use weirlog_runtime::Runtime;
use weirlog_server::admin::{self, Download, ListModules, ModuleReport, ModuleUse};

use super::list::users;
use super::read_module;
use crate::client;
use crate::commands::Connection;
use crate::terminal::{say, say_json, table};

const SHORTEST_HASH_CHARS: usize = 4;

pub async fn run(connection: &Connection, name: &str, json: bool) -> anyhow::Result<()> {
    let (module, uses) = find(connection, name).await?;
    let found =
        Runtime::new(None)?.inspect(&module).with_context(|| format!("{name:?} cannot run"))?;
    let hash = admin::module_hash(&module).to_string();
    if json {
        return say_json(&json!({
            "module": hash,
            "kind": found.kind.to_string(),
            "abi_version": VERSION,
            "size_bytes": module.len(),
            "memory_bytes": found.memory_bytes,
            "imports": found.imports,
            "uses": uses,
        }));
    }
    let imports =
        if found.imports.is_empty() { "none".to_owned() } else { found.imports.join(", ") };
    let rows = [
        ("Kind", found.kind.to_string()),
        ("ABI version", VERSION.to_string()),
        ("SHA-256", hash),
        ("Size", ByteSize(module.len() as u64).to_string()),
        ("Memory at start", ByteSize(found.memory_bytes).to_string()),
        ("Imports", imports),
    ];
    let rows = rows.into_iter().chain(uses.map(|uses| ("Used by", users(&uses))));
    say(table(0, &[], rows.map(|(name, value)| vec![name.to_owned(), value])))
}

/// The module's bytes, and its uses if it came from the cluster.
async fn find(
    connection: &Connection,
    name: &str,
) -> anyhow::Result<(Bytes, Option<Vec<ModuleUse>>)> {
    if name.starts_with(BUILTIN_PREFIX) || Path::new(name).exists() {
        return Ok((read_module(name)?, None));
    }
    let no_file = || format!("there is no file {name:?}, and the cluster cannot be asked for it");
    let client = &mut client::connect(&connection.bootstrap()?).await.with_context(no_file)?;
    let mut modules = admin::call(client, &ListModules {}).await?;
    modules.retain(|module| {
        name.len() >= SHORTEST_HASH_CHARS && module.hash.to_string().starts_with(name)
            || module.uses.iter().any(|it| it.is_active && it.plugin == name)
    });
    match &modules[..] {
        [ModuleReport { hash, uses, .. }] => {
            Ok((admin::call(client, &Download { module: *hash }).await?, Some(uses.clone())))
        }
        [] => bail!(
            "{name:?} is neither a file nor a module in the cluster; see `weirlog plugin list`"
        ),
        _ => {
            bail!("{name:?} fits {} modules; give a hash from `weirlog plugin list`", modules.len())
        }
    }
}
