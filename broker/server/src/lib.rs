//! The Weirlog broker, as a library.
//!
//! ```no_run
//! # async fn run(plugins: std::sync::Arc<dyn weirlog_pipeline::PolicyLoader>) -> Result<(), Box<dyn std::error::Error>> {
//! use weirlog_server::{Config, Server};
//!
//! let server = Server::start(Config::new("data"), plugins).await?;
//! println!("bootstrap.servers={}", server.address());
//! server.shutdown().await?;
//! # Ok(())
//! # }
//! ```

mod access;
pub mod admin;
mod admission;
mod api;
mod config;
mod connection;
mod coordinator;
mod data_dir;
mod fetch_sessions;
mod http;
mod metrics;
mod node;
mod papers;
#[doc(hidden)]
pub mod partition;
mod peers;
mod ports;
mod replica;
mod response;
mod server;
mod start;

pub use config::{Config, Listener, Security, Tls};
pub use server::{Server, ServerError, StartError};
pub use weirlog_wire::scram::Secret;

/// The `tracing` target of the audit log's events.
pub const AUDIT_TARGET: &str = "weirlog::audit";
