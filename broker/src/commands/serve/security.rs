//! The options of `weirlog serve` that say who may connect, and how.

use std::path::{Path, PathBuf};

use weirlog_cluster::access::USER_PREFIX;
use weirlog_pipeline::file::Entry;
use weirlog_server::{Config, Listener, Secret, Security, Tls};

use crate::commands::address;
use crate::commands::connection::{secret_lines, secret_variable};
use crate::exit::usage;

const PASSWORD_VARIABLE: &str = "WEIRLOG_SUPERUSER_PASSWORD";
const SECRET_VARIABLE: &str = "WEIRLOG_CLUSTER_SECRET";

/// What the flags and variables say, or what the file says.
#[derive(clap::Args, Default)]
#[group(id = "security-options")]
#[command(next_help_heading = "Security")]
pub struct Options {
    /// A user whom no ACL binds; with any, clients log in and all is denied that no ACL allows; may be repeated
    #[arg(long, env = "WEIRLOG_SUPERUSER", value_name = "NAME", value_delimiter = ';')]
    superuser: Vec<String>,
    /// The first superuser's password, unless that user has one [env: WEIRLOG_SUPERUSER_PASSWORD holds it]
    #[arg(long, env = "WEIRLOG_SUPERUSER_PASSWORD_FILE", value_name = "FILE")]
    superuser_password_file: Option<PathBuf>,
    /// What the nodes of a cluster prove to each other [env: WEIRLOG_CLUSTER_SECRET holds it]
    #[arg(long, env = "WEIRLOG_CLUSTER_SECRET_FILE", value_name = "FILE")]
    cluster_secret_file: Option<PathBuf>,
    /// This node's certificate chain, in PEM; it is read again when it changes
    #[arg(long, env = "WEIRLOG_SERVER_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, env = "WEIRLOG_SERVER_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities that vouch for clients under mtls
    #[arg(long, env = "WEIRLOG_SERVER_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// plaintext, tls, mtls, sasl or sasl-tls [default: TLS if there is a certificate, and SASL if there is a superuser]
    #[arg(long, env = "WEIRLOG_SECURITY", value_name = "KIND")]
    security: Option<Security>,
    /// A further port for Kafka clients, with ",advertise=HOST:PORT" and ",security=KIND" if need be; may be repeated
    #[arg(long, env = "WEIRLOG_LISTENER", value_name = "NAME=HOST:PORT")]
    #[arg(value_parser = listener, value_delimiter = ';')]
    listener: Vec<Listener>,
    /// How the HTTP port is secured [default: as --security]
    #[arg(long, env = "WEIRLOG_HTTP_SECURITY", value_name = "KIND")]
    http_security: Option<Security>,
    /// A name by which an HTTP port with no login may be asked for; may be repeated
    #[arg(long, env = "WEIRLOG_HTTP_HOST", value_name = "NAME", value_delimiter = ';')]
    http_host: Vec<String>,
    /// Let a port with no login be beyond loopback
    #[arg(long, env = "WEIRLOG_ALLOW_UNAUTHENTICATED")]
    allow_unauthenticated: bool,
}

fn listener(text: &str) -> Result<Listener, String> {
    let wrong = || format!("{text:?} is not NAME=HOST:PORT[,advertise=HOST:PORT][,security=KIND]");
    let mut parts = text.split(',').map(|part| part.trim().split_once('=').ok_or_else(wrong));
    let (name, listen) = parts.next().ok_or_else(wrong)??;
    let mut listener = Listener::new(name, address(listen)?);
    for part in parts {
        match part? {
            ("advertise", to) => listener.advertise = Some(address(to)?),
            ("security", kind) => listener.security = Some(kind.parse()?),
            _ => return Err(wrong()),
        }
    }
    if name.is_empty() { Err(wrong()) } else { Ok(listener) }
}

fn security(table: &Entry<'_>, key: &str) -> Option<Security> {
    table.get(key).and_then(|entry| entry.check(entry.text()?.parse()))
}

impl Options {
    pub const KEYS: [&str; 11] = [
        "superuser",
        "superuser_password_file",
        "cluster_secret_file",
        "tls_cert",
        "tls_key",
        "tls_ca",
        "security",
        "listener",
        "http_security",
        "http_host",
        "allow_unauthenticated",
    ];

