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

mod address;
pub mod admin;
mod api;
mod config;
mod connection;
mod coordinator;
mod data_dir;
mod fetch_sessions;
mod http;
mod node;
mod papers;
#[doc(hidden)]
pub mod partition;
mod peers;
mod replica;
mod response;
mod server;
mod start;

pub use config::Config;
pub use server::{Server, ServerError, StartError};
