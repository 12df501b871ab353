//! Which of Kafka's error codes each failure is. The code decides whether a client retries.

use std::fmt::Display;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::access::AccessError;
use weirlog_cluster::settings::SettingError;
use weirlog_cluster::{Refusal, SequenceError};
use weirlog_records::BatchError;

use crate::access::Denied;
use crate::admin::DeleteError;
use crate::node::{Absent, ProposeError};
use crate::partition::{BadRecord, Flaw, PartitionError, Rejection};
use crate::replica::WaitError;

/// Well within the 32 KiB that a string may have in the older versions.
const MAX_MESSAGE_CHARS: usize = 2000;

/// A failure, as a client is told of it.
#[derive(Clone, Debug)]
pub(super) struct ApiError {
    pub kind: Code,
    pub message: String,
    /// The records to blame, if it is a batch that was refused for them.
    pub bad_records: Vec<BadRecord>,
}

impl ApiError {
    pub fn new(kind: Code, message: impl Display) -> ApiError {
        let message = message.to_string().chars().take(MAX_MESSAGE_CHARS).collect();
        ApiError { kind, message, bad_records: Vec::new() }
    }

    pub fn invalid_request(message: impl Display) -> ApiError {
        ApiError::new(Code::InvalidRequest, message)
    }

    pub fn code(&self) -> i16 {
        self.kind.code()
    }

    pub fn text(self) -> Option<StrBytes> {
        Some(StrBytes::from_string(self.message))
    }
}

impl From<Denied> for ApiError {
    /// It repeats no name, since a request can have a denial for each few of its bytes.
    fn from(denied: Denied) -> ApiError {
        ApiError::new(denied.error(), format_args!("the user {}", denied.lack()))
    }
}

impl From<Absent> for ApiError {
    fn from(absent: Absent) -> ApiError {
        let kind = match absent {
            Absent::Unknown => Code::UnknownTopicOrPartition,
            Absent::Elsewhere | Absent::Opening => Code::NotLeaderOrFollower,
            Absent::Offline(_) => Code::KafkaStorageError,
        };
        ApiError::new(kind, absent)
    }
}

impl From<PartitionError> for ApiError {
    fn from(error: PartitionError) -> ApiError {
        let kind = match &error {
            PartitionError::NotLeader => Code::NotLeaderOrFollower,
            PartitionError::FencedEpoch => Code::FencedLeaderEpoch,
            PartitionError::UnknownEpoch => Code::UnknownLeaderEpoch,
            PartitionError::OutOfRange => Code::OffsetOutOfRange,
            PartitionError::EndUnknown | PartitionError::Uncompacted => Code::OffsetNotAvailable,
            PartitionError::Rejected(rejection) => rejection_code(rejection),
            PartitionError::Sequence(SequenceError::Fenced { .. }) => Code::InvalidProducerEpoch,
            PartitionError::Sequence(SequenceError::OutOfOrder { .. }) => {
                Code::OutOfOrderSequenceNumber
            }
            PartitionError::StaleMarker => Code::TransactionCoordinatorFenced,
            // Every client takes this code to mean that nothing was written, and tries again.
            PartitionError::Sequence(SequenceError::TooManyProducers)
            | PartitionError::Unvouched(_)
            | PartitionError::Contested { .. }
            | PartitionError::Busy(_)
            | PartitionError::Unavailable(_) => Code::NotEnoughReplicas,
            PartitionError::Log(_)
            | PartitionError::DiskFull
            | PartitionError::IdsLost { .. }
            | PartitionError::Ids(_)
            | PartitionError::Ledger(_)
            | PartitionError::StageFault(_)
            | PartitionError::StageHeld(_)
            | PartitionError::CommittedDiverged => Code::KafkaStorageError,
        };
        let mut told = ApiError::new(kind, &error);
        if let PartitionError::Rejected(Rejection::Records(bad_records)) = error {
            told.bad_records = bad_records;
        }
        told
    }
}

