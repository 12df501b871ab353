//! `weirlog pipeline export`: a topic as a pipeline file that `apply` takes back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use serde_json::json;
use weirlog_pipeline::file::{self, BUILTIN_PREFIX};
use weirlog_pipeline::{PipelineSpec, StageSpec, TopicSpec};
use weirlog_records::ModuleHash;
use weirlog_server::admin::{self, Download};
use weirlog_wire::Client;

use super::{Choice, history, short_hash};
use crate::client;
use crate::pipeline_file::PIPELINE_FILE;
use crate::terminal::{note, output_error, say, say_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Save pipeline.toml and the modules that it names in this folder
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub async fn run(
    client: &mut Client,
    Args { choice, dir }: Args,
    json: bool,
) -> anyhow::Result<()> {
    let history = history(client, &choice.topic).await?;
    let topic = client::describe(client, &choice.topic).await?;
    let mut spec = TopicSpec {
        partitions: Some(topic.partitions.len() as i32),
        replication_factor: Some(topic.replication_factor() as i16),
        pipeline: choice.among(&history)?.and_then(|version| version.pipeline.clone()),
        name: topic.name,
        settings: topic.settings,
    };
    let Some(dir) = dir else {
        if !spec.pipeline.iter().flat_map(PipelineSpec::stages).all(|(_, stage)| is_bundled(stage))
        {
            note(
                "note: it names modules that this program does not hold; --dir saves them with it",
            );
        }
        let text = file::write(&spec);
        return match (json, io::stdout().is_terminal()) {
            (true, _) => say_json(&json!({ "topic": spec.name, "toml": text })),
            (false, true) => say(text.trim_end()),
            (false, false) => io::stdout().write_all(text.as_bytes()).map_err(output_error),
        };
    };

    let (mut modules, mut saved) = (BTreeMap::new(), Vec::new());
    for stage in
        spec.pipeline.iter_mut().flat_map(PipelineSpec::stages_mut).filter(|it| !is_bundled(it))
    {
        stage.plugin = file_name(stage, &modules);
        modules.insert(stage.plugin.clone(), stage.module);
    }
    for (name, module) in modules {
        saved.push(save(dir.join(name), &admin::call(client, &Download { module }).await?)?);
    }
    saved.push(save(dir.join(PIPELINE_FILE), file::write(&spec).as_bytes())?);
    if json {
        return say_json(&json!({ "topic": spec.name, "saved": saved }));
    }
    saved.iter().try_for_each(|path| say(format!("Saved {}", path.display())))
}

/// Another release may bundle another module under the same name.
fn is_bundled(stage: &StageSpec) -> bool {
    let builtin = stage.plugin.strip_prefix(BUILTIN_PREFIX).and_then(weirlog_plugins::find);
    builtin.is_some_and(|builtin| admin::module_hash(builtin.module) == stage.module)
}

/// The name that the file gave a module, if that is a free one within the folder. It came from
/// whoever applied the version, and must not decide what is written anywhere else.
fn file_name(stage: &StageSpec, taken: &BTreeMap<String, ModuleHash>) -> String {
    let is_plain = |part| match part {
        Component::Normal(name) => !name.as_encoded_bytes().starts_with(b"."),
        other => other == Component::CurDir,
    };
    let is_usable = stage.plugin.ends_with(".wasm")
        && Path::new(&stage.plugin).components().all(is_plain)
        && taken.get(&stage.plugin).is_none_or(|module| *module == stage.module);
    if is_usable { stage.plugin.clone() } else { format!("{}.wasm", short_hash(stage.module)) }
}

/// Never replaces a file that holds something else.
fn save(path: PathBuf, content: &[u8]) -> anyhow::Result<PathBuf> {
    if !fs::read(&path).is_ok_and(|held| held == content) {
        let write = || {
            path.parent().map(fs::create_dir_all).transpose()?;
            File::create_new(&path)?.write_all(content)
        };
        write().with_context(|| format!("cannot create {path:?}"))?;
    }
    Ok(path)
}
