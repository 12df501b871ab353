//! `weirlog group list` and `describe`: who reads what, and how far behind they are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_records::{Offset, PartitionIndex};

use super::existing;
use crate::client::{Brokers, Committed, Description, Edge, Group, MemberDescription, Place};
use crate::terminal::{counted, escape, grouped, headed_table, note, or_dash, say, say_json};

/// The end of each partition that is online.
type Ends = BTreeMap<Place, Offset>;

struct Report {
    id: String,
    group: Description,
    committed: BTreeMap<Place, Committed>,
}

/// A partition that the group has an offset in, or has given to a member.
struct Row<'a> {
    place: &'a Place,
    committed: Option<&'a Committed>,
    end: Option<Offset>,
    member: Option<&'a MemberDescription>,
}

pub async fn list(mut brokers: Brokers, json: bool) -> anyhow::Result<()> {
    let offline = brokers.leaderless(OFFSETS_TOPIC).await?;
    if offline > 0 {
        let offline = counted(offline as u64, "offline partition");
        note(format!("note: {OFFSETS_TOPIC} has {offline}, so groups may be missing here"));
    }
    let mut reports = Vec::new();
    for id in brokers.groups().await? {
        let mut group = Group::new(brokers, &id);
        if let Some(found) = group.describe().await? {
            reports.push(Report { id, group: found, committed: group.committed().await? });
        }
        brokers = group.brokers;
    }
    let ends = ends(&mut brokers, &reports).await?;
    if json {
        return say_json(&reports.iter().map(|it| it.overview_json(&ends)).collect::<Value>());
    }
    if reports.is_empty() {
        note(
            "There are no groups. A consumer makes one when it joins, as `weirlog consume --group` does.",
        );
        return Ok(());
    }
    let rows = reports.iter().map(|report| {
        vec![
            report.id.clone(),
            report.group.state.clone(),
            report.group.members.len().to_string(),
            total_in_words(&report.rows(&ends)),
            report.topics().join(", "),
        ]
    });
    let heading = ["GROUP", "STATE", "MEMBERS", "LAG", "TOPICS"];
    say(headed_table(&heading, &[2, 3], rows))
}

pub async fn describe(mut group: Group, json: bool) -> anyhow::Result<()> {
    let found = existing(&mut group).await?;
    let reports =
        [Report { id: group.id().to_owned(), group: found, committed: group.committed().await? }];
    let ends = ends(&mut group.brokers, &reports).await?;
    if json { say_json(&reports[0].as_json(&ends)) } else { reports[0].print(&ends) }
}

/// Asked for after the offsets, so that none is ahead of its end.
async fn ends(brokers: &mut Brokers, reports: &[Report]) -> anyhow::Result<Ends> {
    brokers.offsets(&reports.iter().flat_map(Report::places).cloned().collect(), Edge::End).await
}

impl Report {
    fn places(&self) -> BTreeSet<&Place> {
        let assigned = self.group.members.iter().flat_map(|member| &member.assignment);
        self.committed.keys().chain(assigned).collect()
    }

    fn topics(&self) -> Vec<&str> {
        let mut topics: Vec<_> = self.places().iter().map(|(topic, _)| topic.as_str()).collect();
        topics.dedup();
        topics
    }

