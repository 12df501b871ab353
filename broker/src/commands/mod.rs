//! One module a command, and the flags that several share.

pub mod acl;
pub mod apply;
pub mod cluster;
mod connection;
pub mod consume;
pub mod dedup;
pub mod dev;
pub mod dlq;
pub mod group;
pub mod log;
pub mod pipeline;
pub mod plan;
pub mod plugin;
pub mod produce;
pub mod quota;
pub mod serve;
pub mod topic;
pub mod user;

use std::time::Duration;

use bytesize::ByteSize;
use weirlog_cluster::settings::SettingError;
use weirlog_pipeline::file::setting_value;

use self::connection::Connection;

/// Where a broker listens, and clients look for one, unless told otherwise.
const DEFAULT_ADDRESS: &str = "127.0.0.1:9092";
const DEFAULT_HTTP_ADDRESS: &str = "127.0.0.1:9644";

/// Puts the flags that commands share after each one's own, in the help.
pub const SHARED_FLAGS: usize = 100;

/// A command with subcommands that talk to a cluster.
#[derive(clap::Args)]
pub struct Connected<A: clap::Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    connection: Connection,
}

/// The same, for those that try again while it is failing.
#[derive(clap::Args)]
pub struct Patient<A: clap::Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

/// How long to bear with a cluster that is failing.
#[derive(clap::Args)]
struct Patience {
    /// Give up when a request has been failing for this long
    #[arg(long, global = true, env = "WEIRLOG_TIMEOUT", value_name = "TIME", default_value = "1m")]
    #[arg(value_parser = humantime::parse_duration, display_order = SHARED_FLAGS)]
    timeout: Duration,
}

/// Accepts `HOST:PORT`.
fn address(text: &str) -> Result<String, String> {
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', ',', ' ']);
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is not one HOST:PORT, such as {DEFAULT_ADDRESS}")),
    }
}

/// Accepts one `HOST:PORT`, or several with commas between them.
fn addresses(text: &str) -> Result<String, String> {
    Ok(text.split(',').map(str::trim).map(address).collect::<Result<Vec<_>, _>>()?.join(","))
}

/// Accepts a name that a topic may have.
fn topic_name(text: &str) -> Result<String, weirlog_cluster::Refusal> {
    weirlog_cluster::check_topic_name(text).map(|()| text.to_owned())
}

/// Accepts a name that a group may have.
fn group_id(text: &str) -> Result<String, &'static str> {
    let fits = (1..=i16::MAX as usize).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or("a group's name has 1 to 32,767 bytes")
}

/// Accepts bytes a second, or "off".
fn rate(text: &str) -> Result<Option<u64>, String> {
    match text.parse() {
        _ if text == "off" => Ok(None),
        Ok(ByteSize(bytes @ 1..)) => Ok(Some(bytes)),
        _ => Err("give a size above zero, such as 50MiB, or \"off\"".to_owned()),
    }
}

/// Accepts `NAME=VALUE`, if `check` does once the value's unit is converted.
fn setting(
    text: &str,
    check: fn(&str, &str) -> Result<(), SettingError>,
) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or(format!("{text:?} is not NAME=VALUE"))?;
    let name = name.trim();
    let value = setting_value(name, value.trim()).map_err(|error| error.to_string())?;
    check(name, &value).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), value))
}
