//! The rights that each of Weirlog's own requests needs.

use bytes::Bytes;
use weirlog_cluster::access::Operation::*;
use weirlog_records::{NodeId, Offset, PartitionId, PartitionIndex, PipelineVersion};
use weirlog_server::admin::{self, Error, Manner, Request};

use super::table::{Outcome, Row, check};
use super::*;

fn outcome(answer: Result<bool, Error>) -> Outcome {
    match answer {
        Err(Error::Connection(_)) => Outcome::Unheard,
        Err(Error::Denied(_)) | Ok(false) => Outcome::Denied,
        Err(Error::Invalid(why)) if why.contains("cannot be read") => panic!("{why}"),
        _ => Outcome::Served,
    }
}

/// A request that is denied unless its answer `shows` what it asked for.
fn showing<R: Request + 'static>(
    rights: &[Right],
    request: impl AsyncFn(&Broker) -> R + Clone + 'static,
    shows: fn(R::Response) -> bool,
) -> Row {
    Row {
        name: admin::REQUESTS.iter().find(|(key, _)| *key == R::KEY).unwrap().1,
        rights: Some(rights.into()),
        attempt: Box::new(move |broker, who| {
            let request = request.clone();
            Box::pin(async move {
                let (request, mut peer) = (request(broker).await, who.connect(broker).await);
                outcome(admin::call(&mut peer, &request).await.map(shows))
            })
        }),
    }
}

fn row<R: Request + Clone + 'static>(rights: &[Right], request: R) -> Row {
    showing(rights, async move |_| request.clone(), |_| true)
}

fn apply(rights: &[Right], topic: TopicSpec) -> Row {
    let manner = Manner { force: true, ..Manner::default() };
    row(rights, admin::Apply { topics: vec![topic], manner })
}

fn upload() -> Row {
    Row {
        name: "UploadChunk",
        rights: Some(vec![(Alter, TOPIC)]),
        attempt: Box::new(|broker, who| {
            Box::pin(async move {
                let mut peer = who.connect(broker).await;
                outcome(admin::upload(&mut peer, &Bytes::from_static(b"new")).await.map(|()| true))
            })
        }),
    }
}

/// It calls the dead-letter topic by another name, which must gain it nothing.
async fn redrive(broker: &Broker) -> admin::Redrive {
    let dead = admin::Describe { topic: Some("dead".into()) };
    let topic = admin::call(&mut *broker.log_in("root").await, &dead).await.unwrap()[0].id;
    let partition = PartitionId { topic, index: PartitionIndex(0) };
    let letters = admin::LetterLog { topic: "t".into(), partition, offsets: Offset(0)..Offset(1) };
    admin::Redrive { topic: "t".into(), letters, filter: Default::default() }
}

/// `t` with a partitioner that has this config, and limits of its own.
fn limited(config: &str) -> TopicSpec {
    piped_with(|it| {
        let stage = it.partitioner.as_mut().unwrap();
        (stage.config, stage.limits.fuel_per_call) = (config.into(), Some(u64::MAX));
    })
}

