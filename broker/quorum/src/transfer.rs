//! A snapshot's way to another node, in parts of bounded size. The modules wait in a table of their
//! own, and nothing is installed unless every part came, in order.

use std::time::Duration;

use bytes::Bytes;
use openraft::raft::SnapshotResponse;
use redb::Durability;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::machine::SnapshotData;
use crate::message::{Contact, Request, decode, encode};
use crate::modules::{self, CHUNK_BYTES, Chunk};
use crate::network::Network;
use crate::store::{INCOMING_CHUNKS, Store};
use crate::types::{LogId, Raft, Snapshot, SnapshotMeta, Types, Vote};

const MAX_IMAGE_BYTES: usize = 1 << 30;
const PART_TIMEOUT: Duration = Duration::from_secs(10);
const INSTALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    place: Place,
    content: Content,
}

/// Which part of which transfer.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Place {
    vote: Vote,
    last_log_id: Option<LogId>,
    number: u64,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Image(Bytes),
    Chunk(Chunk),
    End(SnapshotMeta),
}

type Installed = Option<SnapshotResponse<Types>>;

pub(crate) async fn send(
    network: &Network,
    to: Contact,
    vote: Vote,
    Snapshot { meta, snapshot: SnapshotData { image, mut chunks } }: Snapshot,
) -> Result<SnapshotResponse<Types>, String> {
    let mut place = Place { vote, last_log_id: meta.last_log_id, number: 0 };
    let mut send = |content, timeout| {
        let part = Part { place, content };
        place.number += 1;
        network.call::<Installed>(&to, Request::Snapshot(part), timeout)
    };
    let image = spawn_blocking(move || encode(&image)).await.map_err(text)??;
    for piece in image.chunks(CHUNK_BYTES) {
        send(Content::Image(image.slice_ref(piece)), PART_TIMEOUT).await?;
    }
    while let (Some(chunk), rest) =
        spawn_blocking(move || (chunks.next(), chunks)).await.map_err(text)?
    {
        chunks = rest;
        send(Content::Chunk(chunk.map_err(text)?), PART_TIMEOUT).await?;
    }
    let installed = send(Content::End(meta), INSTALL_TIMEOUT).await?;
    installed.ok_or_else(|| "the snapshot was not installed".to_owned())
}

/// The snapshot that is arriving.
#[derive(Default)]
pub(crate) struct Incoming {
    expected: Option<Place>,
    image: Vec<u8>,
}

impl Incoming {
    /// This must not be cancelled, or its write could land amid those of the next transfer.
    pub(crate) async fn take(
        &mut self,
        raft: &Raft,
        store: &Store,
        Part { place, content }: Part,
    ) -> Result<Installed, String> {
        if place.number == 0 {
            self.image.clear();
            discard_chunks(store).await?;
        } else if self.expected != Some(place) {
            return Err(format!("part {} of a snapshot came out of turn", place.number));
        }
        self.expected = None;
        match content {
            Content::Image(piece) if self.image.len() + piece.len() > MAX_IMAGE_BYTES => {
                let len = std::mem::take(&mut self.image).len() + piece.len();
                return Err(format!(
                    "metadata of {len} bytes or more is over the limit of {MAX_IMAGE_BYTES} bytes"
                ));
            }
            Content::Image(piece) => self.image.extend_from_slice(&piece),
            Content::Chunk(chunk) => {
                let staged = store.run(move |store| {
                    store.write(Durability::None, |txn| {
                        modules::write_chunk(txn, INCOMING_CHUNKS, &chunk)
                    })
                });
                staged.await.map_err(text)?;
            }
            Content::End(meta) => {
                let image = std::mem::take(&mut self.image);
                let snapshot = store.load(move |txn| {
                    let chunks = modules::all_chunks(txn, INCOMING_CHUNKS)?;
                    Ok(SnapshotData { image: decode(&image)?, chunks })
                });
                let snapshot = Snapshot { meta, snapshot: snapshot.await.map_err(text)? };
                let installed = raft.install_full_snapshot(place.vote, snapshot).await;
                discard_chunks(store).await?;
                return installed.map(Some).map_err(text);
            }
        }
        self.expected = Some(Place { number: place.number + 1, ..place });
        Ok(None)
    }
}

async fn discard_chunks(store: &Store) -> Result<(), String> {
    let emptied = store.save(|txn| Ok(txn.open_table(INCOMING_CHUNKS)?.retain(|_, _| false)?));
    emptied.await.map_err(text)
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
