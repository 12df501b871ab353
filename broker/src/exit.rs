//! Turns a command's outcome into an exit status: 0 for success, 1 for failure, and 2 for wrong
//! usage or config.

use std::fmt::Display;
use std::process::ExitCode;

use weirlog_server::admin;

use crate::terminal::note;

/// A failure that trying again cannot mend: the command line or a config must change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Whoever read standard output has seen enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

/// An error that ends the program with status 2.
pub fn usage(message: impl Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// Prints the error, if there is one, and gives the status for it.
pub fn status(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Err(error) if !error.is::<ClosedPipe>() => {
            note(format!("error: {}", explain(&error)));
            let refused = matches!(error.downcast_ref(), Some(admin::Error::Invalid(_)));
            ExitCode::from(if refused || error.is::<Usage>() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}

/// An error with its causes. Some errors quote their own cause, which is then not said twice.
pub fn explain(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
