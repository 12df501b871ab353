//! ListConfigResources: what DescribeConfigs can be asked about.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Call;
use super::configs::{BROKER, BROKER_LOGGER, RESOURCE_TYPES, TOPIC};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: ListConfigResourcesRequest,
) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::DescribeConfigs, On::Cluster) {
        return call
            .respond(&ListConfigResourcesResponse::default().with_error_code(denied.code()));
    }
    let (kinds, mut response) = (request.resource_types, ListConfigResourcesResponse::default());
    if !kinds.iter().all(|kind| RESOURCE_TYPES.contains(kind)) {
        return call.respond(&response.with_error_code(ResponseError::UnsupportedVersion.code()));
    }
    let metadata = call.node.quorum.metadata();
    // Version 0 lists only subscriptions to client metrics, of which there are none.
    let is_wanted = |kind: &i8| call.version > 0 && (kinds.is_empty() || kinds.contains(kind));
    for kind in [BROKER_LOGGER, BROKER, TOPIC].into_iter().filter(is_wanted) {
        let active = metadata.brokers().iter().filter(|(_, broker)| broker.is_active());
        let names: Vec<String> = match kind {
            TOPIC => metadata.topics().map(|topic| topic.name.to_string()).collect(),
            _ => active.map(|(id, _)| id.to_string()).collect(),
        };
        response.config_resources.extend(names.into_iter().map(|name| {
            ConfigResource::default().with_resource_type(kind).with_resource_name(name.into())
        }));
    }
    call.respond(&response)
}
