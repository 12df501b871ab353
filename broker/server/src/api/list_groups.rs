//! ListGroups: the groups that this node coordinates. A client asks every node.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::Call;
use super::groups::{code, text};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

/// The type of every group here.
const CLASSIC: &str = "classic";

pub(super) async fn handle(call: Call, request: ListGroupsRequest) -> Result<Response, Hangup> {
    let states: BTreeSet<_> =
        request.states_filter.iter().map(|state| state.trim().to_lowercase()).collect();
    let types = &request.types_filter;
    let wants_classic =
        types.is_empty() || types.iter().any(|kind| kind.eq_ignore_ascii_case(CLASSIC));

    let (shards, mut listed) = (call.node.groups().all().await, Vec::new());
    for shard in shards.iter().flatten().filter(|_| wants_classic) {
        // A shard that has just closed has no groups here any more.
        let _ = shard.read(|groups| {
            for (id, state, protocol_type) in groups.list() {
                if states.is_empty() || states.contains(&state.name().to_lowercase()) {
                    let group = ListedGroup::default()
                        .with_group_id(text(id).into())
                        .with_protocol_type(text(protocol_type))
                        .with_group_state(state.name().into())
                        .with_group_type(CLASSIC.into());
                    listed.push(group);
                }
            }
        });
    }
    if !call.caller.may(Operation::Describe, On::Cluster) {
        listed.retain(|it| call.caller.may(Operation::Describe, On::Group(&it.group_id)));
    }
    call.respond(&ListGroupsResponse::default().with_error_code(code(&shards)).with_groups(listed))
}
