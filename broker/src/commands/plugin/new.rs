//! `weirlog plugin new`: writes a project that builds as it is. It never overwrites a file.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use weirlog_abi::Kind;

use super::language::{Language, MODULE_FILE};
use crate::exit::usage;
use crate::terminal::{say, say_json};

const KINDS: [&str; 5] = ["partitioner", "dedup", "dead-letter", "retention", "compaction"];

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    dir: PathBuf,
    /// The stage that the plugin is for
    #[arg(long, value_parser = PossibleValuesParser::new(KINDS).try_map(kind_named))]
    kind: Kind,
    /// The language to write it in
    #[arg(long)]
    lang: Language,
}

fn kind_named(name: String) -> Result<Kind, &'static str> {
    (1..).map_while(Kind::from_code).find(|kind| kind.to_string() == name).ok_or("no such kind")
}

pub fn run(Args { dir, kind, lang }: Args, json: bool) -> anyhow::Result<()> {
    let mut files = weirlog_starters::files(&lang.to_string(), kind)
        .with_context(|| format!("this program was built without a {kind} starter for {lang}"))?;
    let commands = commands(kind, lang);
    let readme = readme(kind, lang, &commands);
    files.push(("README.md".into(), readme.as_bytes()));

    let other = Language::of(&dir).map(|it| PathBuf::from(it.marker()));
    let mut paths = other.iter().chain(files.iter().map(|(path, _)| path)).map(|it| dir.join(it));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(usage(format!("{taken:?} exists, so nothing was written; give a new folder")));
    }
    for (path, contents) in &files {
        let path = dir.join(path);
        (fs::create_dir_all(path.parent().unwrap_or(&dir))
            .and_then(|()| fs::write(&path, contents)))
        .with_context(|| format!("cannot write {path:?}"))?;
    }

    let source = dir.join(lang.source()).display().to_string();
    if json {
        let (kind, lang) = (kind.to_string(), lang.to_string());
        return say_json(
            &json!({ "kind": kind, "language": lang, "source": source, "commands": commands }),
        );
    }
    say(format!("Wrote a {kind} plugin, in {source}. In its folder, run:"))?;
    say(format!("  {}", commands.join("\n  ")))
}

fn commands(kind: Kind, lang: Language) -> [String; 4] {
    let group = if kind == Kind::Retention { " --group billing=6" } else { "" };
    [
        "weirlog plugin build".to_owned(),
        lang.unit_test().to_owned(),
        format!("weirlog plugin test {MODULE_FILE} --input events.records.jsonl{group}"),
        "weirlog dev".to_owned(),
    ]
}

fn readme(kind: Kind, lang: Language, commands: &[String]) -> String {
    let sdk = if matches!(lang, Language::Python) { "weirlog" } else { "sdk" };
    format!(
        "# A Weirlog {kind} plugin\n\n\
         The plugin is in `{}`, and its config in `pipeline.toml`. `{sdk}/` is a copy of the SDK.\n\n\
         ```sh\n{}\n```\n\n\
         These build it, run its unit test, show its verdict on each sample record, and run it in a\n\
         throwaway cluster. `weirlog apply pipeline.toml` deploys it.\n",
        lang.source(),
        commands.join("\n"),
    )
}
