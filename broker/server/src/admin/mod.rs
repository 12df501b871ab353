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
mod rights;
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
pub(crate) use letters::locate as locate_letters;
pub use messages::*;
pub(crate) use modules::{UploadMemory, Uploading};
pub(crate) use rights::Guarded;
pub(crate) use status::{cluster_id, report as cluster_report};
pub(crate) use topics::{DeleteError, delete, describe as describe_topics};
pub(crate) use versions::{condemn, history};

use crate::access::{Caller, Denied};
use crate::api::Call;
use crate::connection::{Hangup, Reply};
use crate::node::{Node, NotLoaded, ProposeError};

/// The largest request is a chunk of a module. Decoding can take many times a request's size.
const MAX_REQUEST_BYTES: usize = 8 << 20;

/// Starts on one request. A chunk is taken at once, since the next one builds on it.
pub(crate) async fn dispatch(
    call: Call,
    key: i16,
    payload: Bytes,
    uploading: &mut Uploading,
) -> Result<Reply, Hangup> {
    Ok(match key {
        UploadChunk::KEY => {
            let answer =
                async { uploading.take(&call.caller, admit(&call, &payload)?).await }.await;
            Box::pin(std::future::ready(Ok(encode(&call, answer).into())))
        }
        Apply::KEY => serve(call, payload, |caller, mut request: Apply| async move {
            sign(&mut request.manner, &caller);
            apply(&caller, request).await
        }),
        Rollback::KEY => serve(call, payload, |caller, mut request: Rollback| {
            sign(&mut request.manner, &caller);
            versions::rollback(caller, request)
        }),
        History::KEY => report(call, payload, versions::history),
        FillStatus::KEY => report(call, payload, versions::fill_status),
        Trial::KEY => report(call, payload, trial::run),
        ListModules::KEY => serve(call, payload, |caller, _: ListModules| plugins::list(caller)),
        Download::KEY => report(call, payload, plugins::download),
        PluginLog::KEY => report(call, payload, plugins::log),
        LookUp::KEY => report(call, payload, lookup::look_up),
        LocateLetters::KEY => serve(call, payload, letters::locate),
        Redrive::KEY => serve(call, payload, redrive::step),
        SendLetter::KEY => serve(call, payload, letters::send),
        Clean::KEY => serve(call, payload, cleaning::clean),
        Preview::KEY => report(call, payload, cleaning::preview),
        Describe::KEY => serve(call, payload, topics::describe),
        DeleteTopic::KEY => serve(call, payload, |caller, request: DeleteTopic| async move {
            let topic = find(&caller.node.view().metadata, &request.topic)?.clone();
            let deleted = delete(&caller, &topic, request.force).await;
            deleted.map_err(|error| Failure::Failed(error.to_string()))
        }),
        ClusterStatus::KEY => serve(call, payload, status::report),
        StartMoves::KEY => serve(call, payload, nodes::start_moves),
        FinishMoves::KEY => {
            serve(call, payload, |caller, _: FinishMoves| nodes::finish_moves(caller))
        }
        RemoveNode::KEY => serve(call, payload, nodes::remove),
        SetVoter::KEY => serve(call, payload, nodes::set_voter),
        _ => return Err(Hangup::Client(format!("the API key {key} is unknown"))),
    })
}

/// Puts what the node knows of a change's author beside their own words.
fn sign(manner: &mut Manner, Caller { node, user, host, .. }: &Caller) {
    let claimed: String = manner.by.chars().take(100).collect();
    manner.by = match node.enforces_acls() {
        true => format!("{user} ({claimed}) from {host}"),
        false => format!("{claimed} from {host}"),
    };
}

fn serve<R, F>(
    call: Call,
    payload: Bytes,
    handle: impl FnOnce(Arc<Caller>, R) -> F + Send + 'static,
) -> Reply
where
    R: Request + Guarded + Send,
    F: Future<Output = Result<R::Response, Failure>> + Send,
{
    Box::pin(async move {
        let answer = async { handle(call.caller.clone(), admit(&call, &payload)?).await }.await;
        Ok(encode(&call, answer).into())
    })
}

/// The same for a request whose answer does not depend on who asks.
fn report<R, F>(call: Call, payload: Bytes, handle: fn(Arc<Node>, R) -> F) -> Reply
where
    R: Request + Guarded + Send + 'static,
    F: Future<Output = Result<R::Response, Failure>> + Send + 'static,
{
    serve(call, payload, move |caller, request| handle(caller.node.clone(), request))
}

/// Decodes a request, if its caller may make it.
fn admit<R: Request + Guarded>(call: &Call, payload: &[u8]) -> Result<R, Failure> {
    if payload.len() > MAX_REQUEST_BYTES {
        let bytes = payload.len();
        return Err(Failure::Invalid(format!(
            "the request has {bytes} bytes, and the limit is {MAX_REQUEST_BYTES}"
        )));
    }
    let mut decoder = rmp_serde::Deserializer::from_read_ref(payload);
    decoder.set_max_depth(32);
    let request = R::deserialize(&mut decoder)
        .map_err(|cause| Failure::Invalid(format!("the request cannot be read: {cause}")))?;
    request.authorize(&call.caller)?;
    Ok(request)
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

impl From<NotLoaded> for Failure {
    fn from(error: NotLoaded) -> Failure {
        match error {
            NotLoaded::Refused(refusal) => Failure::Invalid(refusal.to_string()),
            NotLoaded::Unreadable(error) => Failure::Failed(error.to_string()),
        }
    }
}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Failure {
        Failure::Denied(denied.to_string())
    }
}
