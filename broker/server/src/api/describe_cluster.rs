//! DescribeCluster: the cluster's id and its brokers, as Metadata gives them, and on request the fenced too.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};
use kafka_protocol::protocol::StrBytes;

use super::metadata::cluster_operations;
use super::{ApiError, Call};
use crate::admin;
use crate::connection::Hangup;
use crate::response::Response;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub(super) async fn handle(
    call: Call,
    request: DescribeClusterRequest,
) -> Result<Response, Hangup> {
    let mut response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKER_ENDPOINT {
        let kind = match request.endpoint_type {
            CONTROLLER_ENDPOINT => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let error = ApiError::new(kind, "this is a broker's endpoint, and describes brokers only");
        return call
            .respond(&response.with_error_code(error.code()).with_error_message(error.text()));
    }
    let (me, metadata) = (call.node.id, call.node.view().metadata.clone());
    for (id, broker) in metadata.brokers() {
        if let Some(address) = call.caller.way_to(broker)
            && (broker.is_active() || *id == me || request.include_fenced_brokers)
        {
            response.brokers.push(
                DescribeClusterBroker::default()
                    .with_broker_id(BrokerId(id.0))
                    .with_host(StrBytes::from_string(address.host.clone()))
                    .with_port(address.port.into())
                    .with_rack(broker.endpoint.rack.clone().map(StrBytes::from_string))
                    .with_is_fenced(request.include_fenced_brokers && !broker.is_active()),
            );
        }
    }
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&call.caller);
    }
    response.cluster_id = StrBytes::from_string(admin::cluster_id(&metadata));
    // Any node takes a request that is meant for the controller, so each names itself.
    call.respond(&response.with_controller_id(BrokerId(me.0)))
}
