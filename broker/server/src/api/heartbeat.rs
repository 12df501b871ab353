//! Heartbeat: renews a member's session, and tells it of a rebalance.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use weirlog_cluster::groups::{Claim, GroupError};

use super::Call;
use super::groups::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: HeartbeatRequest) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::Read, On::Group(&request.group_id)) {
        return call.respond(&HeartbeatResponse::default().with_error_code(denied.code()));
    }
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let outcome = match call.node.groups().of_named(&request.group_id).await {
        // Sessions start when loading ends, so the member may carry on.
        Err(GroupError::Loading) => Ok(()),
        shard => shard.and_then(|shard| {
            shard
                .change(&call.node, |groups, now| groups.heartbeat(&request.group_id, claim, now))?
        }),
    };
    call.respond(&HeartbeatResponse::default().with_error_code(code(&outcome)))
}
