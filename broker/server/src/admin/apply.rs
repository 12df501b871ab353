//! Makes topics match their specs. A change is checked, compiled everywhere and then committed as one
//! command, which is refused if a topic has changed since the check. So two never interleave.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_cluster::{
    Authorship, Cause, Change, Cleaners, Command, Metadata, Outcome, PipelineRequest, Refusal,
    Topic, TopicRequest,
};
use weirlog_pipeline::{CleanerSpec, PipelineSpec, TopicSpec};
use weirlog_records::NodeId;

use super::dangers::dangers;
use super::rights::authorize_effect;
use super::{Applied, Apply, Effect, Failure, Manner, id_space};
use crate::access::Caller;
use crate::node::{Node, ProposeError};
use crate::peers::Prepare;

/// How long partitions get to switch, or to go.
pub(super) const SWITCH_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a node gets to compile.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);
/// Longer than it takes to fence a node that has died.
const FENCE_PATIENCE: Duration = Duration::from_secs(15);
const CONFIRM_PAUSE: Duration = Duration::from_millis(100);
/// How often an `apply` starts over because another got in first.
const MAX_ATTEMPTS: usize = 16;

pub(crate) async fn apply(caller: &Caller, request: Apply) -> Result<Applied, Failure> {
    let mut names = BTreeSet::new();
    if let Some(repeated) = request.topics.iter().find(|topic| !names.insert(&topic.name)) {
        return Err(Failure::Invalid(format!("topic {:?} is described twice", repeated.name)));
    }
    let mut attempts = 0;
    loop {
        attempts += 1;
        let metadata = caller.node.current_metadata().await?;
        match change(caller, &metadata, &request.topics, &request.manner, Cause::Apply).await? {
            Err(_) if attempts < MAX_ATTEMPTS => {}
            outcome => return Ok(outcome?),
        }
    }
}

/// Another change was committed between the check of this one and its turn.
pub(super) struct Overtaken(Refusal);

impl From<Overtaken> for Failure {
    fn from(Overtaken(refusal): Overtaken) -> Failure {
        Failure::Failed(refusal.to_string())
    }
}

/// Makes one attempt, which holds only if the topics are still as `metadata` has them.
pub(super) async fn change(
    caller: &Caller,
    metadata: &Metadata,
    specs: &[TopicSpec],
    manner: &Manner,
    cause: Cause,
) -> Result<Result<Applied, Overtaken>, Failure> {
    let node = &caller.node;
    let mut topics: Vec<_> =
        specs.iter().map(|spec| topic_request(node, metadata, spec)).collect::<Result<_, _>>()?;
    let command = |topics: &[TopicRequest]| {
        let authorship = Authorship { by: manner.by.clone(), at: node.now().wall, cause };
        Command::Apply { topics: topics.to_vec(), authorship }
    };
    let foresee = |topics: &[TopicRequest]| {
        let mut next = metadata.clone();
        let Outcome::Applied(changes) = next.apply(command(topics)).map_err(ProposeError::from)?
        else {
            unreachable!("Apply is answered with Applied")
        };
        let effect = |change| effect(node, metadata, &next, change, cause);
        let effects: Vec<_> = changes.into_iter().map(effect).collect();
        effects.iter().try_for_each(|effect| authorize_effect(caller, effect, manner))?;
        Ok::<_, Failure>(effects)
    };

    let effects = foresee(&topics)?;
    let dangers: Vec<_> = effects.iter().flat_map(|effect| &effect.dangers).cloned().collect();
    if !(dangers.is_empty() || manner.force || manner.dry_run) {
        let advice = "Nothing was changed. If this is what you want, add --force.";
        return Err(Failure::Invalid(format!("{}\n{advice}", dangers.join("\n"))));
    }
    let mut absent = prepare(node, metadata, specs, &effects, manner).await?;
    let mut blind = BTreeSet::new();
    for (request, spec) in topics.iter_mut().zip(specs) {
        if let (Some(wanted), Some(pipeline)) = (&mut request.pipeline, &spec.pipeline) {
            let topic = metadata.topic(&spec.name).map(|topic| &**topic);
            let choice = id_space::choose(node, topic, pipeline, manner.fresh_ids).await?;
            (wanted.id_space, wanted.fills) = (choice.space, choice.fills);
            blind.extend(choice.is_blind.then_some(&spec.name));
        }
    }
    let mut effects = foresee(&topics)?;
    for effect in &mut effects {
        effect.keeps_ids_blindly = blind.contains(&effect.change.topic);
    }
    if manner.dry_run {
        return Ok(Ok(Applied { topics: effects, absent: absent.into_iter().collect() }));
    }

    if effects.iter().any(|effect| !effect.change.is_empty()) {
        match caller.propose(command(&topics)).await {
            Err(ProposeError::Refused(refusal @ Refusal::TopicChanged { .. })) => {
                return Ok(Err(Overtaken(refusal)));
            }
            outcome => outcome?,
        };
    }
    confirm(node, effects.iter().map(|effect| effect.change.topic.clone()).collect()).await?;
    let metadata = node.quorum.metadata();
    absent.extend(metadata.brokers().iter().filter(|(_, it)| !it.is_active()).map(|(id, _)| id));
    Ok(Ok(Applied { topics: effects, absent: absent.into_iter().collect() }))
}

