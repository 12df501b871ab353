//! Weirlog's own APIs, which the CLI reaches through private keys on the Kafka port.

mod client;
mod messages;
mod modules;
mod nodes;
mod status;
mod topics;

use std::sync::Arc;

use bytes::Bytes;
use weirlog_wire::encode_private_response;

pub(crate) use client::Failure;
pub use client::{Error, call, module_hash, upload};
use messages::UploadChunk;
pub use messages::{
    Apply, ClusterReport, ClusterStatus, CopyProgress, DeleteTopic, Describe, FinishMoves,
    MoveReport, NodeReport, PartitionReport, PartitionStatus, RemoveNode, Request, SetVoter,
    StartMoves, TopicReport,
};
pub(crate) use modules::Uploading;
pub(crate) use status::cluster_id;
pub(crate) use topics::{DeleteError, apply, delete};

use crate::api::Call;
use crate::connection::{Hangup, Reply};
use crate::node::{Node, ProposeError};

/// Starts on one request. A chunk is taken at once, since the next one builds on it.
pub(crate) async fn dispatch(
    call: Call,
    key: i16,
    payload: Bytes,
    uploading: &mut Uploading,
) -> Result<Reply, Hangup> {
    Ok(match key {
        UploadChunk::KEY => {
            let answer = async { uploading.take(&call.node, decode(&payload)?).await }.await;
            Box::pin(std::future::ready(Ok(encode(&call, answer).into())))
        }
        Apply::KEY => {
            serve(call, payload, |node, request| async move { apply(&node, request).await })
        }
        Describe::KEY => {
            serve(
                call,
                payload,
                |node, request| async move { topics::describe(&node, request).await },
            )
        }
        DeleteTopic::KEY => serve(call, payload, |node, request: DeleteTopic| async move {
            let topic = node
                .view()
                .topic(&request.topic)
                .ok_or_else(|| no_such_topic(&request.topic))?
                .topic
                .clone();
            delete(&node, &topic, request.force)
                .await
                .map_err(|error| Failure::Failed(error.to_string()))
        }),
        ClusterStatus::KEY => {
            serve(
                call,
                payload,
                |node, _: ClusterStatus| async move { status::report(&node).await },
            )
        }
        StartMoves::KEY => serve(call, payload, nodes::start_moves),
        FinishMoves::KEY => serve(call, payload, |node, _: FinishMoves| nodes::finish_moves(node)),
        RemoveNode::KEY => serve(call, payload, nodes::remove),
        SetVoter::KEY => serve(call, payload, nodes::set_voter),
        _ => return Err(Hangup::Client(format!("the API key {key} is unknown"))),
    })
}

fn serve<R, F>(
    call: Call,
    payload: Bytes,
    handle: impl FnOnce(Arc<Node>, R) -> F + Send + 'static,
) -> Reply
where
    R: Request + Send,
    F: Future<Output = Result<R::Response, Failure>> + Send,
{
    Box::pin(async move {
        let answer = async { handle(call.node.clone(), decode(&payload)?).await }.await;
        Ok(encode(&call, answer).into())
    })
}

/// The largest request is a chunk of a module. Decoding can take many times a request's size.
const MAX_REQUEST_BYTES: usize = 8 << 20;

fn decode<R: Request>(payload: &[u8]) -> Result<R, Failure> {
    if payload.len() > MAX_REQUEST_BYTES {
        let bytes = payload.len();
        return Err(Failure::Invalid(format!(
            "the request has {bytes} bytes, and the limit is {MAX_REQUEST_BYTES}"
        )));
    }
    let mut decoder = rmp_serde::Deserializer::from_read_ref(payload);
    decoder.set_max_depth(32);
    R::deserialize(&mut decoder)
        .map_err(|cause| Failure::Invalid(format!("the request cannot be read: {cause}")))
}

fn encode<T: serde::Serialize>(call: &Call, answer: Result<T, Failure>) -> Bytes {
    encode_private_response(
        call.correlation_id,
        &rmp_serde::to_vec_named(&answer).expect("an answer is plain data"),
    )
}

fn no_such_topic(name: &str) -> Failure {
    Failure::Failed(format!("topic {name:?} does not exist"))
}

impl From<ProposeError> for Failure {
    fn from(error: ProposeError) -> Failure {
        match error {
            ProposeError::Refused(refusal) => Failure::Invalid(refusal.to_string()),
            ProposeError::Quorum(error) => Failure::Failed(error.to_string()),
        }
    }
}
