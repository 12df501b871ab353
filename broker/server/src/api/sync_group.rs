//! SyncGroup: waits until the leader's assignment is stored, and gives a member its share.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use weirlog_cluster::groups::{Answer, Claim, GroupError, Sync, Synced};

use super::Call;
use super::groups::{code, text};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_PROTOCOL: i16 = 5;

pub(super) async fn handle(mut call: Call, request: SyncGroupRequest) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::Read, On::Group(&request.group_id)) {
        return call.respond(&SyncGroupResponse::default().with_error_code(denied.code()));
    }
    let outcome = sync(&mut call, request).await;
    let response = SyncGroupResponse::default().with_error_code(code(&outcome));
    call.respond(&match outcome {
        Ok(synced) => response
            .with_protocol_type(Some(text(synced.protocol_type)))
            .with_protocol_name(Some(text(synced.protocol)))
            .with_assignment(synced.assignment),
        Err(_) => response,
    })
}

async fn sync(call: &mut Call, request: SyncGroupRequest) -> Result<Synced, GroupError> {
    let (protocol_type, protocol) =
        (request.protocol_type.as_deref(), request.protocol_name.as_deref());
    if call.version >= FIRST_VERSION_WITH_PROTOCOL && protocol_type.and(protocol).is_none() {
        return Err(GroupError::InconsistentProtocol);
    }
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let assignments =
        request.assignments.iter().map(|it| (&*it.member_id, &*it.assignment)).collect();
    let shard = call.node.groups().of_named(&request.group_id).await?;
    let ((), awaited) = shard.ask(&call.node, |groups, ticket, now| {
        groups.sync(
            &request.group_id,
            Sync { claim, protocol_type, protocol, assignments },
            ticket,
            now,
        );
        Ok(())
    })?;

    // The wait may take minutes, and the request's frame is not kept for it.
    drop((request, std::mem::take(&mut call.client_id)));
    match awaited.answer().await {
        Some(Answer::Sync(answer)) => answer,
        _ => Err(GroupError::NotCoordinator),
    }
}
