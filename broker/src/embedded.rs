//! A throwaway broker inside another program.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use tokio::sync::oneshot;
use weirlog_pipeline::file::PipelineFile;
use weirlog_server::Config;

use crate::exit::explain;
use crate::node::block_on;
use crate::policies::WasmLoader;
use crate::{node, pipeline_file};

/// One node on a free loopback port, with a temporary data folder. Dropping it stops it, and deletes that.
///
/// It has threads of its own, so it serves an async test and a plain one alike. A group does not wait
/// for more members before it first assigns.
#[derive(Debug)]
pub struct Broker {
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// Why a [`Broker`] did not start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Broker {
    /// Starts one with no topics. It creates a topic when a producer asks for it.
    pub fn start() -> Result<Broker, Error> {
        Broker::launch(PipelineFile::default())
    }

    /// Starts one whose topics match a pipeline file.
    pub fn with_pipeline(file: impl AsRef<Path>) -> Result<Broker, Error> {
        let read = pipeline_file::read(file.as_ref()).result;
        Broker::launch(read.map_err(|error| Error(error.to_string()))?)
    }

    /// What a client takes as `bootstrap.servers`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn launch(file: PipelineFile) -> Result<Broker, Error> {
        let ((started, starting), (stop, stopping)) = (mpsc::channel(), oneshot::channel());
        let thread = thread::spawn(move || {
            let outcome = serve(&file, |address| drop(started.send(Ok(address))), stopping);
            let _ = outcome.map_err(|error| started.send(Err(Error(explain(&error)))));
        });
        let address =
            starting.recv().map_err(|_| Error("the broker panicked as it started".into()))??;
        Ok(Broker { address, stop: Some(stop), thread: Some(thread) })
    }
}

fn serve(
    file: &PipelineFile,
    announce: impl FnOnce(SocketAddr),
    stopping: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let dir = tempfile::Builder::new().prefix("weirlog-").tempdir();
    let dir = dir.context("cannot create a temporary data folder")?;
    let mut config = Config::new(dir.path());
    config.settings.insert("group.initial.rebalance.delay.ms".into(), "0".into());
    // The folder is deleted after the node's last task has ended.
    block_on(async {
        let server = node::start(config, file, Arc::new(WasmLoader::new(dir.path()))).await?;
        announce(server.address());
        let _ = stopping.await;
        Ok(())
    })
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop.take();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
