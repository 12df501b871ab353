//! The replicated state: it applies committed entries, and saves and installs snapshots.
//!
//! Readers see a change before its proposer is answered. Only a snapshot syncs the state, because
//! until then the log can rebuild it.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, RaftSnapshotBuilder};
use redb::{Durability, WriteTransaction};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use weirlog_cluster::Metadata;

use crate::Error;
use crate::modules::{self, Catalog, Chunks};
use crate::store::{CHUNKS, Fault, Slot, Store};
use crate::types::{Entry, LogId, Proposal, Reply, Snapshot, SnapshotMeta, Types};

/// The most entries that are applied in one trip to a blocking thread.
const APPLY_BATCH: usize = 64;

/// All of the state but the modules' bytes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Image {
    metadata: Arc<Metadata>,
    catalog: Arc<Catalog>,
}

/// What another node needs to take on this one's state.
pub(crate) struct SnapshotData {
    pub(crate) image: Image,
    pub(crate) chunks: Chunks,
}

#[derive(Clone, Default)]
struct State {
    /// The last entry that was applied, and the last membership.
    position: SnapshotMeta,
    image: Image,
}

impl State {
    fn apply(&mut self, store: &Store, Entry { log_id, payload }: Entry) -> Result<Reply, Error> {
        self.position.last_log_id = Some(log_id);
        Ok(match payload {
            EntryPayload::Blank => Reply::Nothing,
            EntryPayload::Membership(membership) => {
                self.position.last_membership =
                    StoredMembershipOf::<Types>::new(Some(log_id), membership);
                Reply::Nothing
            }
            EntryPayload::Normal(Proposal::Command(command)) => {
                // On a copy, so that a refusal wakes no watcher.
                let mut next = Metadata::clone(&self.image.metadata);
                let result = self.image.catalog.check(&command).and_then(|()| next.apply(command));
                if result.is_ok() {
                    self.image.metadata = Arc::new(next);
                }
                Reply::Command(result)
            }
            EntryPayload::Normal(Proposal::Collect(modules)) => {
                let used = self.image.metadata.modules();
                let unused = modules.into_iter().filter(|module| !used.contains(module));
                Arc::make_mut(&mut self.image.catalog).remove(unused);
                Reply::Nothing
            }
            EntryPayload::Normal(Proposal::Piece(piece)) => {
                if Arc::make_mut(&mut self.image.catalog).take(&piece) {
                    store.write(Durability::None, |txn| {
                        modules::write_chunk(txn, CHUNKS, &piece.chunk)
                    })?;
                }
                Reply::Piece { received_bytes: self.image.catalog.received_bytes(piece.chunk.hash) }
            }
        })
    }

    /// Makes this the saved snapshot.
    fn save(&self, txn: &WriteTransaction) -> Result<(), Fault> {
        Slot::SNAPSHOT_META.set(txn, &self.position)?;
        Slot::SNAPSHOT_IMAGE.set(txn, &self.image)?;
        self.image.catalog.sweep(txn)
    }
}

pub(crate) struct Machine {
    store: Store,
    state: State,
    metadata: watch::Sender<Arc<Metadata>>,
    catalog: watch::Sender<Arc<Catalog>>,
}

impl Machine {
    /// Starts from the saved snapshot.
    pub(crate) async fn open(store: Store) -> Result<Machine, Error> {
        let state = match saved_snapshot(&store).await? {
            Some(Snapshot { meta, snapshot }) => State { position: meta, image: snapshot.image },
            None => State::default(),
        };
        let Image { metadata, catalog } = state.image.clone();
        Ok(Machine {
            store,
            state,
            metadata: watch::Sender::new(metadata),
            catalog: watch::Sender::new(catalog),
        })
    }

    pub(crate) fn metadata(&self) -> watch::Receiver<Arc<Metadata>> {
        self.metadata.subscribe()
    }

    pub(crate) fn catalog(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    fn publish(&mut self, state: State) {
        // The catalog goes first, so that whoever sees a pipeline finds its modules.
        self.catalog.send_replace(state.image.catalog.clone());
        if !Arc::ptr_eq(&state.image.metadata, &self.state.image.metadata) {
            self.metadata.send_replace(state.image.metadata.clone());
        }
        self.state = state;
    }
}

async fn saved_snapshot(store: &Store) -> Result<Option<Snapshot>, Error> {
    let snapshot = store.load(|txn| {
        let Some(meta) = Slot::SNAPSHOT_META.get(txn)? else { return Ok(None) };
        let image = Slot::SNAPSHOT_IMAGE.get(txn)?.ok_or("its snapshot has no image")?;
        Ok(Some(Snapshot {
            meta,
            snapshot: SnapshotData { image, chunks: modules::all_chunks(txn, CHUNKS)? },
        }))
    });
    snapshot.await
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SavedSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.state.position.last_log_id, self.state.position.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(APPLY_BATCH);
        while let Some(batch) = batches.next().await {
            let (entries, responders): (Vec<_>, Vec<_>) =
                batch.into_iter().collect::<io::Result<_>>()?;
            let mut state = self.state.clone();
            let applied = self.store.run(move |store| {
                let replies: Result<Vec<_>, _> =
                    entries.into_iter().map(|entry| state.apply(store, entry)).collect();
                Ok((replies?, state))
            });
            let (replies, state) = applied.await?;
            self.publish(state);
            for (responder, reply) in responders.into_iter().zip(replies) {
                if let Some(responder) = responder {
                    responder.send(reply);
                }
            }
        }
        Ok(())
    }

    /// Saves the snapshot here and now, while no entry is being applied. In the builder's own task,
    /// the sweep could take a newer module's chunks, or the image overwrite a newer snapshot.
    async fn get_snapshot_builder(&mut self) -> SavedSnapshot {
        let state = self.state.clone();
        let saved = self.store.save(move |txn| state.save(txn)).await;
        SavedSnapshot(saved.map(|()| self.store.clone()))
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        data: SnapshotData,
    ) -> io::Result<()> {
        let state = State { position: meta.clone(), image: data.image };
        let installed = self.store.save(move |txn| {
            txn.open_table(CHUNKS)?.retain(|_, _| false)?;
            for chunk in data.chunks {
                modules::write_chunk(txn, CHUNKS, &chunk?)?;
            }
            state.image.catalog.verify(txn)?;
            state.save(txn)?;
            Ok(state)
        });
        let state = installed.await?;
        self.publish(state);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(saved_snapshot(&self.store).await?)
    }
}

/// Where a snapshot has just been saved, or why it could not be.
pub(crate) struct SavedSnapshot(Result<Store, Error>);

impl RaftSnapshotBuilder<Types> for SavedSnapshot {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        saved_snapshot(&self.0.clone()?)
            .await?
            .ok_or_else(|| io::Error::other("the saved snapshot is gone"))
    }
}
