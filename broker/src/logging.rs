//! The broker's logs, as text or JSON. An event is one line, and no control character is in it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::{Level, Subscriber};
use tracing_subscriber::filter::{Targets, dynamic_filter_fn, filter_fn};
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};
use weirlog_server::AUDIT_TARGET;

use crate::exit::usage;
use crate::terminal::escape;

const LOG_VARIABLE: &str = "WEIRLOG_LOG";

static HAS_ENDED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Logs to standard error what `WEIRLOG_LOG` asks for, else `default_filter`. With an `audit_log`, the
/// audit's events go there instead, whatever the filter.
pub fn start(default_filter: &str, format: Format, audit_log: Option<&Path>) -> anyhow::Result<()> {
    let asked = std::env::var(LOG_VARIABLE).ok().filter(|filter| !filter.is_empty());
    let filter = EnvFilter::try_new(asked.as_deref().unwrap_or(default_filter)).map_err(|cause| {
        usage(format!("{LOG_VARIABLE} is not a filter such as \"debug\" or \"warn,weirlog_log=debug\": {cause}"))
    })?;
    let open = |path: &Path| {
        let file = File::options().create(true).append(true).mode(0o600).open(path);
        file.map_err(|cause| usage(format!("cannot open the audit log {path:?}: {cause}")))
    };
    let audit = audit_log.map(open).transpose()?.map(|file| {
        let lines =
            lines(Format::Json, Mutex::new(Escaping(AuditFile { file, has_failed: false })));
        lines.with_filter(Targets::new().with_target(AUDIT_TARGET, Level::INFO))
    });
    let is_apart = audit.is_some();
    let rest = lines(format, || Escaping(io::stderr()))
        .with_filter(dynamic_filter_fn(|_, _| !HAS_ENDED.load(Ordering::Relaxed)))
        .with_filter(filter_fn(move |event| !is_apart || event.target() != AUDIT_TARGET))
        .with_filter(filter);
    tracing_subscriber::registry().with(rest).with(audit).init();
    Ok(())
}

/// Logs nothing more to standard error.
pub fn end() {
    HAS_ENDED.store(true, Ordering::Relaxed);
}

fn lines<S, W>(format: Format, writer: W) -> Box<dyn Layer<S> + Send + Sync>
where
    S: Subscriber + for<'s> LookupSpan<'s>,
    W: for<'w> MakeWriter<'w> + Send + Sync + 'static,
{
    // A log that cannot be written must not stop the broker.
    let layer = fmt::layer().log_internal_errors(false).with_ansi(false).with_writer(writer);
    match format {
        Format::Text => layer.boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    }
}

/// Is given one whole event at a time.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = escape(text.strip_suffix('\n').unwrap_or(&text)) + "\n";
        self.0.write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The audit log's file. What it does not take goes to standard error, so that a full disk hides nothing.
struct AuditFile {
    file: File,
    has_failed: bool,
}

impl Write for AuditFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A line that failed may have been written in part.
        let start: &[u8] = if self.has_failed { b"\n" } else { b"" };
        self.has_failed = self.file.write_all(&[start, line].concat()).is_err();
        if self.has_failed {
            io::stderr().write_all(line)?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
