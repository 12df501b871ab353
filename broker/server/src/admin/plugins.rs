//! Reports on the modules that the cluster holds, and on what they log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use weirlog_pipeline::{PipelineSpec, stage_name};

use super::versions::{latest, pipeline_of};
use super::{Download, Failure, ModuleReport, ModuleUse, PluginLine, PluginLog, find};
use crate::access::{Caller, On, Operation};
use crate::node::Node;
use crate::peers::Overheard;

const LOG_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn list(caller: Arc<Caller>) -> Result<Vec<ModuleReport>, Failure> {
    let (node, may_see) = (&caller.node, |on: On<'_>| caller.may(Operation::DescribeConfigs, on));
    let (metadata, mut uses) = (latest(node).await, BTreeMap::<_, Vec<_>>::new());
    for topic in metadata.topics().filter(|topic| may_see(On::Topic(&topic.name))) {
        for version in topic.history.iter().rev() {
            for (kind, stage) in pipeline_of(version)?.iter().flat_map(PipelineSpec::stages) {
                uses.entry(stage.module).or_default().push(ModuleUse {
                    topic: topic.name.to_string(),
                    version: version.number,
                    is_active: version.number == topic.pipeline_version,
                    stage: stage_name(kind).to_owned(),
                    plugin: stage.plugin.clone(),
                });
            }
        }
    }
    let report = |(hash, size_bytes): (_, u32)| ModuleReport {
        hash,
        size_bytes: size_bytes.into(),
        uses: uses.remove(&hash).unwrap_or_default(),
    };
    let reports = node.quorum.modules().into_iter().map(report);
    Ok(reports.filter(|module| !module.uses.is_empty() || may_see(On::Cluster)).collect())
}

pub(super) async fn download(
    node: Arc<Node>,
    Download { module }: Download,
) -> Result<Bytes, Failure> {
    let quorum = node.quorum.clone();
    match node.on_disk(move || quorum.module(module)).await {
        Ok(Some(bytes)) => Ok(bytes.into()),
        Ok(None) => Err(Failure::Failed(format!("the cluster does not hold module {module}"))),
        Err(error) => Err(Failure::Failed(error.to_string())),
    }
}

pub(super) async fn log(node: Arc<Node>, request: PluginLog) -> Result<Vec<PluginLine>, Failure> {
    find(&node.quorum.metadata(), &request.topic)?;
    let answers = node.ask_all(Overheard(request.topic), LOG_TIMEOUT).await.into_iter();
    let mut lines: Vec<_> = answers.flat_map(|(_, lines)| lines.unwrap_or_default()).collect();
    lines.sort_by_key(|line| (line.at, line.node, line.serial));
    Ok(lines)
}
