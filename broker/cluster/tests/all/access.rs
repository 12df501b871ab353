//! ACLs, users and quotas.

use std::net::IpAddr;

use proptest::prelude::*;
use proptest::sample::select;
use weirlog_cluster::access::Operation::*;
use weirlog_cluster::access::ResourceKind::{Cluster, Group, Topic};
use weirlog_cluster::access::*;
use weirlog_cluster::{Command, Metadata, Outcome, Refusal};

const HOST: &str = "10.0.0.1";

fn change(metadata: &mut Metadata, change: AccessChange) -> Result<Outcome, Refusal> {
    metadata.apply(Command::Access(change))
}

fn holding(acls: &[Acl]) -> Metadata {
    let mut metadata = Metadata::default();
    change(&mut metadata, AccessChange::AddAcls(acls.to_vec())).unwrap();
    metadata
}

fn asker(user: &str) -> Asker<'_> {
    Asker { user, host: HOST.parse().unwrap() }
}

/// One for ann, on topics. A name that ends in `+` is a prefix.
fn acl(permission: Permission, operation: Operation, name: &str) -> Acl {
    let pattern = if name.ends_with('+') { Pattern::Prefixed } else { Pattern::Literal };
    let rule = Rule { kind: Topic, pattern, operation, permission, host: "*".into() };
    Acl { user: "ann".into(), name: name.trim_end_matches('+').into(), rule }
}

fn any_acl() -> impl Strategy<Value = Acl> {
    let rule = (
        select(&[Topic, Group][..]),
        select(Pattern::ALL),
        select(&[All, Read, Write, Describe][..]),
        select(&[Permission::Allow, Permission::Allow, Permission::Deny][..]),
        select(&["*", HOST, "10.0.0.2"][..]),
    );
    (select(&["ann", "bob", "*"][..]), "[aéè*]{1,3}", rule).prop_map(|(user, name, rule)| {
        let (kind, pattern, operation, permission, host) = rule;
        let rule = Rule { kind, pattern, operation, permission, host: host.into() };
        Acl { user: user.into(), name, rule }
    })
}

/// Kafka's rule, with no index.
fn reference(acls: &[Acl], operation: Operation, topic: &str) -> bool {
    let says = |permission, operations: &[Operation]| {
        acls.iter().any(|Acl { user, name, rule }| {
            let is_named = match rule.pattern {
                Pattern::Literal => name == topic || name == "*",
                Pattern::Prefixed => topic.starts_with(name),
            };
            (rule.kind, rule.permission) == (Topic, permission)
                && is_named
                && ["ann", "*"].contains(&&**user)
                && [HOST, "*"].contains(&&*rule.host)
                && operations.contains(&rule.operation)
        })
    };
    let implying: &[_] = if operation == Describe { &[Read, Write] } else { &[] };
    !says(Permission::Deny, &[All, operation])
        && says(Permission::Allow, &[&[All, operation], implying].concat())
}

proptest! {
    #[test]
    fn the_index_decides_as_a_walk_over_every_acl_does(
        acls in prop::collection::vec(any_acl(), 0..40),
        topics in prop::collection::vec("[aéè*]{0,4}", 20),
    ) {
        let metadata = holding(&acls);
        let held = &metadata.access().acls;
        for operation in [Read, Write, Describe] {
            for topic in &topics {
                let is_allowed = reference(&acls, operation, topic);
                prop_assert_eq!(held.allow(asker("ann"), operation, Topic, topic), is_allowed);
                prop_assert!(!is_allowed || held.allow_some(asker("ann"), operation, Topic));
            }
        }
    }
}

#[test]
fn an_allowance_that_a_denial_covers_gives_no_right_on_any_topic() {
    let allowed = [acl(Permission::Allow, Write, "ab"), acl(Permission::Allow, Write, "ac+")];
    for (denied, is_left) in [("a+", false), ("*", false), ("ab", true), ("ac+", true)] {
        let metadata = holding(&[&allowed[..], &[acl(Permission::Deny, Write, denied)]].concat());
        assert_eq!(metadata.access().acls.allow_some(asker("ann"), Write, Topic), is_left);
    }
}

#[test]
fn a_host_is_compared_as_an_address() {
    let mut from_one = acl(Permission::Allow, Read, "t");
    from_one.rule.host = "::ffff:10.0.0.1".into();
    let metadata = holding(&[from_one]);
    let allows = |host: &str| {
        let asker = Asker { user: "ann", host: host.parse::<IpAddr>().unwrap() };
        metadata.access().acls.allow(asker, Read, Topic, "t")
    };
    assert_eq!([HOST, "10.0.0.2"].map(allows), [true, false]);
}

