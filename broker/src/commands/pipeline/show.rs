//! Prints pipelines and their versions.

use serde_json::{Value, json};
use weirlog_abi::Kind;
use weirlog_cluster::Cause;
use weirlog_pipeline::{PipelineSpec, Scope, file, stage_name};
use weirlog_records::{ModuleHash, PipelineVersion};
use weirlog_server::admin::VersionReport;

use crate::moment;
use crate::terminal::{duration, escape, excerpt, grouped, headed_table, note, say, say_json};

const MAX_CONFIG_CHARS: usize = 60;

/// One row a stage: its kind, its plugin, and what else there is to know.
pub fn stage_rows(pipeline: &PipelineSpec) -> impl Iterator<Item = Vec<String>> {
    pipeline.stages().map(|(kind, stage)| {
        let mut details = Vec::from_iter(
            (stage.config != "{}").then(|| excerpt(&stage.config, MAX_CONFIG_CHARS)),
        );
        if let Some(dedup) = pipeline.dedup.as_ref().filter(|_| kind == Kind::Dedup) {
            let scope = if dedup.scope == Scope::Partition { " in each partition" } else { "" };
            details.push(format!("for {}{scope}", duration(dedup.window_ms)));
        }
        let cap = pipeline.cleaner(kind).and_then(|cleaner| cleaner.max_delete);
        details.extend(cap.map(|cap| format!("at most {cap} a pass")));
        vec![kind.to_string(), stage.plugin.clone(), details.join(" ")]
    })
}

/// Enough of a hash to tell modules apart.
pub fn short_hash(module: ModuleHash) -> String {
    module.to_string()[..12].to_owned()
}

pub fn pipeline_json(version: PipelineVersion, pipeline: &PipelineSpec) -> Value {
    let stages = pipeline.stages().map(|(kind, stage)| {
        json!({
            "kind": kind.to_string(),
            "plugin": stage.plugin,
            "module": stage.module.to_string(),
            "config": serde_json::from_str::<Value>(&stage.config).ok(),
            "on_error": pipeline.cleaner(kind).is_none().then_some(stage.on_error),
            "max_delete": pipeline.cleaner(kind).and_then(|cleaner| cleaner.max_delete),
            "limits": stage.limits,
        })
    });
    json!({
        "version": version,
        "stages": stages.collect::<Value>(),
        "window_ms": pipeline.dedup.as_ref().map(|dedup| dedup.window_ms),
        "scope": pipeline.dedup.as_ref().map(|dedup| dedup.scope),
        "dead_letter_topics": pipeline.dead_letter_topics,
        "rollback": pipeline.rollback,
    })
}

fn version_json(version: &VersionReport, history: &[VersionReport]) -> Value {
    let no_stages = PipelineSpec::default();
    let mut json = pipeline_json(version.number, version.pipeline.as_ref().unwrap_or(&no_stages));
    json["active"] = is_active(version, history).into();
    json["by"] = version.authorship.by.clone().into();
    json["at"] = version.authorship.at.0.into();
    json["cause"] = json!(version.authorship.cause);
    json
}

fn is_active(version: &VersionReport, history: &[VersionReport]) -> bool {
    history.last().is_some_and(|last| last.number == version.number)
}

pub(super) fn version(
    topic: &str,
    version: &VersionReport,
    history: &[VersionReport],
    json: bool,
) -> anyhow::Result<()> {
    if json {
        return say_json(&version_json(version, history));
    }
    let VersionReport { number, authorship, pipeline } = version;
    let state = if is_active(version, history) { "active" } else { "replaced" };
    say(format!("Topic {topic}, pipeline version {number} ({state})"))?;
    let (at, how) = (moment::show(authorship.at), cause(authorship.cause));
    say(escape(&format!("Made at {at} by {}: {how}", authorship.by)))?;
    let Some(pipeline) = pipeline else { return say("\nIt has no stage.") };
    if pipeline.judges() {
        say(format!("Dead letters go to {}", pipeline.dead_letter_topics.join(", ")))?;
    }
    say(file::write_stages(topic, pipeline).trim_end())
}

pub(super) fn history(history: &[VersionReport], json: bool) -> anyhow::Result<()> {
    if json {
        return say_json(&history.iter().map(|it| version_json(it, history)).collect::<Value>());
    }
    if history.is_empty() {
        note("The topic has never had a pipeline.");
        return Ok(());
    }
    let heading = ["VERSION", "WHEN", "BY", "HOW", "STAGES"];
    let rows = history.iter().map(|version| {
        let stages = version.pipeline.iter().flat_map(PipelineSpec::stages);
        let stages = stages.map(|(kind, stage)| {
            format!("{} {}@{}", stage_name(kind), stage.plugin, short_hash(stage.module))
        });
        vec![
            format!("{}{}", if is_active(version, history) { "* " } else { "" }, version.number),
            moment::show(version.authorship.at),
            version.authorship.by.clone(),
            cause(version.authorship.cause),
            stages.reduce(|list, stage| format!("{list}, {stage}")).unwrap_or("none".to_owned()),
        ]
    });
    say(headed_table(&heading, &[0], rows))
}

fn cause(cause: Cause) -> String {
    match cause {
        Cause::Apply => "apply".to_owned(),
        Cause::Rollback { to } => format!("rollback to {to}"),
        Cause::AutomaticRollback { to, faults, records } => format!(
            "automatic rollback to {to}, after faults on {} of {} records",
            grouped(faults),
            grouped(records)
        ),
    }
}
