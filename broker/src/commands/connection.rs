//! The flags that say how to reach a cluster, and as whom.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use weirlog_server::Secret;
use weirlog_wire::scram::Mechanism;
use weirlog_wire::tls::{Connector, Pem, TlsError};
use weirlog_wire::{Login, Password};

use super::{DEFAULT_ADDRESS, SHARED_FLAGS, addresses};
use crate::client::Bootstrap;
use crate::exit::usage;

const PASSWORD_VARIABLE: &str = "WEIRLOG_PASSWORD";

#[derive(clap::Args)]
pub struct Connection {
    /// A broker of the cluster, or several with commas between them
    #[arg(long, global = true, env = "WEIRLOG_BOOTSTRAP", value_name = "HOST:PORT,...")]
    #[arg(default_value = DEFAULT_ADDRESS, value_parser = addresses, display_order = SHARED_FLAGS)]
    bootstrap: String,
    /// Log in as this user, with the password in WEIRLOG_PASSWORD
    #[arg(long, global = true, env = "WEIRLOG_USER", value_name = "NAME", help_heading = "Login")]
    user: Option<String>,
    /// How to prove the password
    #[arg(
        long,
        global = true,
        env = "WEIRLOG_SASL_MECHANISM",
        value_name = "NAME",
        help_heading = "Login"
    )]
    #[arg(default_value = Mechanism::ALL[0].name(), value_parser = mechanism())]
    sasl_mechanism: Mechanism,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(
        long,
        global = true,
        env = "WEIRLOG_TLS_CA",
        value_name = "FILE",
        help_heading = "Login"
    )]
    tls_ca: Option<PathBuf>,
    /// A certificate to log in with
    #[arg(
        long,
        global = true,
        env = "WEIRLOG_TLS_CERT",
        value_name = "FILE",
        help_heading = "Login"
    )]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(
        long,
        global = true,
        env = "WEIRLOG_TLS_KEY",
        value_name = "FILE",
        help_heading = "Login"
    )]
    tls_key: Option<PathBuf>,
}

fn mechanism() -> impl TypedValueParser<Value = Mechanism> {
    let names = PossibleValuesParser::new(Mechanism::ALL.map(Mechanism::name));
    names.try_map(|name| Mechanism::named(&name).ok_or("it is unknown"))
}

impl Connection {
    /// Reads the password and the files.
    pub fn bootstrap(&self) -> anyhow::Result<Bootstrap> {
        let password = self.user.clone().map(|user| {
            let missing =
                || usage(format!("--user needs that user's password in {PASSWORD_VARIABLE}"));
            let password = secret_variable(PASSWORD_VARIABLE).ok_or_else(missing)?;
            anyhow::Ok(Password { user, password, mechanism: self.sasl_mechanism })
        });
        let tls = match (&self.tls_ca, &self.tls_cert, &self.tls_key) {
            (None, None, None) => None,
            (Some(ca), None, None) => Some(connector(ca, None).map_err(usage)?),
            (Some(ca), Some(cert), Some(key)) => {
                Some(connector(ca, Some((cert, key))).map_err(usage)?)
            }
            _ => return Err(usage("--tls-cert and --tls-key go together, and need --tls-ca")),
        };
        let login = Login { tls, password: password.transpose()? };
        Ok(Bootstrap { addresses: self.bootstrap.clone(), login })
    }
}

fn connector(ca: &Path, own: Option<(&PathBuf, &PathBuf)>) -> Result<Connector, TlsError> {
    let own = own.map(|(cert, key)| Ok((Pem::read(cert)?, Pem::read(key)?))).transpose()?;
    Connector::new(&Pem::read(ca)?, own.as_ref().map(|(cert, key)| (cert, key)))
}

/// A secret is never a flag, since other users of the machine can see those.
pub fn secret_variable(name: &str) -> Option<Secret> {
    std::env::var(name).ok().filter(|secret| !secret.is_empty()).map(Secret::from)
}

/// The lines of a file or a pipe that are not empty, without their ends.
pub fn secret_lines(text: &str) -> Vec<Secret> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.filter(|line| !line.is_empty()).map(Secret::from).collect()
}
