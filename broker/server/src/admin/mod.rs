//! Weirlog's own APIs, which the CLI reaches through private keys on the Kafka port.

mod apply;
mod cleaning;
mod client;
mod dangers;
mod id_space;
mod letters;
mod lookup;
mod messages;
mod modules;
mod nodes;
mod plugins;
mod redrive;
mod status;
mod topics;
mod trial;
mod versions;

use std::sync::Arc;

use bytes::Bytes;
use weirlog_cluster::{Metadata, Topic};
use weirlog_wire::encode_private_response;

pub(crate) use apply::apply;
pub(crate) use client::Failure;
pub use client::{Error, call, module_hash, upload};
pub use messages::*;
pub(crate) use modules::Uploading;
pub(crate) use status::cluster_id;
pub(crate) use topics::{DeleteError, delete};
pub(crate) use versions::condemn;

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
    let host = call.client_host;
    let signed = move |manner: &mut Manner| {
        manner.by = format!("{} from {host}", manner.by.chars().take(100).collect::<String>());
    };
    Ok(match key {
        UploadChunk::KEY => {
            let answer = async { uploading.take(&call.node, decode(&payload)?).await }.await;
            Box::pin(std::future::ready(Ok(encode(&call, answer).into())))
        }
        Apply::KEY => serve(call, payload, move |node, mut request: Apply| async move {
            signed(&mut request.manner);
            apply(&node, request).await
        }),
        Rollback::KEY => serve(call, payload, move |node, mut request: Rollback| {
            signed(&mut request.manner);
            versions::rollback(node, request)
        }),
        History::KEY => serve(call, payload, versions::history),
        FillStatus::KEY => serve(call, payload, versions::fill_status),
        Trial::KEY => serve(call, payload, trial::run),
        ListModules::KEY => serve(call, payload, |node, _: ListModules| plugins::list(node)),
        Download::KEY => serve(call, payload, plugins::download),
        PluginLog::KEY => serve(call, payload, plugins::log),
        LookUp::KEY => serve(call, payload, lookup::look_up),
        LocateLetters::KEY => serve(call, payload, letters::locate),
        Redrive::KEY => serve(call, payload, redrive::step),
        SendLetter::KEY => serve(call, payload, letters::send),
        Clean::KEY => serve(call, payload, cleaning::clean),
        Preview::KEY => serve(call, payload, cleaning::preview),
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

fn find<'m>(metadata: &'m Metadata, name: &str) -> Result<&'m Arc<Topic>, Failure> {
    metadata.topic(name).ok_or_else(|| no_such_topic(name))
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
