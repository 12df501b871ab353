//! What the APIs of transactions share: how they name a producer, and their error codes.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages;
use weirlog_cluster::transactions::TransactionError;
use weirlog_records::{Incarnation, ProducerEpoch, ProducerId};

/// A voucher is void if a marker comes while it is being asked for, as that of the last transaction may.
pub(super) const MAX_VOUCHERS: usize = 3;

/// The first version of most of them that knows PRODUCER_FENCED.
pub(super) const FIRST_VERSION_WITH_FENCED: i16 = 2;

pub(super) fn incarnation(id: messages::ProducerId, epoch: i16) -> Incarnation {
    Incarnation { id: ProducerId(id.0), epoch: ProducerEpoch(epoch) }
}

/// The fields with which an answer names a producer, or none.
pub(super) fn fields(producer: Option<Incarnation>) -> (messages::ProducerId, i16) {
    let (id, epoch) = producer.map_or((-1, -1), |it| (it.id.0, it.epoch.0));
    (id.into(), epoch)
}

/// The code for a coordinator's answer to a client, which may or may not know PRODUCER_FENCED.
pub(super) fn code<T>(outcome: &Result<T, TransactionError>, knows_fenced: bool) -> i16 {
    outcome.as_ref().err().map_or(0, |error| error_code(error, knows_fenced).code())
}

fn error_code(error: &TransactionError, knows_fenced: bool) -> Code {
    use TransactionError::*;
    match error {
        NotCoordinator => Code::NotCoordinator,
        Loading | NeedsProducerId => Code::CoordinatorLoadInProgress,
        Unavailable | OutOfMemory => Code::CoordinatorNotAvailable,
        Concurrent => Code::ConcurrentTransactions,
        InvalidId => Code::InvalidRequest,
        InvalidTimeout => Code::InvalidTransactionTimeout,
        TooLarge => Code::UnknownServerError,
        UnknownProducer => Code::InvalidProducerIdMapping,
        Fenced if knows_fenced => Code::ProducerFenced,
        Fenced => Code::InvalidProducerEpoch,
        InvalidState | NotAdded => Code::InvalidTxnState,
    }
}

/// The code for a write that its coordinator did not vouch for, unless the write may just be sent again.
/// The client may or may not know TRANSACTION_ABORTABLE.
pub(super) fn refusal(error: TransactionError, knows_abortable: bool) -> Option<Code> {
    use TransactionError::*;
    match error {
        NotCoordinator | Loading | NeedsProducerId | Unavailable | OutOfMemory | Concurrent => None,
        NotAdded if knows_abortable => Some(Code::TransactionAbortable),
        error => Some(error_code(&error, false)),
    }
}
