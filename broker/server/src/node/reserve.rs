//! Keeps some of the disk back in a file, for when the rest is full.
//!
//! It takes writes to make room: a checkpoint before old segments go, and metadata before a topic does.
//! So on a full disk the node gives the file up and takes no record, until it can have the file again.
//! Groups and transactions get some of that room, since a consumer cannot join without a write.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use tokio::time::sleep;

use super::repair::drop_spare_copies;
use super::{Node, TEND_INTERVAL};
use crate::data_dir::DataDir;

const RESERVE_BYTES: u64 = 16 << 20;
/// The disk is full when this much is left, and no longer when as much again as the reserve is.
const FULL_BYTES: u64 = RESERVE_BYTES / 2;
const SPENT_BYTES: u64 = RESERVE_BYTES / 4;
const ROOMY_BYTES: u64 = 2 * RESERVE_BYTES;

fn free_bytes(dir: &Path) -> u64 {
    statvfs(dir).map_or(u64::MAX, |it| it.f_bavail * it.f_frsize)
}

/// A start takes writes too, so on a full disk the file goes before anything is opened.
pub(crate) fn make_room(data_dir: &DataDir) {
    if free_bytes(data_dir.path()) < FULL_BYTES {
        give_up(&data_dir.reserve());
    }
}

pub(super) async fn run(node: Arc<Node>) {
    let mut was_full = None;
    loop {
        let mut free = free_bytes(&node.logs_dir);
        let is_full = match was_full {
            Some(false) => free < FULL_BYTES,
            None if node.reserve.exists() => free < FULL_BYTES,
            Some(true) | None => free < ROOMY_BYTES,
        };
        if was_full != Some(is_full) {
            if is_full {
                tracing::error!(
                    "the disk of {:?} is full, and takes no record until {} MiB are free",
                    node.logs_dir,
                    ROOMY_BYTES >> 20
                );
            } else if was_full.is_some() {
                tracing::info!("the disk has room again");
            }
            node.storage.is_disk_full.store(is_full, Relaxed);
            let path = node.reserve.clone();
            node.on_disk(move || if is_full { give_up(&path) } else { keep(&path) }).await;
            free = free_bytes(&node.logs_dir);
        }
        node.storage.is_reserve_spent.store(free < SPENT_BYTES, Relaxed);
        if is_full {
            let remover = node.clone();
            node.on_disk(move || drop_spare_copies(&remover)).await;
        }
        was_full = Some(is_full);
        sleep(TEND_INTERVAL).await;
    }
}

fn keep(path: &Path) {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let kept =
        file.and_then(|file| Ok(fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES)?));
    if let Err(cause) = kept {
        tracing::warn!("no room is kept for when the disk is full, as {path:?} failed: {cause}");
    }
}

fn give_up(path: &Path) {
    // It is absent if the node was started on a full disk.
    let _ = fs::remove_file(path);
}
