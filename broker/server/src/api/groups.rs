//! The coordinators' words, as they go on the wire.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::groups::GroupError;

use crate::connection::Hangup;
use crate::node::Node;

/// Kafka's code for an outcome.
pub(super) fn code<T>(outcome: &Result<T, GroupError>) -> i16 {
    outcome.as_ref().err().map_or(0, error_code)
}

pub(super) fn error_code(error: &GroupError) -> i16 {
    let code = match error {
        GroupError::NotCoordinator => Code::NotCoordinator,
        GroupError::Loading => Code::CoordinatorLoadInProgress,
        GroupError::Unavailable => Code::CoordinatorNotAvailable,
        GroupError::ProducerFenced => Code::InvalidProducerEpoch,
        // When the client tries again, the transaction's coordinator says what has become of it.
        GroupError::Overtaken => Code::CoordinatorLoadInProgress,
        GroupError::InvalidGroupId => Code::InvalidGroupId,
        GroupError::NotFound => Code::GroupIdNotFound,
        GroupError::NotEmpty => Code::NonEmptyGroup,
        GroupError::MaxSizeReached => Code::GroupMaxSizeReached,
        GroupError::UnknownMember => Code::UnknownMemberId,
        GroupError::MemberIdRequired => Code::MemberIdRequired,
        GroupError::FencedInstance => Code::FencedInstanceId,
        GroupError::IllegalGeneration => Code::IllegalGeneration,
        GroupError::RebalanceInProgress => Code::RebalanceInProgress,
        GroupError::InconsistentProtocol => Code::InconsistentGroupProtocol,
        GroupError::InvalidSessionTimeout => Code::InvalidSessionTimeout,
        GroupError::Subscribed => Code::GroupSubscribedToTopic,
        GroupError::MetadataTooLarge => Code::OffsetMetadataTooLarge,
        GroupError::InvalidRequest | GroupError::TooLarge => Code::UnknownServerError,
    };
    code.code()
}

pub(super) fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// Bounds a response, which a small request could make huge by naming one thing many times.
pub(super) struct Allowance {
    left_bytes: usize,
    limit_bytes: usize,
}

impl Allowance {
    /// What an entry of a response takes in memory, beside its strings and bytes.
    const ENTRY_BYTES: usize = 128;

    /// Enough to show all that the coordinator can hold.
    pub fn new(node: &Node) -> Allowance {
        let limit_bytes = node.config.groups_memory_bytes.max(node.config.socket_request_max_bytes);
        Allowance { left_bytes: limit_bytes, limit_bytes }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Hangup> {
        let too_much = || {
            Hangup::Client(format!(
                "it asked for more than {} bytes about groups or transactions at once",
                self.limit_bytes
            ))
        };
        self.left_bytes =
            self.left_bytes.checked_sub(Self::ENTRY_BYTES + bytes).ok_or_else(too_much)?;
        Ok(())
    }
}
