//! IncrementalAlterConfigs: changes some settings of a topic, a node or the cluster, and keeps the rest.

use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::Call;
use super::configs::{self, Alteration};
use super::errors::verdict;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: IncrementalAlterConfigsRequest,
) -> Result<Response, Hangup> {
    let wanted = request.resources.iter().map(|resource| Alteration {
        kind: resource.resource_type,
        name: &resource.resource_name,
        changes: resource
            .configs
            .iter()
            .map(|config| (config.name.as_str(), config.config_operation, &config.value))
            .collect(),
    });
    let outcomes = configs::alter(&call, wanted.collect(), true, request.validate_only).await;
    let responses = request.resources.iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = verdict(outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    call.respond(&IncrementalAlterConfigsResponse::default().with_responses(responses.collect()))
}
