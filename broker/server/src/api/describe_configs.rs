//! DescribeConfigs: the settings in force, and where each comes from.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::{Encodable, StrBytes};
use weirlog_cluster::settings::Described;
use weirlog_cluster::{Metadata, Resource};

use super::configs::{self, RESOURCE_TYPES};
use super::{ApiError, Call};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

/// A few bytes can ask for kilobytes, as often as they like. This is enough for every topic.
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(super) async fn handle(
    call: Call,
    request: DescribeConfigsRequest,
) -> Result<Response, Hangup> {
    let metadata = call.node.quorum.metadata();
    // In Kafka, one unknown type fails every resource.
    let mut kinds = request.resources.iter().map(|resource| resource.resource_type);
    let unknown = kinds.find(|kind| !RESOURCE_TYPES.contains(kind));
    let (mut bytes, mut known) = (0, BTreeMap::new());
    let results = request.resources.iter().map(|wanted| {
        let described = match unknown {
            Some(kind) => {
                Err(ApiError::invalid_request(format_args!("unknown resource type {kind}")))
            }
            None if bytes > MAX_ANSWER_BYTES => Err(ApiError::invalid_request(format_args!(
                "the answer is over {MAX_ANSWER_BYTES} bytes; ask for less at a time"
            ))),
            None => describe(&call, &metadata, wanted, &mut known),
        };
        let mut result = DescribeConfigsResult::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name.clone());
        match described {
            Ok(all) => result.configs = all.into_iter().map(|one| entry(one, &request)).collect(),
            Err(error) => (result.error_code, result.error_message) = (error.code(), error.text()),
        }
        bytes += result.compute_size(call.version).unwrap_or_default();
        result
    });
    call.respond(&DescribeConfigsResponse::default().with_results(results.collect()))
}

/// Long lists are slow to read, so a resource is read once, however often it is named.
fn describe(
    call: &Call,
    metadata: &Metadata,
    wanted: &DescribeConfigsResource,
    known: &mut BTreeMap<Resource, Vec<Described>>,
) -> Result<Vec<Described>, ApiError> {
    let on = configs::guard(wanted.resource_type, &wanted.resource_name);
    call.caller.needs(Operation::DescribeConfigs, on)?;
    let resource = configs::resource(&call.node, wanted.resource_type, &wanted.resource_name)?;
    let Some(resource) = resource else { return Ok(Vec::new()) };
    let all = match known.entry(resource.clone()) {
        Entry::Occupied(all) => all.into_mut(),
        Entry::Vacant(place) => place.insert(configs::describe(&call.node, metadata, &resource)?),
    };
    let keys = wanted.configuration_keys.as_deref().unwrap_or_default();
    let is_wanted = |name| keys.is_empty() || keys.iter().any(|key| key.as_str() == name);
    Ok(all.iter().filter(|one| is_wanted(one.name)).cloned().collect())
}

fn entry(described: Described, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let (setting, source) = (described.setting, described.source());
    let synonyms = described.synonyms.into_iter().filter(|_| request.include_synonyms).map(|one| {
        DescribeConfigsSynonym::default()
            .with_name(one.name.into())
            .with_value(Some(one.value.into()))
            .with_source(one.source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(described.name.into())
        .with_value(described.value.map(StrBytes::from_string))
        .with_read_only(described.is_read_only)
        .with_config_source(source as i8)
        .with_synonyms(synonyms.collect())
        .with_config_type(setting.kind() as i8)
        .with_documentation(request.include_documentation.then(|| setting.documentation().into()))
}
