//! DescribeGroups: each group's state and members.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};
use weirlog_cluster::groups::Description;

use super::Call;
use super::groups::{Allowance, code, text};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 6;
/// The state of a group that does not exist.
const DEAD: &str = "Dead";

pub(super) async fn handle(call: Call, request: DescribeGroupsRequest) -> Result<Response, Hangup> {
    let (lookup, mut allowance) = (call.node.groups(), Allowance::new(&call.node));
    let mut described = Vec::new();
    for id in request.groups {
        let blank = DescribedGroup::default();
        if let Err(denied) = call.caller.needs(Operation::Describe, On::Group(&id)) {
            described.push(blank.with_group_id(id).with_error_code(denied.code()));
            continue;
        }
        let mut group = match lookup.of(&id).await.and_then(|it| it.read(|all| all.describe(&id))) {
            Ok(Some(description)) => describe(description, &mut allowance)?,
            Ok(None) if call.version < FIRST_VERSION_WITH_GROUP_NOT_FOUND => {
                blank.with_group_state(DEAD.into())
            }
            Ok(None) => blank
                .with_group_state(DEAD.into())
                .with_error_code(ResponseError::GroupIdNotFound.code())
                .with_error_message(Some(text(format!("Group {} not found.", id.as_str())))),
            refused => blank.with_error_code(code(&refused)),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = call.caller.operations(On::Group(&id));
        }
        described.push(group.with_group_id(id));
    }
    call.respond(&DescribeGroupsResponse::default().with_groups(described))
}

fn describe(group: Description, allowance: &mut Allowance) -> Result<DescribedGroup, Hangup> {
    allowance.spend(group.protocol_type.len() + group.protocol.len())?;
    let members = group.members.into_iter().map(|member| {
        let names = member.id.len()
            + member.client_id.len()
            + member.instance_id.as_ref().map_or(0, String::len);
        allowance.spend(names + member.metadata.len() + member.assignment.len())?;
        Ok(DescribedGroupMember::default()
            .with_member_id(text(member.id))
            .with_group_instance_id(member.instance_id.map(text))
            .with_client_id(text(member.client_id))
            .with_client_host(text(member.client_host))
            .with_member_metadata(member.metadata)
            .with_member_assignment(member.assignment))
    });
    Ok(DescribedGroup::default()
        .with_members(members.collect::<Result<_, Hangup>>()?)
        .with_group_state(group.state.name().into())
        .with_protocol_type(text(group.protocol_type))
        .with_protocol_data(text(group.protocol)))
}
