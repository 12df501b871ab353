//! JoinGroup: waits until the group's next generation begins.

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use weirlog_cluster::groups::{Answer, GroupError, Join, JoinRefusal, Joined, Profile};

use super::Call;
use super::groups::{error_code, text};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_REBALANCE_TIMEOUT: i16 = 1;
const FIRST_VERSION_THAT_TAKES_AN_ID: i16 = 4;
const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;
const FIRST_VERSION_THAT_SKIPS_ASSIGNMENT: i16 = 9;

pub(super) async fn handle(mut call: Call, request: JoinGroupRequest) -> Result<Response, Hangup> {
    let no_protocol = (call.version < FIRST_VERSION_WITH_NULL_PROTOCOL).then(Default::default);
    let refusal = JoinGroupResponse::default().with_protocol_name(no_protocol);
    if let Err(denied) = call.caller.needs(Operation::Read, On::Group(&request.group_id)) {
        return call.respond(&refusal.with_error_code(denied.code()));
    }
    let response = match join(&mut call, request).await {
        Ok(joined) => {
            let members = joined.members.into_iter().map(|member| {
                JoinGroupResponseMember::default()
                    .with_member_id(text(member.id))
                    .with_group_instance_id(member.instance_id.map(text))
                    .with_metadata(member.metadata)
            });
            JoinGroupResponse::default()
                .with_generation_id(joined.generation)
                .with_protocol_type(Some(text(joined.protocol_type)))
                .with_protocol_name(Some(text(joined.protocol)))
                .with_leader(text(joined.leader))
                .with_skip_assignment(joined.skip_assignment)
                .with_member_id(text(joined.member_id))
                .with_members(members.collect())
        }
        Err(JoinRefusal { error, member_id }) => {
            refusal.with_error_code(error_code(&error)).with_member_id(text(member_id))
        }
    };
    call.respond(&response)
}

async fn join(call: &mut Call, request: JoinGroupRequest) -> Result<Joined, JoinRefusal> {
    let (node, member_id) = (&call.node, request.member_id.to_string());
    let allowed_ms =
        node.config.group_min_session_timeout_ms..=node.config.group_max_session_timeout_ms;
    if request.group_id.is_empty() {
        return Err(JoinRefusal { error: GroupError::InvalidGroupId, member_id });
    }
    if !u64::try_from(request.session_timeout_ms).is_ok_and(|ms| allowed_ms.contains(&ms)) {
        return Err(JoinRefusal { error: GroupError::InvalidSessionTimeout, member_id });
    }
    let shard = node.groups().of(&request.group_id).await?;

    let protocols = request
        .protocols
        .iter()
        .map(|it| (it.name.to_string(), Bytes::copy_from_slice(&it.metadata)));
    let profile = Profile {
        instance_id: request.group_instance_id.as_ref().map(|id| id.to_string()),
        client_id: std::mem::take(&mut call.client_id).to_string(),
        // As Java prints an address, which is what Kafka's tools show.
        client_host: format!("/{}", call.caller.host),
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: match call.version >= FIRST_VERSION_WITH_REBALANCE_TIMEOUT {
            true => request.rebalance_timeout_ms,
            false => request.session_timeout_ms,
        },
        protocols: protocols.collect(),
    };
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|_| GroupError::Unavailable)?;
    let join = Join {
        member_id,
        nonce: uuid::Builder::from_random_bytes(random).into_uuid().to_string(),
        protocol_type: request.protocol_type.to_string(),
        profile,
        takes_member_id: call.version >= FIRST_VERSION_THAT_TAKES_AN_ID,
        can_skip_assignment: call.version >= FIRST_VERSION_THAT_SKIPS_ASSIGNMENT,
    };
    let ((), awaited) = shard.ask(node, |groups, ticket, now| {
        groups.join(&request.group_id, join, ticket, now);
        Ok(())
    })?;

    // The wait may take minutes, and the request's frame is not kept for it.
    let member_id = request.member_id.to_string();
    drop(request);
    match awaited.answer().await {
        Some(Answer::Join(answer)) => answer,
        _ => Err(JoinRefusal { error: GroupError::NotCoordinator, member_id }),
    }
}
