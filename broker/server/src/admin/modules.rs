//! Receives a module in chunks. The cluster sees it only when it is whole and matches its hash.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use weirlog_quorum::MAX_MODULE_BYTES;

use super::Failure;
use super::messages::{Upload, UploadChunk};
use crate::access::Caller;

// These crates cannot share one constant.
const _: () = assert!(MAX_MODULE_BYTES == weirlog_pipeline::file::MAX_MODULE_BYTES);

/// Room for the parts of modules that a node holds.
pub(crate) struct UploadMemory(Arc<Semaphore>);

impl Default for UploadMemory {
    fn default() -> UploadMemory {
        UploadMemory(Arc::new(Semaphore::new(16 * MAX_MODULE_BYTES)))
    }
}

/// The part of a module that has come over one connection.
#[derive(Default)]
pub(crate) struct Uploading {
    received: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Uploading {
    pub(super) async fn take(
        &mut self,
        caller: &Caller,
        piece: UploadChunk,
    ) -> Result<Upload, Failure> {
        let failed = |error: weirlog_quorum::Error| Failure::Failed(error.to_string());
        let node = &caller.node;
        let Uploading { mut received, room } = std::mem::take(self);
        drop(room);
        if node.quorum.has_module(piece.hash).map_err(failed)? {
            return Ok(Upload { stored: true });
        }
        if piece.module_bytes > MAX_MODULE_BYTES {
            let bytes = piece.module_bytes;
            return Err(Failure::Invalid(format!(
                "the module has {bytes} bytes, and the limit is {MAX_MODULE_BYTES}"
            )));
        }
        received.truncate(piece.at);
        if received.len() != piece.at || piece.at + piece.chunk.len() > piece.module_bytes {
            return Err(Failure::Invalid("the module's chunks came out of order".to_owned()));
        }
        let room = node.upload_memory.0.clone().try_acquire_many_owned(piece.module_bytes as u32);
        let room =
            room.or(Err(Failure::Failed("too many uploads are under way; try again".into())))?;
        received.reserve_exact(piece.module_bytes - received.len());
        received.shrink_to(piece.module_bytes);
        received.extend_from_slice(&piece.chunk);
        if received.len() < piece.module_bytes {
            *self = Uploading { received, room: Some(room) };
            return Ok(Upload { stored: false });
        }
        let change = caller.change(format!("upload module {}", piece.hash));
        change
            .settle(node.quorum.store_module(piece.hash, received.into()).await)
            .map_err(failed)?;
        Ok(Upload { stored: true })
    }
}
