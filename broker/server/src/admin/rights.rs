//! The rights that each of Weirlog's own requests needs. None is served without them.
//!
//! To run code on a topic's records takes `Alter`, which neither producing nor consuming gives, and
//! `Read`, since that code can pass on what it sees.

use weirlog_abi::Kind;
use weirlog_cluster::Topic;
use weirlog_pipeline::{LimitsSpec, PipelineSpec, StageSpec};

use super::apply::active_spec;
use super::messages::*;
use crate::access::Operation::{
    self, Alter, AlterConfigs, Create, Delete, DescribeConfigs, Read, Write,
};
use crate::access::{Caller, Denied, On};

/// A request that is checked before it is served.
pub(crate) trait Guarded {
    fn authorize(&self, caller: &Caller) -> Result<(), Denied>;
}

macro_rules! guards {
    ($($request:ty => |$own:pat_param, $caller:pat_param| $check:expr;)*) => {$(
        impl Guarded for $request {
            fn authorize(&self, $caller: &Caller) -> Result<(), Denied> {
                let $own = self;
                $check
            }
        }
    )*};
}

guards! {
    UploadChunk => |_, caller| caller.needs_on_some_topic(Alter);
    // Even a refusal shows how a topic is set up. The rest is in `authorize_effect`.
    Apply => |it, caller| it.topics.iter().try_for_each(|it| needs(caller, [DescribeConfigs], &it.name));
    Rollback => |it, caller| needs(caller, [Alter, Read, DescribeConfigs], &it.topic);
    Trial => |it, caller| run(caller, &it.proposed.name, it.proposed.pipeline.as_ref());
    Preview => |it, caller| run(caller, &it.topic, Some(&it.pipeline));
    History => |it, caller| needs(caller, [DescribeConfigs], &it.topic);
    FillStatus => |it, caller| needs(caller, [Operation::Describe], &it.topic);
    Describe => |it, caller| it.topic.iter().try_for_each(|it| needs(caller, [Operation::Describe], it));
    PluginLog => |it, caller| needs(caller, [Read], &it.topic);
    LookUp => |it, caller| needs(caller, [Read], &it.topic);
    // These two check each dead-letter topic as well, once it is known.
    LocateLetters => |it, caller| needs(caller, [Read], &it.topic);
    SendLetter => |it, caller| needs(caller, [Read], &it.topic);
    Redrive => |it, caller| redrive(caller, it);
    Clean => |it, caller| needs(caller, [Delete], &it.topic);
    DeleteTopic => |it, caller| caller.needs_here_or_on_cluster(Delete, &it.topic);
    // It lists only what the caller may download.
    ListModules => |_, _| Ok(());
    Download => |it, caller| download(caller, it);
    ClusterStatus => |_, caller| caller.needs(Operation::Describe, On::Cluster);
    StartMoves => |_, caller| caller.needs(Alter, On::Cluster);
    FinishMoves => |_, caller| caller.needs(Alter, On::Cluster);
    RemoveNode => |_, caller| caller.needs(Alter, On::Cluster);
    SetVoter => |_, caller| caller.needs(Alter, On::Cluster);
}

fn needs<const N: usize>(caller: &Caller, all: [Operation; N], topic: &str) -> Result<(), Denied> {
    all.into_iter().try_for_each(|operation| caller.needs(operation, On::Topic(topic)))
}

/// Limits guard every topic's threads and memory, so to state others than those in force is a right of the cluster.
fn run(caller: &Caller, topic: &str, pipeline: Option<&PipelineSpec>) -> Result<(), Denied> {
    needs(caller, [Alter, Read], topic)?;
    let active = caller.node.quorum.metadata().topic(topic).and_then(|it| active_spec(it));
    let is_in_force = |(kind, stage): (Kind, &StageSpec)| {
        let mut stages = active.iter().flat_map(PipelineSpec::stages);
        stage.limits == LimitsSpec::default()
            || stages.any(|(own, it)| own == kind && it.limits == stage.limits)
    };
    match pipeline.into_iter().flat_map(PipelineSpec::stages).all(is_in_force) {
        true => Ok(()),
        false => caller.needs(AlterConfigs, On::Cluster),
    }
}

/// Dead letters pass through none of their topic's plugins, so to send them past some is to alter it.
pub(super) fn send_letters(caller: &Caller, sink: &str) -> Result<(), Denied> {
    needs(caller, [Write], sink)?;
    let active = caller.node.quorum.metadata().topic(sink).and_then(|it| active_spec(it));
    if active.is_some_and(|it| it.judges()) { needs(caller, [Alter], sink) } else { Ok(()) }
}

/// The letters are read by their topic's id, so that is what counts and not the name beside it.
fn redrive(caller: &Caller, request: &Redrive) -> Result<(), Denied> {
    needs(caller, [Read, Write], &request.topic)?;
    let metadata = caller.node.quorum.metadata();
    match metadata.topic_by_id(request.letters.partition.topic) {
        Some(sink) => needs(caller, [Read], &sink.name).map_err(Denied::unnamed),
        // This node may not have heard of it yet.
        None => caller.needs(Read, On::Cluster),
    }
}

fn download(caller: &Caller, request: &Download) -> Result<(), Denied> {
    let uses_it =
        |topic: &Topic| topic.kept_pipelines().any(|it| it.modules.contains(&request.module));
    let is_shown = |topic: &Topic| caller.may(DescribeConfigs, On::Topic(&topic.name));
    match caller.node.quorum.metadata().topics().any(|topic| uses_it(topic) && is_shown(topic)) {
        true => Ok(()),
        false => caller.needs(DescribeConfigs, On::Cluster),
    }
}

/// What it takes to change one topic so.
pub(super) fn authorize_effect(
    caller: &Caller,
    Effect { change, after, .. }: &Effect,
    manner: &Manner,
) -> Result<(), Denied> {
    let topic = &change.topic;
    if change.created {
        caller.needs_here_or_on_cluster(Create, topic)?;
    } else {
        let changes = [
            (Alter, change.partitions_added > 0),
            (AlterConfigs, !change.settings_changed.is_empty()),
        ];
        let mut needed = changes.into_iter().filter(|(_, is_made)| *is_made);
        needed.try_for_each(|(operation, _)| needs(caller, [operation], topic))?;
    }
    if change.pipeline_version.is_some() || manner.fresh_ids && after.pipeline.is_some() {
        run(caller, topic, after.pipeline.as_ref())?;
        let mut sinks = after.pipeline.iter().flat_map(|pipeline| &pipeline.dead_letter_topics);
        sinks.try_for_each(|sink| send_letters(caller, sink))?;
    }
    Ok(())
}

/// A plugin's own words may quote a record, so they are for those who may read the topic.
pub(super) fn censor(caller: &Caller, topic: &str, troubles: &mut [Trouble]) {
    if !troubles.is_empty() && !caller.may(Read, On::Topic(topic)) {
        troubles
            .iter_mut()
            .for_each(|it| it.text = "to see why takes the right to Read".to_owned());
    }
}
