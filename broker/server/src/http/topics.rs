//! The JSON API: topics, with their partitions, pipelines and versions. Its counts only grow, so a
//! reader makes rates from two answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use weirlog_abi::Kind;
use weirlog_cluster::{Cause, INTERNAL_TOPICS};
use weirlog_pipeline::{PipelineSpec, StageSpec, stage_name};
use weirlog_records::{NodeId, Tally};

use super::problem::{Answer, Problem};
use crate::access::Caller;
use crate::admin::{self, Describe, Guarded, History, PartitionReport, TopicReport};
use crate::metrics::StageCounts;
use crate::peers::Readings;

const READINGS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub(super) struct Topic {
    name: String,
    /// Whether it holds the cluster's own state.
    is_internal: bool,
    /// Those that it states itself. Without DescribeConfigs this is null, and so is the pipeline.
    settings: Option<BTreeMap<String, String>>,
    pipeline: Option<Pipeline>,
    partitions: Vec<Partition>,
}

#[derive(Serialize, ToSchema)]
struct Pipeline {
    version: u64,
    /// In the order in which they run.
    stages: Vec<Stage>,
    dead_letter_topics: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Stage {
    /// `dead_letter`, `dedup`, `partitioner`, `retention` or `compaction`.
    stage: &'static str,
    plugin: String,
    /// The SHA-256 of its module.
    module: String,
    /// A JSON object, as text.
    config: String,
    /// Only when one topic is asked for, and every active node answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Work>,
}

/// What a stage has done on the active nodes, since each of them started.
#[derive(Serialize, ToSchema)]
struct Work {
    accepted: u64,
    dropped: u64,
    rejected: u64,
    faults: u64,
    seconds: f64,
    fuel: u64,
}

#[derive(Serialize, ToSchema)]
struct Partition {
    index: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    /// Null while it is offline.
    log: Option<Log>,
    /// Why it is offline, or what went wrong in its last retention and compaction passes.
    problems: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Log {
    start_offset: i64,
    end_offset: i64,
    size_bytes: u64,
    undelivered_parcels: usize,
    records: Fates,
}

/// What became of a partition's records since it was created. A moved one is counted again where it lands.
#[derive(Serialize, ToSchema)]
struct Fates {
    received: u64,
    stored: u64,
    moved: u64,
    duplicates: u64,
    dead_lettered: u64,
    dropped: u64,
}

/// The topics that the user may Describe.
#[utoipa::path(get, path = "/api/topics", tag = "topics", responses(
    (status = OK, description = "The topics, by name", body = [Topic]),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn list(Extension(caller): Extension<Arc<Caller>>) -> Answer<Vec<Topic>> {
    let topics = admin::describe_topics(caller, Describe { topic: None }).await?;
    Ok(Json(topics.into_iter().map(topic).collect()))
}

/// One topic, with the work of its stages. It takes Describe on the topic.
#[utoipa::path(get, path = "/api/topics/{topic}", tag = "topics", params(("topic" = String, Path)), responses(
    (status = OK, description = "The topic", body = Topic),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn show(
    Extension(caller): Extension<Arc<Caller>>,
    path: Result<Path<String>, PathRejection>,
) -> Answer<Topic> {
    let Path(name) = path?;
    let request = Describe { topic: Some(name.clone()) };
    request.authorize(&caller)?;
    check_exists(&caller, &name)?;
    let readings = caller.node.ask_all(Readings(name.clone()), READINGS_TIMEOUT);
    let (readings, found) = tokio::join!(readings, admin::describe_topics(caller.clone(), request));
    let mut found = topic(found?.pop().ok_or_else(|| no_topic(&name))?);
    if let Ok(readings) = readings.into_iter().map(|(_, it)| it).collect::<Result<Vec<_>, _>>() {
        for stage in found.pipeline.iter_mut().flat_map(|pipeline| &mut pipeline.stages) {
            let mut sum = StageCounts::default();
            readings
                .iter()
                .flatten()
                .filter(|(own, _)| own == stage.stage)
                .for_each(|(_, it)| sum += *it);
            let StageCounts { accepted, dropped, rejected, faults, time, fuel } = sum;
            stage.work = Some(Work {
                accepted,
                dropped,
                rejected,
                faults,
                seconds: time.as_secs_f64(),
                fuel,
            });
        }
    }
    Ok(Json(found))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Version {
    version: u64,
    at_ms: i64,
    by: String,
    /// `apply`, `rollback` or `automatic rollback`.
    cause: &'static str,
    /// The version that a rollback went back to.
    back_to: Option<u64>,
    /// None, if this version removed the pipeline.
    stages: Vec<Stage>,
}

/// The versions of a topic's pipeline that are kept. It takes DescribeConfigs on the topic.
#[utoipa::path(get, path = "/api/topics/{topic}/versions", tag = "topics", params(("topic" = String, Path)), responses(
    (status = OK, description = "The versions, newest first", body = [Version]),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn versions(
    Extension(caller): Extension<Arc<Caller>>,
    path: Result<Path<String>, PathRejection>,
) -> Answer<Vec<Version>> {
    let Path(topic) = path?;
    let request = History { topic };
    request.authorize(&caller)?;
    check_exists(&caller, &request.topic)?;
    let versions =
        admin::history(caller.node.clone(), request).await?.into_iter().rev().map(|it| {
            let (cause, back_to) = match it.authorship.cause {
                Cause::Apply => ("apply", None),
                Cause::Rollback { to } => ("rollback", Some(to.0.into())),
                Cause::AutomaticRollback { to, .. } => ("automatic rollback", Some(to.0.into())),
            };
            let stages = it.pipeline.iter().flat_map(PipelineSpec::stages).map(stage).collect();
            let (version, at_ms, by) = (it.number.0.into(), it.authorship.at.0, it.authorship.by);
            Version { version, at_ms, by, cause, back_to, stages }
        });
    Ok(Json(versions.collect()))
}

pub(super) fn check_exists(caller: &Caller, topic: &str) -> Result<(), Problem> {
    caller.node.view().topic(topic).map(drop).ok_or_else(|| no_topic(topic))
}

fn no_topic(name: &str) -> Problem {
    Problem::missing(format!("topic {name:?} does not exist"))
}

fn topic(report: TopicReport) -> Topic {
    let pipeline = report.pipeline.map(|spec| Pipeline {
        version: report.pipeline_version.0.into(),
        stages: spec.stages().map(stage).collect(),
        dead_letter_topics: spec.dead_letter_topics,
    });
    Topic {
        is_internal: INTERNAL_TOPICS.contains(&&*report.name),
        name: report.name,
        settings: (!report.hides_setup).then_some(report.settings),
        pipeline,
        partitions: report.partitions.into_iter().map(partition).collect(),
    }
}

fn stage((kind, spec): (Kind, &StageSpec)) -> Stage {
    let (plugin, module, config) =
        (spec.plugin.clone(), spec.module.to_string(), spec.config.clone());
    Stage { stage: stage_name(kind), plugin, module, config, work: None }
}

fn partition(report: PartitionReport) -> Partition {
    let ids = |nodes: &[NodeId]| nodes.iter().map(|id| id.0).collect();
    let problems = match &report.status {
        Ok(status) => {
            status.troubles.iter().map(|it| format!("{}: {}", it.stage, it.text)).collect()
        }
        Err(why) => vec![why.clone()],
    };
    let log = report.status.ok().map(|status| {
        let Tally { received, stored, moved, duplicates, dead_lettered, dropped } = status.tally;
        Log {
            start_offset: status.start_offset.0,
            end_offset: status.end_offset.0,
            size_bytes: status.size_bytes,
            undelivered_parcels: status.undelivered_parcels,
            records: Fates { received, stored, moved, duplicates, dead_lettered, dropped },
        }
    });
    let (replicas, in_sync) = (ids(&report.replicas), ids(&report.isr));
    Partition {
        index: report.index.0,
        leader: report.leader.map(|id| id.0),
        replicas,
        in_sync,
        log,
        problems,
    }
}
