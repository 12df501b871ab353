//! A shipment of parcels, for the leader of their destination. It is answered once they are committed.

use weirlog_records::Position;

use super::{Answered, Inquiry, Leader};
use crate::partition::Shipment;

impl Inquiry for Shipment {
    const KIND: u16 = 3;
    type Answer = Position;

    async fn answer(self, at: Leader) -> Answered<Position> {
        Ok(at.replica.deliver(&at.node, self, at.deadline).await?)
    }
}
