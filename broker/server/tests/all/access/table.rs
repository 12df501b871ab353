//! Tries each row of a table with no login, with too few rights, and with just the right ones.

use std::collections::BTreeSet;

use futures_util::future::LocalBoxFuture;
use weirlog_cluster::access::Operation::*;
use weirlog_server::admin;

use super::*;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// It got past the check of rights.
    Served,
    /// It was refused for want of a right, or not shown what it asked for.
    Denied,
    /// It was told to log in, or hung up on.
    Unheard,
}

#[derive(Clone, Copy, Debug)]
pub enum Who {
    /// On a port that asks for a login, without one.
    Stranger,
    Ann,
}

pub type Attempt = Box<dyn for<'b> Fn(&'b Broker, Who) -> LocalBoxFuture<'b, Outcome>>;

pub struct Row {
    pub name: &'static str,
    /// There are none if it takes no login.
    pub rights: Option<Vec<Right>>,
    pub attempt: Attempt,
}

impl Row {
    pub fn before_login(self) -> Row {
        Row { rights: None, ..self }
    }
}

impl Who {
    pub async fn connect(self, broker: &Broker) -> Peer {
        match self {
            Who::Stranger => broker.connect().await,
            Who::Ann => broker.log_in("ann").await,
        }
    }
}

/// The rights with one of them replaced by every operation on that resource which does not give it.
fn without(rights: &[Right], (lacking, on): Right) -> Vec<Right> {
    let gives_it = |operation: &Operation| match lacking {
        Describe => [Describe, Read, Write, Delete, Alter].contains(operation),
        DescribeConfigs => [DescribeConfigs, AlterConfigs].contains(operation),
        // Either lets a client write a transaction's marker.
        Alter => [Alter, ClusterAction].contains(operation),
        _ => *operation == lacking,
    };
    let others = rights.iter().copied().filter(|(_, other)| *other != on);
    others.chain(on.0.operations().iter().filter(|it| !gives_it(it)).map(|it| (*it, on))).collect()
}

/// All that a request which was refused might have changed.
async fn state(root: &mut Peer) -> String {
    let topics = admin::call(root, &admin::Describe { topic: None }).await.unwrap();
    let users = root.call(&message!(DescribeUserScramCredentialsRequest { users: (None) })).await;
    let quotas = root.call(&message!(DescribeClientQuotasRequest {})).await;
    format!("{topics:#?} {:?} {:?}", users.unwrap(), quotas.unwrap())
}

/// Has `t`, with two versions and one record; the group `g`, with an offset; and the transactional id `x`.
async fn start() -> (Broker, Peer) {
    let settings = [
        ("offsets.topic.num.partitions", "1"),
        ("transaction.state.log.num.partitions", "1"),
        ("group.initial.rebalance.delay.ms", "0"),
    ];
    let spare = TopicSpec { name: "spare".into(), ..plain() };
    let (broker, mut root) = guarded(&settings, &[piped(), spare]).await;
    root.apply(piped_with(|it| it.dead_letter = None)).await.unwrap();
    root.produce(batch(&["0"])).await.unwrap();
    let commit = message!(OffsetCommitRequest {
        group_id: "g", topics: [{ name: "t", partitions: [{ committed_offset: (1) }] }]
    });
    let begin = message!(InitProducerIdRequest {
        transactional_id: (Some(transactional_id())),
        transaction_timeout_ms: (60_000)
    });
    eventually("the coordinators are loaded", async || {
        for (key_type, key) in [(0, "g"), (1, "x")] {
            let find = message!(FindCoordinatorRequest { key_type: (key_type), key: (key.into()) });
            root.call_at(3, &find).await.unwrap();
        }
        root.call_at(8, &commit).await.unwrap().topics[0].partitions[0].error_code == 0
            && root.call(&begin).await.unwrap().error_code == 0
    })
    .await;
    (broker, root)
}

pub fn transactional_id() -> kafka_protocol::messages::TransactionalId {
    kafka_protocol::messages::TransactionalId("x".into())
}

/// Fails unless the rows are for exactly what is `served`. Those that are let through run in order.
pub async fn check(rows: Vec<Row>, served: impl AsyncFnOnce(&Broker) -> Vec<String>) {
    let (broker, mut root) = start().await;
    let tried: BTreeSet<_> = rows.iter().map(|row| row.name.to_owned()).collect();
    assert_eq!(tried, served(&broker).await.into_iter().collect(), "each needs a row");

    let before = state(&mut root).await;
    for Row { name, rights, attempt } in &rows {
        let expected = if rights.is_some() { Outcome::Unheard } else { Outcome::Served };
        assert_eq!(attempt(&broker, Who::Stranger).await, expected, "{name}, with no login");
        let rights = rights.as_deref().unwrap_or_default();
        for lacking in rights {
            root.grant("ann", &without(rights, *lacking)).await;
            assert_eq!(attempt(&broker, Who::Ann).await, Outcome::Denied, "{name}, {lacking:?}");
        }
        if !rights.is_empty() {
            root.grant("bob", rights).await;
            assert_eq!(attempt(&broker, Who::Ann).await, Outcome::Denied, "{name}, as another");
        }
    }
    assert_eq!(state(&mut root).await, before);

    for Row { name, rights, attempt } in &rows {
        root.grant("ann", rights.as_deref().unwrap_or_default()).await;
        assert_eq!(attempt(&broker, Who::Ann).await, Outcome::Served, "{name}");
    }
    assert!(root.describe().await.partitions[0].status.is_ok());
}
