//! Short names for reading and changing settings.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::{Answer, Peer, answer};

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);
pub const T: Resource = (2, "t");
pub const NODE_1: Resource = (4, "1");
pub const EVERY_NODE: Resource = (4, "");

/// A setting's name, what is done to it, and with what.
pub type Change<'a> = (&'a str, i8, Option<&'a str>);
pub const SET: i8 = 0;
pub const DELETE: i8 = 1;

pub fn describe_request(resources: &[Resource]) -> DescribeConfigsRequest {
    let resource = |&(kind, name): &Resource| {
        DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name.to_owned().into())
            .with_configuration_keys(None)
    };
    DescribeConfigsRequest::default().with_resources(resources.iter().map(resource).collect())
}

pub fn alter_request((kind, name): Resource, changes: &[Change]) -> IncrementalAlterConfigsRequest {
    let config = |&(name, operation, value): &Change| {
        AlterableConfig::default()
            .with_name(name.to_owned().into())
            .with_config_operation(operation)
            .with_value(value.map(|value| value.to_owned().into()))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name.to_owned().into())
        .with_configs(changes.iter().map(config).collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

impl Peer {
    pub async fn alter(&mut self, resource: Resource<'_>, changes: &[Change<'_>]) -> Answer<()> {
        let response = self.call(&alter_request(resource, changes)).await.unwrap();
        answer(response.responses[0].error_code, ())
    }

    pub async fn set(&mut self, resource: Resource<'_>, name: &str, value: &str) {
        self.alter(resource, &[(name, SET, Some(value))]).await.unwrap();
    }

    pub async fn unset(&mut self, resource: Resource<'_>, name: &str) {
        self.alter(resource, &[(name, DELETE, None)]).await.unwrap();
    }

    pub async fn settings(&mut self, resource: Resource<'_>) -> Vec<DescribeConfigsResourceResult> {
        let result = self.call(&describe_request(&[resource])).await.unwrap().results.remove(0);
        answer(result.error_code, result.configs).unwrap()
    }

    /// A setting's value and the number of its source, as `VALUE from SOURCE`.
    pub async fn setting(&mut self, resource: Resource<'_>, name: &str) -> String {
        let found = self.settings(resource).await.into_iter().find(|it| it.name.as_str() == name);
        let found = found.unwrap();
        format!("{} from {}", found.value.as_deref().unwrap_or("null"), found.config_source)
    }
}