    pub fn from_table(root: &Entry<'_>, folder: &Path) -> Options {
        let path = |key| Some(folder.join(root.get(key)?.text()?));
        let names = |key| root.get(key).map(|entry| entry.texts()).unwrap_or_default();
        let listeners =
            root.get("listener").into_iter().flat_map(|all| all.table()).filter_map(|table| {
                table.allow(&["listen", "advertise", "security"]);
                let at = |key| table.get(key).and_then(|entry| entry.check(address(entry.text()?)));
                table.check(table.get("listen").ok_or("a listener needs `listen = \"HOST:PORT\"`"));
                let mut listener = Listener::new(table.name(), at("listen")?);
                (listener.advertise, listener.security) =
                    (at("advertise"), security(&table, "security"));
                Some(listener)
            });
        Options {
            superuser: names("superuser"),
            superuser_password_file: path("superuser_password_file"),
            cluster_secret_file: path("cluster_secret_file"),
            tls_cert: path("tls_cert"),
            tls_key: path("tls_key"),
            tls_ca: path("tls_ca"),
            security: security(root, "security"),
            listener: listeners.collect(),
            http_security: security(root, "http_security"),
            http_host: names("http_host"),
            allow_unauthenticated: root.get("allow_unauthenticated").and_then(|it| it.flag())
                == Some(true),
        }
    }

    /// Sets up a node by these options, and by those of the file where these are silent.
    pub fn configure(self, filed: Options, config: &mut Config) -> anyhow::Result<()> {
        fn either<T>(given: Vec<T>, filed: Vec<T>) -> Vec<T> {
            if given.is_empty() { filed } else { given }
        }
        config.superusers = either(self.superuser, filed.superuser);
        if let Some(name) =
            config.superusers.iter().find(|it| it.is_empty() || it.starts_with(USER_PREFIX))
        {
            return Err(usage(format!("a superuser is given by name alone, and not as {name:?}")));
        }
        let files = [self.superuser_password_file, filed.superuser_password_file];
        let mut passwords = secrets(files, PASSWORD_VARIABLE)?;
        config.superuser_password = passwords.pop();
        if !passwords.is_empty() {
            return Err(usage("the superuser's password has more than one line"));
        }
        if config.superuser_password.is_some() && config.superusers.is_empty() {
            return Err(usage(
                "there is a superuser's password, but no --superuser, so no one would log in",
            ));
        }
        config.cluster_secrets =
            secrets([self.cluster_secret_file, filed.cluster_secret_file], SECRET_VARIABLE)?;
        config.tls = match (self.tls_cert.or(filed.tls_cert), self.tls_key.or(filed.tls_key)) {
            (None, None) => None,
            (Some(cert), Some(key)) => Some(Tls::new(cert, key)),
            _ => return Err(usage("--tls-cert and --tls-key go together")),
        };
        if let Some(tls) = &mut config.tls {
            tls.client_ca = self.tls_ca.or(filed.tls_ca);
        }
        config.security = self.security.or(filed.security);
        config.listeners = either(self.listener, filed.listener);
        config.http_security = self.http_security.or(filed.http_security);
        config.http_hosts = either(self.http_host, filed.http_host);
        config.allow_unauthenticated = self.allow_unauthenticated || filed.allow_unauthenticated;
        Ok(())
    }
}

/// The lines of the flag's file, else of the variable, else of the file that the TOML names.
fn secrets([given, filed]: [Option<PathBuf>; 2], variable: &str) -> anyhow::Result<Vec<Secret>> {
    let held = secret_variable(variable);
    let Some(path) = given.or(filed.filter(|_| held.is_none())) else {
        return Ok(held.map(|held| secret_lines(held.reveal())).unwrap_or_default());
    };
    let text = std::fs::read_to_string(&path)
        .map_err(|cause| usage(format!("cannot read {path:?}: {cause}")))?;
    Some(secret_lines(&text))
        .filter(|lines| !lines.is_empty())
        .ok_or_else(|| usage(format!("{path:?} is empty")))
}
