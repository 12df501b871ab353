//! `weirlog plugin list`: the cluster's modules, and the versions that keep each there.

use bytesize::ByteSize;
use serde_json::{Value, json};
use weirlog_pipeline::file::BUILTIN_PREFIX;
use weirlog_server::admin::{self, ListModules, ModuleReport, ModuleUse};

use crate::client;
use crate::client::Bootstrap;
use crate::commands::pipeline::short_hash;
use crate::terminal::{headed_table, say, say_json, table};

pub async fn run(bootstrap: &Bootstrap, json: bool) -> anyhow::Result<()> {
    let mut modules = admin::call(&mut client::connect(bootstrap).await?, &ListModules {}).await?;
    modules.sort_by_key(|module| module.uses.first().map(|first| first.plugin.clone()));
    let bundled =
        weirlog_plugins::ALL.iter().map(|it| (format!("{BUILTIN_PREFIX}{}", it.name), it));
    if json {
        let held = modules.iter().map(|ModuleReport { hash, size_bytes, uses }| {
            json!({ "module": hash.to_string(), "size_bytes": size_bytes, "uses": uses })
        });
        let bundled = bundled.map(|(plugin, builtin)| {
            let module = admin::module_hash(builtin.module).to_string();
            json!({ "plugin": plugin, "kind": builtin.kind.to_string(), "module": module })
        });
        return say_json(
            &json!({ "modules": held.collect::<Value>(), "bundled": bundled.collect::<Value>() }),
        );
    }
    let heading = ["MODULE", "SIZE", "STAGE", "PLUGIN", "USED BY"];
    let rows = modules.iter().map(|module| {
        let first = module.uses.first();
        vec![
            short_hash(module.hash),
            ByteSize(module.size_bytes).to_string(),
            first.map_or("-".to_owned(), |first| first.stage.clone()),
            first.map_or("-".to_owned(), |first| first.plugin.clone()),
            users(&module.uses),
        ]
    });
    match modules.is_empty() {
        true => say("The cluster holds no module.")?,
        false => say(headed_table(&heading, &[1], rows))?,
    }
    let rows = bundled.map(|(plugin, builtin)| vec![builtin.kind.to_string(), plugin]);
    say(format!("\nBundled with this program\n{}", table(2, &[], rows)))
}

/// As in "orders 7 (active), 5; payments 2".
pub(super) fn users(uses: &[ModuleUse]) -> String {
    let topics = uses.chunk_by(|one, next| one.topic == next.topic).map(|uses| {
        let version = |it: &ModuleUse| {
            format!("{}{}", it.version, if it.is_active { " (active)" } else { "" })
        };
        format!("{} {}", uses[0].topic, uses.iter().map(version).collect::<Vec<_>>().join(", "))
    });
    topics
        .reduce(|list, topic| format!("{list}; {topic}"))
        .unwrap_or("nothing, so it will be removed".to_owned())
}
