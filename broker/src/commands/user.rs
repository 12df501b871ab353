//! `weirlog user`: the users who log in with a password. It is salted here, and never sent.

use anyhow::{Context, anyhow, bail};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};
use serde::Serialize;
use serde_json::json;
use weirlog_cluster::access::check_user_name;
use weirlog_wire::Client;
use weirlog_wire::scram::{self, Mechanism, USUAL_ITERATIONS};

use super::connection::secret_lines;
use crate::client::{self, check};
use crate::exit::usage;
use crate::terminal::{headed_table, note, say, say_json};

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Create a user, who may do nothing until `weirlog acl add` allows it
    Create(Named),
    /// Give a user another password; connections that have logged in stay
    Password(Named),
    /// List the users
    List,
    /// Delete a user, whose connections are closed at their next request
    Delete {
        /// The user
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The user
    #[arg(value_parser = |name: &str| check_user_name(name).map(|()| name.to_owned()))]
    name: String,
    /// Read the password from standard input
    #[arg(long, required = true)]
    password_stdin: bool,
}

#[derive(Serialize)]
struct User {
    name: String,
    mechanisms: Vec<&'static str>,
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let client = &mut client::connect(&connection.bootstrap()?).await?;
    let users = list(client).await?;
    let find = |name: &str| {
        let missing =
            || anyhow!("there is no user {name:?}; `weirlog user list` shows those there are");
        users.iter().find(|user| user.name == name).ok_or_else(missing)
    };
    let request = AlterUserScramCredentialsRequest::default();
    let (name, request, done) = match action {
        Action::List => return print(&users, json),
        Action::Create(Named { name, .. }) if find(&name).is_ok() => {
            bail!("user {name:?} exists; `weirlog user password` changes the password")
        }
        Action::Create(Named { name, .. }) => {
            (name.clone(), request.with_upsertions(salted(&name)?), "created")
        }
        Action::Password(Named { name, .. }) => {
            find(&name)?;
            (name.clone(), request.with_upsertions(salted(&name)?), "changed")
        }
        Action::Delete { name } => {
            let held = find(&name)?.mechanisms.iter().filter_map(|it| Mechanism::named(it));
            let deletion = ScramCredentialDeletion::default().with_name(name.clone().into());
            let deletions = held.map(|it| deletion.clone().with_mechanism(it as i8));
            (name, request.with_deletions(deletions.collect()), "deleted")
        }
    };
    for result in client.call(&request).await?.results {
        check(result.error_code, result.error_message.as_ref())?;
    }
    if json {
        return say_json(&json!({ "user": name, "outcome": done }));
    }
    say(format!("User {name:?} has been {done}."))?;
    if !request.deletions.is_empty() {
        note(
            "note: any ACLs stay, and would apply to a new user of that name; `weirlog acl delete` removes them",
        );
    }
    Ok(())
}

async fn list(client: &mut Client) -> anyhow::Result<Vec<User>> {
    let response =
        client.call(&DescribeUserScramCredentialsRequest::default().with_users(None)).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let users = response.results.into_iter().map(|user| {
        let has =
            |it: &Mechanism| user.credential_infos.iter().any(|info| info.mechanism == *it as i8);
        let mechanisms = Mechanism::ALL.into_iter().filter(has).map(Mechanism::name).collect();
        User { name: user.user.to_string(), mechanisms }
    });
    Ok(users.collect())
}

/// The password on standard input, for each mechanism.
fn salted(name: &str) -> anyhow::Result<Vec<ScramCredentialUpsertion>> {
    let text = std::io::read_to_string(std::io::stdin()).context("cannot read the password")?;
    let [password] = &secret_lines(&text)[..] else {
        return Err(usage("standard input must hold the password, on one line"));
    };
    let each = Mechanism::ALL.map(|mechanism| {
        let salt = scram::nonce().into_bytes();
        let salted = mechanism.salted(password.reveal().as_bytes(), &salt, USUAL_ITERATIONS);
        ScramCredentialUpsertion::default()
            .with_name(name.to_owned().into())
            .with_mechanism(mechanism as i8)
            .with_iterations(USUAL_ITERATIONS as i32)
            .with_salt(salt.into())
            .with_salted_password(salted.into())
    });
    Ok(each.into())
}

fn print(users: &[User], json: bool) -> anyhow::Result<()> {
    if json {
        return say_json(&users);
    }
    if users.is_empty() {
        note("There are no users. `weirlog user create` makes them.");
        return Ok(());
    }
    let rows = users.iter().map(|user| vec![user.name.clone(), user.mechanisms.join(", ")]);
    say(headed_table(&["USER", "MECHANISMS"], &[], rows))
}