fn rejection_code(rejection: &Rejection) -> Code {
    let is_misdated = |bad: &BadRecord| matches!(bad.flaw, Flaw::Timestamp { .. });
    match rejection {
        Rejection::Batch(
            BatchError::Crc { .. } | BatchError::Length(_) | BatchError::Magic(3..),
        ) => Code::CorruptMessage,
        Rejection::Batch(BatchError::UnknownCodec(_)) => Code::UnsupportedCompressionType,
        Rejection::Batch(BatchError::DecompressedTooLarge { .. })
        | Rejection::TooLarge { .. }
        | Rejection::TooManyRecords(_) => Code::MessageTooLarge,
        Rejection::Records(bad) if bad.iter().any(is_misdated) => Code::InvalidTimestamp,
        Rejection::Batch(_) | Rejection::Invalid(_) | Rejection::Records(_) => Code::InvalidRecord,
        Rejection::LogAppendTime => Code::InvalidTimestamp,
        Rejection::Undeletable => Code::PolicyViolation,
        Rejection::OutsideTransaction => Code::InvalidTxnState,
    }
}

impl From<WaitError> for ApiError {
    fn from(error: WaitError) -> ApiError {
        match error {
            WaitError::TimedOut => ApiError::new(Code::RequestTimedOut, error),
            WaitError::Partition(error) => error.into(),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> ApiError {
        let kind = match refusal {
            Refusal::InvalidName { .. } | Refusal::NameCollision { .. } => {
                Code::InvalidTopicException
            }
            Refusal::TopicExists { .. } => Code::TopicAlreadyExists,
            Refusal::UnknownTopic => Code::UnknownTopicOrPartition,
            Refusal::InvalidPartitions { .. }
            | Refusal::FewerPartitions { .. }
            | Refusal::NoMorePartitions { .. } => Code::InvalidPartitions,
            Refusal::InvalidReplicationFactor { .. } | Refusal::ReplicationFactorChanged { .. } => {
                Code::InvalidReplicationFactor
            }
            Refusal::LeadershipOver | Refusal::PipelineReplaced => Code::NotLeaderOrFollower,
            Refusal::InvalidAssignment { .. } | Refusal::InvalidNewReplicas { .. } => {
                Code::InvalidReplicaAssignment
            }
            Refusal::InvalidSetting { .. }
            | Refusal::UnstatedSetting { .. }
            | Refusal::OwnDeadLetterTopic { .. } => Code::InvalidConfig,
            // Kafka gives most wrong settings of a node another code than those of a topic.
            Refusal::InvalidNodeSetting(
                SettingError::Invalid { .. } | SettingError::ReadOnly { .. },
            ) => Code::InvalidRequest,
            Refusal::InvalidNodeSetting(_) => Code::InvalidConfig,
            Refusal::DeadLetterTopicInUse { .. } | Refusal::Internal { .. } => {
                Code::PolicyViolation
            }
            Refusal::ElectionNotNeeded => Code::ElectionNotNeeded,
            Refusal::PreferredLeaderNotInSync => Code::PreferredLeaderNotAvailable,
            Refusal::NoReplicaActive => Code::EligibleLeadersNotAvailable,
            Refusal::NoReassignment => Code::NoReassignmentInProgress,
            Refusal::Access(AccessError::NoCredential { .. }) => Code::ResourceNotFound,
            Refusal::Access(AccessError::TooMany { .. }) => Code::PolicyViolation,
            Refusal::Access(AccessError::Invalid(_))
            | Refusal::NodeIdInUse { .. }
            | Refusal::UnknownNode { .. }
            | Refusal::StaleNode { .. }
            | Refusal::NodeHoldsReplicas { .. }
            | Refusal::LastNode { .. }
            | Refusal::TopicChanged { .. }
            | Refusal::MissingModule { .. }
            | Refusal::TooFewNodesLeft { .. } => Code::InvalidRequest,
        };
        ApiError::new(kind, refusal)
    }
}

impl From<ProposeError> for ApiError {
    fn from(error: ProposeError) -> ApiError {
        match error {
            ProposeError::Refused(refusal) => refusal.into(),
            ProposeError::Quorum(error) => ApiError::new(Code::RequestTimedOut, error),
        }
    }
}

impl From<DeleteError> for ApiError {
    fn from(error: DeleteError) -> ApiError {
        match error {
            DeleteError::Undelivered(_) => ApiError::new(Code::PolicyViolation, error),
            DeleteError::Propose(error) => error.into(),
        }
    }
}

/// The code and the message with which a part of a request is answered.
pub(super) fn verdict<T>(outcome: Result<T, ApiError>) -> (i16, Option<StrBytes>) {
    outcome.err().map_or((0, None), |error| (error.code(), error.text()))
}
