//! A node on a free loopback port, with the means to stop it kindly or not.

mod batches;
mod cluster;
mod peer;
mod plugins;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use weirlog_log::disk::{Disk, MemoryDisk, Operation};
use weirlog_pipeline::TopicSpec;
use weirlog_server::{Config, Server};

pub use batches::*;
pub use cluster::*;
pub use peer::*;
pub use plugins::*;
pub use settings::*;

/// How long a test waits for what must happen.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Refuses at once what would otherwise be held for seconds.
pub const NO_PUSHBACK: (&str, &str) = ("weirlog.pushback.ms", "0");
pub const EAGER_CHECKPOINTS: (&str, &str) = ("weirlog.checkpoint.interval.ms", "20");

pub struct Broker {
    pub server: Server,
    pub config: Config,
    pub plugins: Arc<Plugins>,
    /// Unused by a broker that is on the real disk.
    pub disk: MemoryDisk,
    pub dir: TempDir,
}

impl Broker {
    /// A node whose partitions are in memory.
    pub async fn start(settings: &[(&str, &str)], topics: &[TopicSpec]) -> Broker {
        Broker::start_with(settings, topics, |_| {}).await
    }

    /// The same, after `change` has had its way with how the node is started.
    pub async fn start_with(
        settings: &[(&str, &str)],
        topics: &[TopicSpec],
        change: impl FnOnce(&mut Config),
    ) -> Broker {
        Broker::start_on(Some(MemoryDisk::default()), settings, topics, change).await
    }

    pub async fn on_real_disk(topics: &[TopicSpec]) -> Broker {
        Broker::start_on(None, &[], topics, |_| {}).await
    }

    async fn start_on(
        disk: Option<MemoryDisk>,
        settings: &[(&str, &str)],
        topics: &[TopicSpec],
        change: impl FnOnce(&mut Config),
    ) -> Broker {
        let (dir, plugins) = (tempfile::tempdir().unwrap(), Arc::<Plugins>::default());
        let mut config = Config::new(dir.path());
        config.settings.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        if let Some(disk) = &disk {
            config.disk = Arc::new(disk.clone());
        }
        change(&mut config);
        let mut first = config.clone();
        (first.topics, first.modules) = (topics.to_vec(), vec![Bytes::from_static(MODULE)]);
        let server = Server::start(first, plugins.clone()).await.unwrap();
        Broker { server, config, plugins, disk: disk.unwrap_or_default(), dir }
    }

    pub async fn connect(&self) -> Peer {
        Peer::connect(self.server.address()).await
    }

    /// Stops the node cleanly, lets `meanwhile` at its data folder, and starts it again.
    pub async fn restart(mut self, meanwhile: impl FnOnce(&Path)) -> Broker {
        self.server.shutdown().await.unwrap();
        meanwhile(self.dir.path());
        self.server = Server::start(self.config.clone(), self.plugins.clone()).await.unwrap();
        self
    }

    /// Starts the node again from what a power cut now would leave. The seed 0 leaves only what was
    /// synced. `ids.redb` is copied as it stands, so no checkpoint may be writing ids meanwhile.
    pub async fn power_cut(mut self, mut seed: u64) -> Broker {
        let ids = std::fs::read(self.dir.path().join("ids.redb")).unwrap();
        let left = self.disk.after_power_cut(|choices| {
            seed = seed.wrapping_mul(0xd134_2543_de82_ef95);
            (seed >> 33) as usize % choices
        });
        self.heal();
        (self.config.disk, self.disk) = (Arc::new(left.clone()), left);
        self.restart(|dir| std::fs::write(dir.join("ids.redb"), ids).unwrap()).await
    }

    /// Fails an operation on every file whose path, from its partition's folder on, holds `part`.
    pub fn fail(&self, failing: Operation, part: &'static str) {
        let logs = self.logs();
        self.disk.fail_when(move |operation, path| {
            let is_named = |name: &Path| name.to_string_lossy().contains(part);
            operation == failing && path.strip_prefix(&logs).is_ok_and(is_named)
        });
    }

    pub fn heal(&self) {
        self.disk.fail_when(|_, _| false);
    }

    pub fn logs(&self) -> PathBuf {
        self.dir.path().join("logs")
    }

    /// How many files in a partition's folder have this ending.
    pub fn count_files(&self, partition: &str, ending: &str) -> usize {
        let disk: &dyn Disk = &*self.config.disk;
        let names = disk.list(&self.logs().join(partition)).unwrap();
        names.iter().filter(|name| name.ends_with(ending)).count()
    }
}

/// Waits until a condition holds.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("never: {what}"));
}