#[test]
fn one_acl_that_could_never_match_keeps_all_beside_it_out() {
    let spoilers: [fn(&mut Acl); 4] = [
        |it| it.rule.host = "10.0.0.0/8".into(),
        |it| it.rule.kind = Cluster,
        |it| it.name.clear(),
        |it| it.user = "u".repeat(1025),
    ];
    for spoil in spoilers {
        let (good, mut metadata) = (acl(Permission::Allow, Read, "t"), Metadata::default());
        let mut bad = good.clone();
        spoil(&mut bad);
        change(&mut metadata, AccessChange::AddAcls(vec![good, bad])).unwrap_err();
        assert_eq!(metadata.access(), &Access::default());
    }
}

#[test]
fn a_filter_deletes_what_it_lists_and_nothing_else() {
    let acls = ["*", "or+", "orders", "other"].map(|name| acl(Permission::Allow, Read, name));
    for (pattern, name, chosen) in [
        (PatternFilter::Any, "orders", &acls[2..3]),
        (PatternFilter::Covering, "orders", &acls[..3]),
        (PatternFilter::Is(Pattern::Prefixed), "or", &acls[1..2]),
        (PatternFilter::Is(Pattern::Literal), "or", &[]),
    ] {
        let mut metadata = holding(&acls);
        let filter = AclFilter { pattern, name: Some(name.into()), ..AclFilter::default() };
        assert_eq!(metadata.access().acls.matching(&filter), chosen);
        let outcome = change(&mut metadata, AccessChange::DeleteAcls(filter));
        assert!(matches!(outcome, Ok(Outcome::RemovedAcls(removed)) if removed == chosen));
        let rest: Vec<_> = acls.iter().filter(|it| !chosen.contains(it)).cloned().collect();
        assert_eq!(metadata.access(), holding(&rest).access());
    }
}

#[test]
fn a_first_password_never_replaces_one_and_a_users_change_is_whole() {
    let credential = |iterations| {
        let [salt, stored_key, server_key] = ["salt", "stored", "server"].map(Into::into);
        Credential { salt, iterations, stored_key, server_key }
    };
    let mut metadata = Metadata::default();
    for iterations in [1, 2] {
        let credentials = vec![("A".into(), credential(iterations))];
        change(&mut metadata, AccessChange::FirstCredentials { user: "ann".into(), credentials })
            .unwrap();
    }
    let removal = |names: &[&str]| AccessChange::Credentials {
        user: "ann".into(),
        credentials: names.iter().map(|name| (name.to_string(), None)).collect(),
    };
    change(&mut metadata, removal(&["A", "B"])).unwrap_err();
    assert_eq!(metadata.access().users.credential("ann", "A"), Some(&credential(1)));
    assert!(!format!("{metadata:?}").contains("stored"));
    change(&mut metadata, removal(&["A"])).unwrap();
    assert!(!metadata.access().users.contains("ann"));
}

#[test]
fn quotas_apply_in_kafkas_order() {
    let [ann, app] = ["ann", "app"].map(|name| Name::Is(name.into()));
    let users = [(ann, Some("ann")), (Name::Default, Some("ann")), (Name::Unstated, None)];
    let ids = [(app, Some("app")), (Name::Default, Some("app")), (Name::Unstated, None)];
    let order = users.iter().flat_map(|user| ids.iter().map(move |id| (user, id))).take(8);
    let mut metadata = Metadata::default();
    let set = |metadata: &mut Metadata, user: &Name, client_id: &Name, rate| {
        let entity = Entity { user: user.clone(), client_id: client_id.clone() };
        change(metadata, AccessChange::Quotas { entity, rates: vec![(Flow::Fetch, rate)] })
            .unwrap();
    };
    for (rate, (user, id)) in (1..).zip(order.clone()) {
        set(&mut metadata, &user.0, &id.0, Some(rate));
    }
    assert_eq!(metadata.access().quotas.find("ann", "app", Flow::Produce), None);
    for (bytes_per_second, (user, id)) in (1..).zip(order) {
        let expected = Allotment { bytes_per_second, shared_by: (user.1, id.1) };
        assert_eq!(metadata.access().quotas.find("ann", "app", Flow::Fetch), Some(expected));
        set(&mut metadata, &user.0, &id.0, None);
    }
    assert_eq!(metadata.access(), &Access::default());
}

#[test]
fn a_client_that_waits_as_it_is_told_gets_its_quota_after_a_burst() {
    let (windows, quota) = (Windows { count: 11, size_ms: 1000 }, 100_000);
    let (mut rate, mut now_ms, mut sent, mut unslowed) = (Rate::default(), 0, 0, None);
    while now_ms < 600_000 {
        rate.expire(windows, now_ms);
        let pause_ms = rate.excess_ms(1000, quota, windows, now_ms);
        rate.add(1000, windows, now_ms);
        unslowed = unslowed.or((pause_ms > 0).then_some(sent));
        (now_ms, sent) = (now_ms + 1 + pause_ms, sent + 1000);
    }
    let unslowed = unslowed.unwrap();
    assert!((1_000_000..1_100_000).contains(&unslowed), "{unslowed}");
    assert!((95_000..110_000).contains(&(sent / 600)), "{sent}");
    assert!(rate.expire(windows, now_ms + 11_000));
}
