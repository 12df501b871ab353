//! Weirlog, a log broker that speaks the Kafka protocol and runs WebAssembly pipelines.
//!
//! As a library it gives a test a real broker of its own, with no container and no port to choose:
//!
//! ```
//! let broker = weirlog::Broker::start()?;
//! let bootstrap_servers = broker.address().to_string();
//! # std::net::TcpStream::connect(bootstrap_servers)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Broker::with_pipeline`] applies a pipeline file first. The `weirlog-server` crate has the node
//! itself, with every option.

mod cli;
mod client;
mod commands;
mod embedded;
mod exit;
mod input;
mod logging;
mod moment;
mod node;
mod pipeline_file;
mod policies;
mod terminal;

#[doc(hidden)]
pub use cli::main;
pub use embedded::{Broker, Error};