    fn rows(&self, ends: &Ends) -> Vec<Row<'_>> {
        let members = &self.group.members;
        let rows = self.places().into_iter().map(|place| Row {
            place,
            committed: self.committed.get(place),
            end: ends.get(place).copied(),
            member: members.iter().find(|member| member.assignment.contains(place)),
        });
        rows.collect()
    }

    fn print(&self, ends: &Ends) -> anyhow::Result<()> {
        let Description { coordinator, state, assignor, members, .. } = &self.group;
        let rows = self.rows(ends);
        let mut facts = vec![state.clone(), counted(members.len() as u64, "member")];
        facts.extend((!assignor.is_empty()).then(|| format!("assignor {assignor}")));
        facts.extend(coordinator.map(|node| format!("coordinated by node {node}")));
        say(escape(&format!("Group {}: {}", self.id, facts.join(", "))))?;
        if !members.is_empty() {
            let heading = ["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"];
            let rows = members.iter().map(|member| {
                let (id, client, host) =
                    (member.id.clone(), member.client_id.clone(), member.host.clone());
                let shares = assignment(member).into_iter().map(|(topic, partitions)| {
                    format!(
                        "{topic}:{}",
                        Vec::from_iter(partitions.iter().map(ToString::to_string)).join(",")
                    )
                });
                vec![
                    id,
                    or_dash(member.instance_id.as_ref()),
                    client,
                    host,
                    Vec::from_iter(shares).join(" "),
                ]
            });
            say(format!("\n{}", headed_table(&heading, &[], rows)))?;
        }
        if rows.is_empty() {
            return say("\nIt has committed no offsets.");
        }
        let has_metadata = self.committed.values().any(|committed| !committed.metadata.is_empty());
        let last = if has_metadata { "METADATA" } else { "" };
        let heading = ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER", last];
        let cells = rows.iter().map(Row::cells);
        say(format!("\n{}", headed_table(&heading, &[1, 2, 3, 4], cells)))?;
        say(format!("\nTotal lag: {}", total_in_words(&rows)))
    }

    fn overview_json(&self, ends: &Ends) -> Value {
        let (lag, is_complete) = total(&self.rows(ends));
        json!({
            "group": self.id,
            "state": self.group.state,
            "protocol_type": self.group.protocol_type,
            "members": self.group.members.len(),
            "topics": self.topics(),
            "lag": lag,
            "lag_is_complete": is_complete,
        })
    }

    fn as_json(&self, ends: &Ends) -> Value {
        let members = self.group.members.iter().map(|member| {
            json!({
                "id": member.id,
                "instance_id": member.instance_id,
                "client_id": member.client_id,
                "host": member.host,
                "assignment": assignment(member),
            })
        });
        let mut all = self.overview_json(ends);
        all["assignor"] = json!(Some(&self.group.assignor).filter(|name| !name.is_empty()));
        all["coordinator"] = json!(self.group.coordinator);
        all["members"] = members.collect();
        all["partitions"] = self.rows(ends).iter().map(Row::as_json).collect();
        all
    }
}

impl Row<'_> {
    /// An offset may lie in a hole past the last record.
    fn lag(&self) -> Option<u64> {
        Some((self.end? - self.committed?.offset).max(0) as u64)
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.place.0.clone(),
            self.place.1.to_string(),
            or_dash(self.committed.map(|committed| committed.offset)),
            or_dash(self.end),
            or_dash(self.lag().map(grouped)),
            or_dash(self.member.map(|member| &member.id)),
            self.committed.map(|committed| committed.metadata.clone()).unwrap_or_default(),
        ]
    }

    fn as_json(&self) -> Value {
        json!({
            "topic": self.place.0,
            "partition": self.place.1,
            "committed": self.committed.map(|committed| committed.offset),
            "end": self.end,
            "lag": self.lag(),
            "member": self.member.map(|member| &member.id),
            "metadata": self.committed.map(|committed| &committed.metadata),
        })
    }
}

fn assignment(member: &MemberDescription) -> BTreeMap<&str, Vec<PartitionIndex>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (topic, partition) in &member.assignment {
        topics.entry(topic.as_str()).or_default().push(*partition);
    }
    topics
}

/// The sum of the lags that are known, and whether that is all. Clients commit nothing in an empty partition.
fn total(rows: &[Row<'_>]) -> (u64, bool) {
    let is_complete = rows.iter().all(|row| row.lag().is_some() || row.end == Some(Offset(0)));
    (rows.iter().filter_map(Row::lag).fold(0, u64::saturating_add), is_complete)
}

fn total_in_words(rows: &[Row<'_>]) -> String {
    let (lag, is_complete) = total(rows);
    format!("{}{}", if is_complete { "" } else { "at least " }, grouped(lag))
}
