//! ApiVersions: which APIs the broker speaks, and which features it has.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::Request;
use weirlog_wire::APIS;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_FEATURES: i16 = 3;
/// At level 2, a client that knows KIP-890 takes a new epoch for each transaction.
const TRANSACTIONS: (&str, i16) = ("transaction.version", 2);

pub(super) async fn handle(
    call: Call,
    request: Option<ApiVersionsRequest>,
) -> Result<Response, Hangup> {
    call.respond(&answer(call.version, request))
}

/// A request of an unknown version is `None`. Its client is told the versions that it may try.
pub(crate) fn answer(version: i16, request: Option<ApiVersionsRequest>) -> ApiVersionsResponse {
    let is_named = |request: &ApiVersionsRequest| {
        is_software_name(&request.client_software_name)
            && is_software_name(&request.client_software_version)
    };
    let error = match request {
        None => Some(ResponseError::UnsupportedVersion),
        Some(request) if version >= 3 && !is_named(&request) => Some(ResponseError::InvalidRequest),
        Some(_) => None,
    };
    let listed = APIS.iter().filter(|api| match error {
        None => true,
        Some(ResponseError::UnsupportedVersion) => api.key == ApiVersionsRequest::KEY,
        Some(_) => false,
    });
    let apis = listed.map(|api| {
        ApiVersion::default()
            .with_api_key(api.key)
            .with_min_version(api.min_version)
            .with_max_version(api.max_version)
    });
    let error_code = error.map_or(0, |error| error.code());
    let mut response =
        ApiVersionsResponse::default().with_error_code(error_code).with_api_keys(apis.collect());
    if error.is_none() && version >= FIRST_VERSION_WITH_FEATURES {
        let (name, level) = TRANSACTIONS;
        let supported = SupportedFeatureKey::default().with_name(name.into());
        let finalized = FinalizedFeatureKey::default().with_name(name.into());
        response.supported_features =
            vec![supported.with_min_version(level).with_max_version(level)];
        response.finalized_features =
            vec![finalized.with_min_version_level(level).with_max_version_level(level)];
        response.finalized_features_epoch = 0;
    }
    response
}

fn is_software_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '.' || c == '-')
}
