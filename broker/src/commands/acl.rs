//! `weirlog acl`: what each user may do. It speaks Kafka's APIs, so Kafka's tools see the same.

use anyhow::bail;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use serde_json::{Value, json};
use weirlog_cluster::access::{
    Acl, CLUSTER_NAME, Operation, Pattern, Permission, ResourceKind, Rule, Term, USER_PREFIX,
    WILDCARD,
};
use weirlog_wire::Client;

use crate::client::{self, check};
use crate::exit::usage;
use crate::terminal::{counted, headed_table, note, say, say_json};

/// In a filter, it stands for every value.
const ANY: i8 = 1;

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Allow or deny a user some operations on some resources
    Add(Choice),
    /// List the ACLs, or those that match the flags
    List(Choice),
    /// Delete a user's ACLs, or those of them that match the flags
    Delete(Choice),
}

#[derive(clap::Args)]
pub struct Choice {
    /// The user, or "*" for every user
    #[arg(value_name = "USER")]
    principal: Option<String>,
    /// Operations, such as read, write, alter, describe-configs or all
    #[arg(long, value_name = "OPERATION,...", value_delimiter = ',', value_parser = operation)]
    allow: Vec<Operation>,
    /// The same; a denial wins over every allowance
    #[arg(long, value_name = "OPERATION,...", value_delimiter = ',', value_parser = operation)]
    deny: Vec<Operation>,
    /// A topic; a name that ends in "*" stands for all that begin so; may be repeated
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group, likewise
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, likewise
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// Only for connections from this IP address
    #[arg(long, value_name = "IP")]
    host: Option<String>,
}

/// As in "describe-configs".
fn word(term: impl Term) -> String {
    let name = term.to_string();
    let letters = name.char_indices().flat_map(|(at, letter)| {
        (at > 0 && letter.is_uppercase()).then_some('-').into_iter().chain(letter.to_lowercase())
    });
    letters.collect()
}

fn operation(text: &str) -> Result<Operation, String> {
    let is_it =
        |it: &&Operation| it.to_string().eq_ignore_ascii_case(&text.replace(['-', '_'], ""));
    let known = || Operation::ALL.iter().copied().map(word).collect::<Vec<_>>().join(", ");
    Operation::ALL
        .iter()
        .find(is_it)
        .copied()
        .ok_or_else(|| format!("the operations are {}", known()))
}

impl Choice {
    fn user(&self) -> Option<&str> {
        self.principal.as_deref().map(|it| it.strip_prefix(USER_PREFIX).unwrap_or(it))
    }

    fn resources(&self) -> Vec<(ResourceKind, Pattern, &str)> {
        use ResourceKind::*;
        let named =
            [(Topic, &self.topic), (Group, &self.group), (TransactionalId, &self.transactional_id)];
        let named = named.into_iter().flat_map(|(kind, names)| {
            names.iter().map(move |name| match name.strip_suffix(WILDCARD) {
                Some(prefix) if !prefix.is_empty() => (kind, Pattern::Prefixed, prefix),
                _ => (kind, Pattern::Literal, name.as_str()),
            })
        });
        named.chain(self.cluster.then_some((Cluster, Pattern::Literal, CLUSTER_NAME))).collect()
    }

    fn operations(&self) -> Vec<(Permission, Operation)> {
        let allowed = self.allow.iter().map(|it| (Permission::Allow, *it));
        allowed.chain(self.deny.iter().map(|it| (Permission::Deny, *it))).collect()
    }

    fn matches(&self, Acl { user, name, rule }: &Acl) -> bool {
        let (resources, operations) = (self.resources(), self.operations());
        self.user().is_none_or(|wanted| wanted == user)
            && (resources.is_empty() || resources.contains(&(rule.kind, rule.pattern, name)))
            && (operations.is_empty() || operations.contains(&(rule.permission, rule.operation)))
            && self.host.as_ref().is_none_or(|host| *host == rule.host)
    }

