//! LeaveGroup: removes members, so that the others need not wait for their sessions to end.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::Call;
use super::groups::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_BATCHED_VERSION: i16 = 3;

pub(super) async fn handle(call: Call, request: LeaveGroupRequest) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::Read, On::Group(&request.group_id)) {
        return call.respond(&LeaveGroupResponse::default().with_error_code(denied.code()));
    }
    let is_batched = call.version >= FIRST_BATCHED_VERSION;
    let leaving = match is_batched {
        true => request
            .members
            .iter()
            .map(|it| (&*it.member_id, it.group_instance_id.as_deref()))
            .collect(),
        false => vec![(&*request.member_id, None)],
    };
    let outcomes = call.node.groups().of_named(&request.group_id).await.and_then(|shard| {
        shard.change(&call.node, |groups, now| groups.leave(&request.group_id, &leaving, now))
    });
    let response = LeaveGroupResponse::default();
    call.respond(&match outcomes {
        Ok(outcomes) if is_batched => {
            let members = request.members.into_iter().zip(outcomes).map(|(member, outcome)| {
                MemberResponse::default()
                    .with_member_id(member.member_id)
                    .with_group_instance_id(member.group_instance_id)
                    .with_error_code(code(&outcome))
            });
            response.with_members(members.collect())
        }
        outcomes => response.with_error_code(code(&outcomes.and_then(|only| only[0]))),
    })
}
