//! Shares partitions among a group's members, for when this program is the group's leader.

use std::collections::{BTreeMap, BTreeSet};

use weirlog_records::PartitionIndex;

use super::protocol::Subscription;
use crate::client::Place;

const RANGE: &str = "range";
const COOPERATIVE: &str = "cooperative-sticky";
/// A group needs one assignor that all its members name. Each common client's default is among these.
pub const NAMES: [&str; 4] = [RANGE, "roundrobin", "RoundRobinAssigner", COOPERATIVE];

/// The partitions of each member, in the order given. `counts` has each topic's number of partitions.
pub fn assign(
    assignor: &str,
    members: &[Subscription],
    counts: &BTreeMap<String, i32>,
) -> Vec<BTreeSet<Place>> {
    let mut shares = vec![BTreeSet::new(); members.len()];
    let mut turn = 0;
    for (topic, &count) in counts {
        let takers: Vec<_> =
            (0..members.len()).filter(|member| members[*member].topics.contains(topic)).collect();
        if takers.is_empty() {
            continue;
        }
        for index in 0..count {
            let place = (topic.clone(), PartitionIndex(index));
            let taker = if assignor == RANGE {
                takers[range_of(index as usize, count as usize, takers.len())]
            } else {
                takers.iter().copied().find(|taker| *taker >= turn).unwrap_or(takers[0])
            };
            turn = taker + 1;
            // A cooperative member reads on until it is told to stop, and then starts another round.
            // The same members get the same shares then, so the partition goes to its taker.
            let is_held = |member: &Subscription| member.owned.contains(&place);
            if assignor != COOPERATIVE || is_held(&members[taker]) || !members.iter().any(is_held) {
                shares[taker].insert(place);
            }
        }
    }
    shares
}

/// Which of `ranges` even runs of `count` partitions holds this one. The longer runs come first.
fn range_of(index: usize, count: usize, ranges: usize) -> usize {
    let (short, longer) = (count / ranges, count % ranges);
    if index < longer * (short + 1) { index / (short + 1) } else { (index - longer) / short }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member is its topics, a letter each. Topic `a` has five partitions, and `b` two.
    fn shares(assignor: &str, members: &[&str], first_owns: &[i32]) -> Vec<String> {
        let subscribe = |topics: &&str| Subscription {
            topics: topics.chars().map(String::from).collect(),
            owned: BTreeSet::new(),
        };
        let mut members: Vec<_> = members.iter().map(subscribe).collect();
        members[0].owned = first_owns.iter().map(|at| ("a".into(), PartitionIndex(*at))).collect();
        let counts = [("a".to_owned(), 5), ("b".to_owned(), 2)].into();
        let spell = |share: BTreeSet<Place>| share.iter().map(|(t, i)| format!("{t}{i}")).collect();
        assign(assignor, &members, &counts).into_iter().map(spell).collect()
    }

    #[test]
    fn range_gives_each_subscriber_a_run_of_each_topic() {
        assert_eq!(shares(RANGE, &["ab", "ab", "ab"], &[]), ["a0a1b0", "a2a3b1", "a4"]);
        assert_eq!(shares(RANGE, &["a", "", "ac"], &[]), ["a0a1a2", "", "a3a4"]);
    }

    #[test]
    fn round_robin_deals_across_topics_and_passes_over_other_topics_members() {
        assert_eq!(shares("roundrobin", &["ab", "ab"], &[]), ["a0a2a4b1", "a1a3b0"]);
        assert_eq!(shares("roundrobin", &["b", "a", "ab"], &[]), ["b1", "a0a2a4", "a1a3b0"]);
    }

    #[test]
    fn a_partition_that_a_cooperative_member_holds_moves_only_in_the_next_round() {
        assert_eq!(shares(COOPERATIVE, &["a", "a"], &[0, 1, 2, 4]), ["a0a2a4", "a3"]);
        assert_eq!(shares(COOPERATIVE, &["a", "a"], &[0, 2, 4]), ["a0a2a4", "a1a3"]);
    }
}
