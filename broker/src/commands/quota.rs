//! `weirlog quota`: how many bytes a second users and client ids may produce and fetch, on each node.

use bytesize::ByteSize;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::describe_client_quotas_response::EntryData as Described;
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use serde::Serialize;
use weirlog_cluster::access::{CLIENT_ID_TYPE, Flow, USER_PREFIX, USER_TYPE, WILDCARD};

use super::rate;
use crate::client::{self, check};
use crate::terminal::{headed_table, note, or_dash, say, say_json};

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Set or lift the quotas of a user, a client id, or both together, and list all
    Set(Set),
    /// List the quotas
    List,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("rates").required(true).multiple(true))]
pub struct Set {
    /// The user, or "*" for each that has no quota of its own
    #[arg(group = "whose", value_name = "USER")]
    principal: Option<String>,
    /// The client id, or "*" likewise
    #[arg(long, group = "whose", value_name = "ID")]
    client_id: Option<String>,
    /// How much it may produce a second, or "off"
    #[arg(long, group = "rates", value_name = "SIZE", value_parser = limit)]
    produce: Option<Limit>,
    /// How much it may fetch a second, or "off"
    #[arg(long, group = "rates", value_name = "SIZE", value_parser = limit)]
    fetch: Option<Limit>,
}

#[derive(Clone, Copy)]
struct Limit(Option<u64>);

fn limit(text: &str) -> Result<Limit, String> {
    rate(text).map(Limit)
}

#[derive(Serialize)]
struct Quota {
    user: Option<String>,
    client_id: Option<String>,
    produce_bytes_per_second: Option<u64>,
    fetch_bytes_per_second: Option<u64>,
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let client = &mut client::connect(&connection.bootstrap()?).await?;
    if let Action::Set(set) = action {
        let response = client
            .call(&AlterClientQuotasRequest::default().with_entries(vec![entry(set)]))
            .await?;
        response
            .entries
            .iter()
            .try_for_each(|it| check(it.error_code, it.error_message.as_ref()))?;
    }
    let response = client.call(&DescribeClientQuotasRequest::default()).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let quotas: Vec<_> = response.entries.iter().flatten().map(quota).collect();
    if json {
        return say_json(&quotas);
    }
    if quotas.is_empty() {
        note("There are no quotas.");
        return Ok(());
    }
    let heading = ["USER", "CLIENT ID", "PRODUCE/S", "FETCH/S"];
    let rows = quotas.into_iter().map(|it| {
        let [produce, fetch] = [it.produce_bytes_per_second, it.fetch_bytes_per_second]
            .map(|it| or_dash(it.map(ByteSize)));
        vec![or_dash(it.user), or_dash(it.client_id), produce, fetch]
    });
    say(headed_table(&heading, &[2, 3], rows))
}

fn entry(Set { principal, client_id, produce, fetch }: Set) -> EntryData {
    let principal = principal.map(|it| it.strip_prefix(USER_PREFIX).unwrap_or(&it).to_owned());
    let names = [(USER_TYPE, principal), (CLIENT_ID_TYPE, client_id)].into_iter().filter_map(
        |(kind, name)| {
            let name = Some(name?).filter(|name| name != WILDCARD).map(Into::into);
            Some(EntityData::default().with_entity_type(kind.into()).with_entity_name(name))
        },
    );
    let ops =
        [(Flow::Produce, produce), (Flow::Fetch, fetch)].into_iter().filter_map(|(flow, limit)| {
            let (Limit(rate), op) = (limit?, OpData::default().with_key(flow.key().into()));
            Some(op.with_remove(rate.is_none()).with_value(rate.unwrap_or(0) as f64))
        });
    EntryData::default().with_entity(names.collect()).with_ops(ops.collect())
}

fn quota(entry: &Described) -> Quota {
    let name = |kind| {
        let part = entry.entity.iter().find(|part| &*part.entity_type == kind)?;
        Some(part.entity_name.as_deref().unwrap_or(WILDCARD).to_owned())
    };
    let rate =
        |flow: Flow| Some(entry.values.iter().find(|it| &*it.key == flow.key())?.value as u64);
    Quota {
        user: name(USER_TYPE),
        client_id: name(CLIENT_ID_TYPE),
        produce_bytes_per_second: rate(Flow::Produce),
        fetch_bytes_per_second: rate(Flow::Fetch),
    }
}
