//! A topic's share of the threads that run plugins, so that one topic cannot take them all.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::node::Node;

pub(crate) struct TopicThreads {
    shares: Arc<Semaphore>,
    /// How many jobs run or wait. It signals only the end of a rush.
    jobs: watch::Sender<usize>,
    /// This many are a rush: half the threads.
    rush: usize,
}

/// Counts a job until whoever asked for it goes on, and so has had the chance to ask for the next.
struct Job<'t>(&'t TopicThreads);

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.0.jobs.send_if_modified(|jobs| std::mem::replace(jobs, *jobs - 1) == self.0.rush);
    }
}

impl TopicThreads {
    pub fn new(threads: usize) -> TopicThreads {
        let (shares, jobs) = (Arc::new(Semaphore::new(threads)), watch::Sender::new(0));
        TopicThreads { shares, jobs, rush: threads.div_ceil(2) }
    }

    /// Once begun, the work finishes.
    pub async fn run<T: Send + 'static>(
        &self,
        node: &Node,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.jobs.send_if_modified(|jobs| (*jobs += 1, false).1);
        let _job = Job(self);
        let share = self.shares.clone().acquire_owned().await;
        node.compute(move || (share, work()).1).await
    }

    /// Waits for a rush to end, if there is one, but no longer than `patience`.
    pub async fn lull(&self, patience: Duration) {
        let _ = timeout(patience, self.jobs.subscribe().wait_for(|jobs| *jobs < self.rush)).await;
    }
}
