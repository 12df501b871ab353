//! DeleteGroups: removes groups that have no members, with their offsets.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::Call;
use super::groups::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: DeleteGroupsRequest) -> Result<Response, Hangup> {
    let (lookup, mut seen, mut begun) = (call.node.groups(), BTreeSet::new(), Vec::new());
    for id in request.groups_names {
        if !seen.insert(id.clone()) {
            continue;
        }
        let asked = async {
            call.caller.needs(Operation::Delete, On::Group(&id)).map_err(|denied| denied.code())?;
            let change = call.caller.change(format!("delete group {:?}", id.as_str()));
            let asked = lookup.of(&id).await.and_then(|shard| {
                shard.ask(&call.node, |groups, ticket, now| groups.delete(&id, ticket, now))
            });
            Ok((change, asked))
        };
        let asked = asked.await;
        begun.push((id, asked));
    }
    let mut results = Vec::new();
    for (id, asked) in begun {
        let error_code = match asked {
            Ok((change, asked)) => code(&change.settle(async { asked?.1.written().await }.await)),
            Err(denial) => denial,
        };
        results.push(DeletableGroupResult::default().with_group_id(id).with_error_code(error_code));
    }
    call.respond(&DeleteGroupsResponse::default().with_results(results))
}