#[rustfmt::skip]
fn rows() -> Vec<Row> {
    let t = || "t".to_owned();
    let (reading, planning, altering) = ([(Read, TOPIC)], [(Read, TOPIC), (Alter, TOPIC)], [(Alter, CLUSTER)]);
    let swapping = [(DescribeConfigs, TOPIC), (Alter, TOPIC), (Read, TOPIC), (Write, DEAD)];
    let (new, spare) = (topic("new"), topic("spare"));
    let spare_spec = TopicSpec { name: "spare".into(), ..plain() };
    let settings = [("retention.ms".to_owned(), "-1".to_owned())].into();
    vec![
        upload(),
        apply(&swapping, piped_with(|it| it.partitioner = None)),
        apply(&[(DescribeConfigs, new), (Create, new), (Alter, new), (Read, new), (Write, DEAD)], TopicSpec { name: "new".into(), ..piped() }),
        apply(&[&swapping[..], &[(AlterConfigs, CLUSTER)]].concat(), limited("1")),
        apply(&[(DescribeConfigs, spare), (Alter, spare)], TopicSpec { partitions: Some(2), ..spare_spec.clone() }),
        apply(&[(AlterConfigs, spare)], TopicSpec { settings, ..spare_spec }),
        row(&swapping, admin::Rollback { topic: t(), to: None, manner: Manner { force: true, ..Manner::default() } }),
        row(&[(DescribeConfigs, TOPIC)], admin::History { topic: t() }),
        row(&[(Describe, TOPIC)], admin::FillStatus { topic: t() }),
        row(&[(Describe, TOPIC)], admin::Describe { topic: Some(t()) }),
        showing(&[(Describe, TOPIC)], async |_| admin::Describe { topic: None }, |all| !all.is_empty()),
        showing(&[(Describe, TOPIC), (DescribeConfigs, TOPIC)], async |_| admin::Describe { topic: None }, |all| all.iter().any(|it| it.pipeline.is_some())),
        row(&planning, admin::Trial { proposed: piped(), id_space: PipelineVersion(1), records: vec![], serial: 0 }),
        row(&planning, admin::Preview { topic: t(), pipeline: piped().pipeline.unwrap() }),
        showing(&[(DescribeConfigs, TOPIC)], async |_| admin::ListModules {}, |all| !all.is_empty()),
        row(&[(DescribeConfigs, TOPIC)], admin::Download { module: admin::module_hash(MODULE) }),
        row(&reading, admin::PluginLog { topic: t() }),
        row(&reading, admin::LookUp { topic: t(), wanted: admin::Wanted::Id(vec!["0".into()]) }),
        row(&[(Read, TOPIC), (Read, DEAD)], admin::LocateLetters { topic: t() }),
        row(&[(Read, TOPIC), (Write, DEAD)], admin::SendLetter { topic: t(), partition: PartitionIndex(0), offset: Offset(0), reason: "why".into(), to: None }),
        showing(&[(Read, TOPIC), (Write, TOPIC), (Read, DEAD)], redrive, |_| true),
        row(&[(Delete, TOPIC)], admin::Clean { topic: t(), force: false }),
        row(&[(Delete, spare)], admin::DeleteTopic { topic: "spare".into(), force: true }),
        row(&[(Describe, CLUSTER)], admin::ClusterStatus {}),
        row(&altering, admin::StartMoves { leaving: None, bytes_per_second: None, dry_run: false }),
        row(&altering, admin::FinishMoves {}),
        row(&altering, admin::RemoveNode { node: NodeId(9) }),
        row(&altering, admin::SetVoter { node: NodeId(9), is_voter: true }),
    ]
}

#[tokio::test]
async fn every_request_of_weirlogs_own_needs_a_login_and_its_rights() {
    let served = async |_: &Broker| admin::REQUESTS.iter().map(|it| it.1.to_owned()).collect();
    check(rows(), served).await;
}

#[tokio::test]
async fn limits_that_are_in_force_may_be_kept_but_no_others_be_tried() {
    let (broker, mut root) = guarded(&[], &[limited("0")]).await;
    root.grant("ann", &[(All, TOPIC), (All, topic("other")), (Write, DEAD)]).await;
    let mut ann = broker.log_in("ann").await;
    ann.apply(limited("1")).await.unwrap();
    let proposed = TopicSpec { name: "other".into(), ..limited("1") };
    let trial = admin::Trial { proposed, id_space: PipelineVersion(1), records: vec![], serial: 0 };
    assert!(matches!(admin::call(&mut ann, &trial).await, Err(Error::Denied(_))));
}

#[tokio::test]
async fn the_right_to_write_does_not_lead_past_a_topics_plugins() {
    let (broker, mut root) = guarded(&[], &[piped()]).await;
    let own = piped_with(|it| it.dead_letter_topics = vec!["t".into()]);
    let own = TopicSpec { name: "own".into(), ..own };
    let mut ann = broker.log_in("ann").await;
    root.grant("ann", &[(All, topic("own")), (Write, TOPIC)]).await;
    assert!(matches!(ann.apply(own.clone()).await, Err(Error::Denied(_))));
    root.grant("ann", &[(All, topic("own")), (Write, TOPIC), (Alter, TOPIC)]).await;
    ann.apply(own).await.unwrap();
}
