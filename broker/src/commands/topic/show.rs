//! `weirlog topic list` and `describe`: topics as tables, and as JSON.

use bytesize::ByteSize;
use serde_json::{Value, json};
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_cluster::settings::{Fsync, why_ignored};
use weirlog_pipeline::PipelineSpec;
use weirlog_server::admin::{PartitionReport, TopicReport, Trouble};

use crate::commands::pipeline::{pipeline_json, stage_rows};
use crate::terminal::{counted, escape, grouped, headed_table, ids, note, say, table};

pub(super) fn list(topics: &[TopicReport]) -> anyhow::Result<()> {
    if topics.is_empty() {
        note("There are no topics. `weirlog apply` and `weirlog topic create` make them.");
        return Ok(());
    }
    let heading = ["TOPIC", "PARTITIONS", "REPLICAS", "STORED", "SIZE", "PIPELINE"];
    let rows = topics.iter().map(|topic| {
        let stages = topic.pipeline.iter().flat_map(PipelineSpec::stages);
        let plugins: Vec<_> = stages.map(|(_, stage)| stage.plugin.as_str()).collect();
        let offline = topic.partitions.len() - topic.statuses().count();
        let offline = if offline == 0 { String::new() } else { format!(" ({offline} offline)") };
        vec![
            topic.name.clone(),
            format!("{}{offline}", topic.partitions.len()),
            topic.replication_factor().to_string(),
            grouped(topic.tally().stored),
            ByteSize(size_bytes(topic)).to_string(),
            if topic.hides_setup { "(hidden)".to_owned() } else { plugins.join(", ") },
        ]
    });
    say(headed_table(&heading, &[1, 2, 3, 4], rows))
}

pub(super) fn describe(topic: &TopicReport) -> anyhow::Result<()> {
    let partitions = counted(topic.partitions.len() as u64, "partition");
    let replicas = counted(topic.replication_factor() as u64, "replica");
    let fsync = if topic.fsync == Fsync::Always { "always" } else { "interval" };
    let role = match topic.is_internal() {
        true if topic.name == OFFSETS_TOPIC => " (internal: it holds the consumer groups)",
        true => " (internal: it holds the transactions)",
        false => "",
    };
    say(format!("Topic {}{role}: {partitions}, {replicas}, fsync {fsync}", topic.name))?;
    if topic.hides_setup {
        say("  To see its settings and its pipeline takes the right to DescribeConfigs.")?;
    }
    for (name, value) in &topic.settings {
        let remark = why_ignored(name).map_or("", |_| " (ignored)");
        say(escape(&format!("  {name} = {value}{remark}")))?;
    }
    if let Some(pipeline) = &topic.pipeline {
        let sinks = format!(", with dead letters to {}", pipeline.dead_letter_topics.join(", "));
        let sinks = if pipeline.judges() { &sinks } else { "" };
        say(format!("\nPipeline version {}{sinks}", topic.pipeline_version))?;
        say(table(2, &[], stage_rows(pipeline)))?;
    }
    let sum = topic.tally();
    let [received, stored, duplicates, dead, dropped] =
        [sum.received, sum.stored, sum.duplicates, sum.dead_lettered, sum.dropped].map(grouped);
    say(format!(
        "\nRecords: {received} received, {stored} stored, {duplicates} duplicate, {dead} dead-lettered, {dropped} dropped\n"
    ))?;
    let heading = ["PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END", "STORED", "SIZE"];
    let rows = topic.partitions.iter().map(partition_row);
    say(headed_table(&heading, &[0, 1, 2, 3, 4, 5, 6, 7], rows))?;
    for PartitionReport { index, status, .. } in &topic.partitions {
        for Trouble { stage, is_fault, text, .. } in status.iter().flat_map(|it| &it.troubles) {
            let kind = if *is_fault { "fault" } else { "note" };
            say(escape(&format!("{kind}: partition {index}, {stage}: {text}")))?;
        }
    }
    Ok(())
}

fn partition_row(partition: &PartitionReport) -> Vec<String> {
    let mut row = vec![
        partition.index.to_string(),
        partition.leader.map_or("none".to_owned(), |leader| leader.to_string()),
        ids(&partition.replicas),
        ids(&partition.isr),
    ];
    row.extend(match &partition.status {
        Ok(status) => [
            status.start_offset.to_string(),
            status.end_offset.to_string(),
            grouped(status.tally.stored),
            ByteSize(status.size_bytes).to_string(),
            match status.undelivered_parcels {
                0 => String::new(),
                parcels => format!("{} undelivered", counted(parcels as u64, "parcel")),
            },
        ],
        Err(cause) => ["-", "-", "-", "-", &format!("offline: {cause}")].map(String::from),
    });
    row
}

pub(super) fn overview_json(topic: &TopicReport) -> Value {
    json!({
        "name": topic.name,
        "internal": topic.is_internal(),
        "partitions": topic.partitions.len(),
        "offline_partitions": topic.partitions.len() - topic.statuses().count(),
        "replication_factor": topic.replication_factor(),
        "pipeline_version": topic.pipeline.as_ref().map(|_| topic.pipeline_version),
        "size_bytes": size_bytes(topic),
        "tally": topic.tally(),
    })
}

pub(super) fn description_json(topic: &TopicReport) -> Value {
    let pipeline =
        topic.pipeline.as_ref().map(|pipeline| pipeline_json(topic.pipeline_version, pipeline));
    let partitions = topic.partitions.iter().map(|partition| {
        json!({
            "index": partition.index,
            "leader": partition.leader,
            "leader_epoch": partition.leader_epoch,
            "partition_epoch": partition.partition_epoch,
            "replicas": partition.replicas,
            "isr": partition.isr,
            "status": partition.status.as_ref().ok(),
            "offline": partition.status.as_ref().err(),
        })
    });
    json!({
        "name": topic.name,
        "internal": topic.is_internal(),
        "id": topic.id.to_string(),
        "settings": (!topic.hides_setup).then_some(&topic.settings),
        "fsync": topic.fsync,
        "pipeline": pipeline,
        "tally": topic.tally(),
        "partitions": partitions.collect::<Value>(),
    })
}

fn size_bytes(topic: &TopicReport) -> u64 {
    topic.statuses().map(|status| status.size_bytes).sum()
}