    /// Each operation on each resource that has it. One that none has is a mistake.
    fn acls(&self) -> anyhow::Result<Vec<Acl>> {
        let (resources, operations) = (self.resources(), self.operations());
        let Some(user) = self.user().filter(|_| !resources.is_empty() && !operations.is_empty())
        else {
            return Err(usage(
                "give a user, operations and a resource, as in `weirlog acl add billing --allow read --topic orders`",
            ));
        };
        let mut acls = Vec::new();
        for (permission, operation) in operations {
            let has_it = |kind: ResourceKind| {
                operation == Operation::All
                    || kind.operations().contains(&operation)
                    || (kind, operation) == (ResourceKind::Cluster, Operation::Delete)
            };
            let (before, host) = (acls.len(), self.host.as_deref().unwrap_or(WILDCARD));
            acls.extend(resources.iter().filter(|(kind, ..)| has_it(*kind)).map(
                |&(kind, pattern, name)| {
                    let rule = Rule { kind, pattern, operation, permission, host: host.to_owned() };
                    Acl { user: user.to_owned(), name: name.to_owned(), rule }
                },
            ));
            if acls.len() == before {
                return Err(usage(format!(
                    "{} is not an operation on any of those resources",
                    word(operation)
                )));
            }
        }
        acls.iter().try_for_each(Acl::check).map_err(usage)?;
        Ok(acls)
    }
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let connect = async || client::connect(&connection.bootstrap()?).await;
    let (acls, done) = match action {
        Action::Add(choice) => {
            let acls = choice.acls()?;
            add(&mut connect().await?, &acls).await?;
            (acls, Some("Added"))
        }
        Action::List(choice) => (list(&mut connect().await?, &choice).await?, None),
        Action::Delete(Choice { principal: None, .. }) => {
            return Err(usage("say whose ACLs to delete"));
        }
        Action::Delete(choice) => {
            let client = &mut connect().await?;
            let acls = list(client, &choice).await?;
            delete(client, &acls).await?;
            (acls, Some("Deleted"))
        }
    };
    if json {
        return say_json(&acls.iter().map(as_json).collect::<Value>());
    }
    if acls.is_empty() {
        note("No ACL matches.");
        return Ok(());
    }
    done.iter()
        .try_for_each(|done| say(format!("{done} {}:", counted(acls.len() as u64, "ACL"))))?;
    let heading = ["USER", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "HOST"];
    let rows = acls.into_iter().map(|Acl { user, name, rule }| {
        let name = if rule.pattern == Pattern::Prefixed { name + WILDCARD } else { name };
        vec![user, word(rule.permission), word(rule.operation), word(rule.kind), name, rule.host]
    });
    say(headed_table(&heading, &[], rows))
}

fn as_json(Acl { user, name, rule }: &Acl) -> Value {
    json!({
        "user": user,
        "permission": word(rule.permission),
        "operation": word(rule.operation),
        "resource": word(rule.kind),
        "pattern": word(rule.pattern),
        "name": name,
        "host": rule.host,
    })
}

async fn add(client: &mut Client, acls: &[Acl]) -> anyhow::Result<()> {
    let creations = acls.iter().map(|acl| {
        AclCreation::default()
            .with_principal(acl.principal().into())
            .with_resource_name(acl.name.clone().into())
            .with_resource_type(acl.rule.kind.code())
            .with_resource_pattern_type(acl.rule.pattern.code())
            .with_operation(acl.rule.operation.code())
            .with_permission_type(acl.rule.permission.code())
            .with_host(acl.rule.host.clone().into())
    });
    let response =
        client.call(&CreateAclsRequest::default().with_creations(creations.collect())).await?;
    response.results.iter().try_for_each(|it| check(it.error_code, it.error_message.as_ref()))
}

async fn list(client: &mut Client, choice: &Choice) -> anyhow::Result<Vec<Acl>> {
    let request = DescribeAclsRequest::default()
        .with_principal_filter(choice.user().map(|user| format!("{USER_PREFIX}{user}").into()))
        .with_resource_name_filter(None)
        .with_host_filter(None)
        .with_resource_type_filter(ANY)
        .with_pattern_type_filter(ANY)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let response = client.call(&request).await?;
    check(response.error_code, response.error_message.as_ref())?;
    let each = response
        .resources
        .iter()
        .flat_map(|resource| resource.acls.iter().map(move |it| (resource, it)));
    let acls = each.map(|(resource, acl)| {
        let rule = Rule {
            kind: Term::from_code(resource.resource_type)?,
            pattern: Term::from_code(resource.pattern_type)?,
            operation: Term::from_code(acl.operation)?,
            permission: Term::from_code(acl.permission_type)?,
            host: acl.host.to_string(),
        };
        let user = acl.principal.strip_prefix(USER_PREFIX)?.to_owned();
        Some(Acl { user, name: resource.resource_name.to_string(), rule })
    });
    let Some(mut acls) = acls.collect::<Option<Vec<_>>>() else {
        bail!("the cluster has an ACL that this release does not know; upgrade this program");
    };
    acls.retain(|acl| choice.matches(acl));
    acls.sort();
    Ok(acls)
}

/// Denials go last, so that none stops limiting an allowance that is about to go too.
async fn delete(client: &mut Client, acls: &[Acl]) -> anyhow::Result<()> {
    if acls.is_empty() {
        bail!("no ACL matches; `weirlog acl list` shows those there are");
    }
    let (denials, allowances) =
        acls.iter().partition::<Vec<_>, _>(|it| it.rule.permission == Permission::Deny);
    let filters = allowances.into_iter().chain(denials).map(|acl| {
        DeleteAclsFilter::default()
            .with_principal_filter(Some(acl.principal().into()))
            .with_resource_name_filter(Some(acl.name.clone().into()))
            .with_resource_type_filter(acl.rule.kind.code())
            .with_pattern_type_filter(acl.rule.pattern.code())
            .with_operation(acl.rule.operation.code())
            .with_permission_type(acl.rule.permission.code())
            .with_host_filter(Some(acl.rule.host.clone().into()))
    });
    let response =
        client.call(&DeleteAclsRequest::default().with_filters(filters.collect())).await?;
    response
        .filter_results
        .iter()
        .try_for_each(|it| check(it.error_code, it.error_message.as_ref()))
}
