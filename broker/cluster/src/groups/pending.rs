//! A group's offsets in transactions that are still open.
//!
//! Of two committed offsets for one partition, the later in the log counts, whichever transaction ends
//! first. That is the one that compaction keeps, so the next coordinator comes to the same.

use std::collections::BTreeMap;

use weirlog_records::{Marker, ProducerId};

use super::{Committed, ENTRY_BYTES, OffsetKey};

#[derive(Default)]
pub(super) struct Pending {
    /// In the order of the log. An offset that a later one has overtaken is gone, and keeps its place.
    by_key: BTreeMap<OffsetKey, Vec<(ProducerId, Option<Committed>)>>,
    weight_bytes: usize,
}

impl Pending {
    pub fn has(&self, key: &OffsetKey) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &OffsetKey> {
        self.by_key.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    pub fn add(&mut self, key: OffsetKey, producer: ProducerId, committed: Committed) {
        self.change(key, |rivals| {
            rivals.retain(|(other, _)| *other != producer);
            rivals.push((producer, Some(committed)));
        });
    }

    /// Notes a later record of the key that is in no transaction.
    pub fn overtake(&mut self, key: &OffsetKey, is_tombstone: bool) {
        if self.has(key) {
            self.change(key.clone(), |rivals| match is_tombstone {
                true => rivals.clear(),
                false => rivals.iter_mut().for_each(|(_, offset)| *offset = None),
            });
        }
    }

    /// Takes out a transaction's offsets, and gives those that now count.
    pub fn end(&mut self, marker: Marker) -> Vec<(OffsetKey, Committed)> {
        let own = self.by_key.iter().filter_map(|(key, rivals)| {
            Some((key.clone(), rivals.iter().position(|(it, _)| *it == marker.producer.id)?))
        });
        let mut counting = Vec::new();
        for (key, place) in own.collect::<Vec<_>>() {
            self.change(key.clone(), |rivals| {
                if let Some(committed) = rivals.remove(place).1.filter(|_| marker.commits) {
                    rivals[..place].iter_mut().for_each(|(_, earlier)| *earlier = None);
                    counting.push((key, committed));
                }
            });
        }
        counting
    }

    fn change(
        &mut self,
        key: OffsetKey,
        change: impl FnOnce(&mut Vec<(ProducerId, Option<Committed>)>),
    ) {
        let weight_bytes = |rivals: &[(ProducerId, Option<Committed>)]| {
            let texts = rivals.iter().flat_map(|(_, offset)| offset).map(|it| it.metadata.len());
            rivals.len() * ENTRY_BYTES + texts.sum::<usize>()
        };
        let mut rivals = self.by_key.remove(&key).unwrap_or_default();
        self.weight_bytes -= weight_bytes(&rivals);
        change(&mut rivals);
        self.weight_bytes += weight_bytes(&rivals);
        if !rivals.is_empty() {
            self.by_key.insert(key, rivals);
        }
    }
}
