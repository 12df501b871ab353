//! AlterClientQuotas. Each entity succeeds or fails by itself. A quota that would do nothing is refused.

use kafka_protocol::messages::alter_client_quotas_request::{EntryData as Wanted, OpData};
use kafka_protocol::messages::alter_client_quotas_response::{EntityData, EntryData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use weirlog_cluster::Command;
use weirlog_cluster::access::{AccessChange, CLIENT_ID_TYPE, Entity, Flow, Name, USER_TYPE};

use super::errors::verdict;
use super::{ApiError, Call, repeated};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AlterClientQuotasRequest,
) -> Result<Response, Hangup> {
    let (admitted, mut entries) =
        (call.caller.needs(Operation::AlterConfigs, On::Cluster), Vec::new());
    for wanted in &request.entries {
        let altered = async {
            admitted.clone()?;
            alter(&call, wanted, request.validate_only).await
        };
        let (code, message) = verdict(altered.await);
        let entity = wanted.entity.iter().map(|part| {
            EntityData::default()
                .with_entity_type(part.entity_type.clone())
                .with_entity_name(part.entity_name.clone())
        });
        let entry = EntryData::default().with_entity(entity.collect());
        entries.push(entry.with_error_code(code).with_error_message(message));
    }
    if admitted.is_ok() && !request.validate_only {
        call.spread().await;
    }
    call.respond(&AlterClientQuotasResponse::default().with_entries(entries))
}

async fn alter(call: &Call, wanted: &Wanted, validate_only: bool) -> Result<(), ApiError> {
    let mut entity = Entity::default();
    for part in &wanted.entity {
        let name = match &*part.entity_type {
            USER_TYPE => &mut entity.user,
            CLIENT_ID_TYPE => &mut entity.client_id,
            _ => return Err(ApiError::invalid_request("only users and client ids have quotas")),
        };
        if *name != Name::Unstated {
            return Err(ApiError::invalid_request("an entity type is named twice"));
        }
        *name = part.entity_name.as_ref().map_or(Name::Default, |it| Name::Is(it.to_string()));
    }
    let rates: Vec<_> = wanted.ops.iter().map(rate).collect::<Result<_, _>>()?;
    if !repeated(rates.iter().map(|(flow, _)| flow)).is_empty() {
        return Err(ApiError::invalid_request("a quota is named twice"));
    }
    let command = Command::Access(AccessChange::Quotas { entity, rates });
    call.node.quorum.metadata().rehearse(&command)?;
    if !validate_only {
        call.caller.propose(command).await?;
    }
    Ok(())
}

fn rate(op: &OpData) -> Result<(Flow, Option<u64>), ApiError> {
    let flow = Flow::ALL.into_iter().find(|flow| flow.key() == &*op.key).ok_or_else(|| {
        ApiError::invalid_request("the only quotas are producer_byte_rate and consumer_byte_rate")
    })?;
    if op.remove {
        return Ok((flow, None));
    }
    if op.value.fract() != 0.0 || !(1.0..=i64::MAX as f64).contains(&op.value) {
        return Err(ApiError::invalid_request(
            "a quota is a whole number of bytes a second, from 1 up",
        ));
    }
    Ok((flow, Some(op.value as u64)))
}