/// Waits until every node has switched these topics, or has been fenced.
async fn confirm(node: &Arc<Node>, topics: Vec<String>) -> Result<(), Failure> {
    let deadline = Instant::now() + FENCE_PATIENCE;
    while let Some(late) = node.catch_up_everywhere(topics.clone(), SWITCH_TIMEOUT).await.first() {
        if Instant::now() >= deadline {
            return Err(Failure::Failed(format!(
                "the change is stored, but node {late} has not confirmed that it is active"
            )));
        }
        sleep(CONFIRM_PAUSE).await;
    }
    Ok(())
}

/// Has every active node load the pipelines, and gives the nodes that did not.
async fn prepare(
    node: &Arc<Node>,
    metadata: &Metadata,
    specs: &[TopicSpec],
    effects: &[Effect],
    manner: &Manner,
) -> Result<BTreeSet<NodeId>, Failure> {
    let pipelines = specs.iter().zip(effects).filter_map(|(spec, effect)| {
        let keep =
            !manner.dry_run && (effect.change.pipeline_version.is_some() || manner.fresh_ids);
        Some((spec.name.clone(), spec.pipeline.clone()?, keep))
    });
    let mut absent: BTreeSet<_> = metadata.brokers().keys().copied().collect();
    for (id, answer) in node.ask_all(Prepare(pipelines.collect()), COMPILE_TIMEOUT).await {
        match answer {
            Ok(Some(fault)) => return Err(Failure::Invalid(fault)),
            Ok(None) => drop(absent.remove(&id)),
            Err(error) if id == node.id => return Err(Failure::Failed(error.to_string())),
            Err(_) => {}
        }
    }
    Ok(absent)
}

fn topic_request(
    node: &Node,
    metadata: &Metadata,
    spec: &TopicSpec,
) -> Result<TopicRequest, Failure> {
    let pipeline = spec.pipeline.as_ref();
    if pipeline.is_some_and(|pipeline| pipeline.dead_letter_topics.is_empty() == pipeline.judges())
    {
        return Err(Failure::Invalid(format!(
            "the pipeline of topic {:?} needs a dead-letter topic if it judges records, and else takes none",
            spec.name
        )));
    }
    let topic = metadata.topic(&spec.name);
    let (is_new, active) = (topic.is_none(), topic.and_then(|topic| topic.pipeline.as_ref()));
    Ok(TopicRequest {
        name: spec.name.clone(),
        partitions: spec.partitions.or(is_new.then_some(node.config.num_partitions)),
        replication_factor: spec
            .replication_factor
            .or(is_new.then(|| node.default_replication_factor())),
        settings: spec.settings.clone(),
        pipeline: pipeline.map(|pipeline| PipelineRequest {
            definition: pipeline.definition(),
            modules: pipeline.stages().map(|(_, stage)| stage.module).collect(),
            dead_letter_topics: pipeline.dead_letter_topics.clone(),
            cleaners: Cleaners {
                retention: pipeline.retention.is_some(),
                compaction: pipeline.compaction.as_ref().map(CleanerSpec::digest),
            },
            // Until it is chosen, so that an unchanged pipeline shows as one.
            id_space: active.map(|active| active.id_space).unwrap_or_default(),
            fills: false,
        }),
        based_on: Some(metadata.basis(&spec.name)),
    })
}

fn effect(
    node: &Node,
    metadata: &Metadata,
    next: &Metadata,
    change: Change,
    cause: Cause,
) -> Effect {
    let before = metadata.topic(&change.topic);
    let after = next.topic(&change.topic).expect("a topic that was applied exists");
    let config = |topic| metadata.topic_config(topic, node.id, &node.settings);
    let (before_spec, after_spec) = (before.map(|topic| spec_of(topic)), spec_of(after));
    let dangers = before.zip(before_spec.as_ref()).map(|(before, before_spec)| {
        dangers((before_spec, &config(before)), (&after_spec, &config(after)), cause)
    });
    Effect {
        change,
        dangers: dangers.unwrap_or_default(),
        before: before_spec,
        after: after_spec,
        id_space: after.pipeline.as_ref().map(|pipeline| pipeline.id_space).unwrap_or_default(),
        fills: after.pipeline.as_ref().is_some_and(|pipeline| pipeline.is_filling),
        keeps_ids_blindly: false,
    }
}

/// The spec that a topic matches.
pub(super) fn spec_of(topic: &Topic) -> TopicSpec {
    TopicSpec {
        name: topic.name.to_string(),
        partitions: Some(topic.partitions.len() as i32),
        replication_factor: Some(topic.replication_factor as i16),
        settings: topic.settings.clone(),
        pipeline: active_spec(topic),
    }
}

pub(super) fn active_spec(topic: &Topic) -> Option<PipelineSpec> {
    PipelineSpec::from_definition(&topic.pipeline.as_ref()?.definition).ok()
}
