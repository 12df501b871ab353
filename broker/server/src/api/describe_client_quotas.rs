//! DescribeClientQuotas: the quotas whose entities match a filter.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use weirlog_cluster::access::{CLIENT_ID_TYPE, Entity, Name, USER_TYPE};

use super::errors::verdict;
use super::groups::text;
use super::{ApiError, Call, repeated};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

/// Kafka has quotas on these too, and its tools list them.
const IP_TYPE: &str = "ip";
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

pub(super) async fn handle(
    call: Call,
    request: DescribeClientQuotasRequest,
) -> Result<Response, Hangup> {
    let mut response = DescribeClientQuotasResponse::default().with_entries(None);
    let found = describe(&call, &request).map(|entries| response.entries = Some(entries));
    (response.error_code, response.error_message) = verdict(found);
    call.respond(&response)
}

fn describe(
    call: &Call,
    request: &DescribeClientQuotasRequest,
) -> Result<Vec<EntryData>, ApiError> {
    call.caller.needs(Operation::DescribeConfigs, On::Cluster)?;
    request.components.iter().try_for_each(check)?;
    if !repeated(request.components.iter().map(|it| &it.entity_type)).is_empty() {
        return Err(ApiError::invalid_request("an entity type is named twice"));
    }
    let is_wanted = |entity: &Entity| {
        let is_met = |wanted: &ComponentData| {
            entity.parts().any(|(kind, name)| {
                kind == &*wanted.entity_type
                    && match (wanted.match_type, name) {
                        (EXACT, Name::Is(name)) => wanted._match.as_deref() == Some(name),
                        (kind, name) => kind == ANY || kind == DEFAULT && *name == Name::Default,
                    }
            })
        };
        request.components.iter().all(is_met)
            && (!request.strict || entity.parts().count() == request.components.len())
    };
    let quotas = call.node.quorum.metadata().access().quotas.clone();
    let entries = quotas.iter().filter(|(entity, _)| is_wanted(entity)).map(|(entity, rates)| {
        let parts = entity.parts().map(|(kind, name)| {
            let name = if let Name::Is(name) = name { Some(text(name)) } else { None };
            EntityData::default().with_entity_type(kind.into()).with_entity_name(name)
        });
        let values = rates.iter().map(|(flow, rate)| {
            ValueData::default().with_key(flow.key().into()).with_value(*rate as f64)
        });
        EntryData::default().with_entity(parts.collect()).with_values(values.collect())
    });
    Ok(entries.collect())
}

fn check(component: &ComponentData) -> Result<(), ApiError> {
    if ![USER_TYPE, CLIENT_ID_TYPE, IP_TYPE].contains(&&*component.entity_type) {
        return Err(ApiError::new(ResponseError::UnsupportedVersion, "the entity type is unknown"));
    }
    match (component.match_type, &component._match) {
        (EXACT, Some(_)) | (DEFAULT | ANY, None) => Ok(()),
        _ => Err(ApiError::invalid_request("an exact match takes a name, and no other does")),
    }
}
