//! Reads a topic's dead letters, from all the topics that its kept versions have sent them to.

use std::time::Duration;

use weirlog_pipeline::Letter;
use weirlog_server::admin::{self, LetterLog, LetterPlaces, LocateLetters};

use super::{Bootstrap, Consumed, Consumer, Session, connect, describe};
use crate::terminal::note;

/// A broker bears with a partition that has no leader for a while, and there may be several.
const LOCATE_TIMEOUT: Duration = Duration::from_secs(120);

/// A topic's dead letters, up to where they ended when they were located.
pub struct Letters<'a> {
    bootstrap: &'a Bootstrap,
    topic: &'a str,
    patience: Duration,
    places: LetterPlaces,
}

/// A dead letter, and where it is.
pub struct Found<'a> {
    pub consumed: Consumed<'a>,
    pub letter: Letter<'a>,
    pub is_redriven: bool,
}

impl<'a> Letters<'a> {
    pub async fn locate(
        bootstrap: &'a Bootstrap,
        topic: &'a str,
        patience: Duration,
    ) -> anyhow::Result<Letters<'a>> {
        let mut client = connect(bootstrap).await?;
        describe(&mut client, topic).await?;
        client.set_timeout(LOCATE_TIMEOUT);
        let places = admin::call(&mut client, &LocateLetters { topic: topic.to_owned() }).await?;
        for doubt in &places.doubts {
            note(format!("note: some dead letters may be missing, because of {doubt}"));
        }
        Ok(Letters { bootstrap, topic, patience, places })
    }

    /// The partitions that may hold them.
    pub fn logs(&self) -> &[LetterLog] {
        &self.places.logs
    }

    /// Hands each to `take`, partition by partition.
    pub async fn read(
        &self,
        take: &mut impl FnMut(Found<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for log in self.logs().iter().filter(|log| !log.offsets.is_empty()) {
            let session = Session::open(self.bootstrap, &log.topic, false, self.patience).await?;
            let mut sift = async |consumed: Consumed<'_>| {
                let Some(letter) = Letter::of(self.topic, consumed.record) else { return Ok(()) };
                let taken = self.places.redriven.get(letter.partition().0 as usize);
                let is_redriven =
                    taken.is_some_and(|it| it.contains(log.partition, consumed.offset));
                take(Found { consumed, letter, is_redriven })
            };
            Consumer::new(session)
                .read(log.partition.index, log.offsets.clone(), &mut sift)
                .await?;
        }
        Ok(())
    }
}
