//! The HTTP port: the rights that each route needs, and the pages that may use it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use weirlog_cluster::access::Operation::*;

use super::table::{Outcome, Row, Who, check};
use super::*;

struct Page {
    status: u16,
    head: String,
    body: String,
}

async fn get(broker: &Broker, path: &str, headers: &[&str]) -> Page {
    let address = broker.server.http_address().unwrap();
    let host = format!("Host: {address}");
    let has_host = headers.iter().any(|it| it.starts_with("Host"));
    let lines = headers.iter().copied().chain((!has_host).then_some(&*host));
    let lines: String = lines.map(|line| format!("{line}\r\n")).collect();
    let mut socket = TcpStream::connect(address).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\n{lines}Connection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let answer = String::from_utf8(hangup(&mut socket).await).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    Page { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

fn basic(user: &str, password: &str) -> String {
    format!("Authorization: Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

async fn read(broker: &Broker, path: &str) -> Value {
    let page = get(broker, path, &[&basic("root", PASSWORD)]).await;
    assert_eq!(page.status, 200, "{}", page.body);
    serde_json::from_str(&page.body).unwrap()
}

/// A route that is denied unless its answer holds `shown`.
fn row(name: &'static str, rights: &[Right], shown: &'static str) -> Row {
    Row {
        name,
        rights: Some(rights.into()),
        attempt: Box::new(move |broker, who| {
            Box::pin(async move {
                let path = name["get ".len()..].replace("{topic}", "t").replace("{partition}", "0");
                let login = basic("ann", PASSWORD);
                let headers: &[&str] = if matches!(who, Who::Ann) { &[&login] } else { &[] };
                let page = get(broker, &path.replace("{file}", "main.js"), headers).await;
                match (page.status, page.body.contains(shown)) {
                    (200, true) => Outcome::Served,
                    (200 | 403, false) => Outcome::Denied,
                    (401, false) => Outcome::Unheard,
                    _ => panic!("{name}: {}\n{}", page.head, page.body),
                }
            })
        }),
    }
}

/// A route is declared together with its entry in the OpenAPI document.
async fn routes(broker: &Broker) -> Vec<String> {
    let document = read(broker, "/api/openapi.json").await;
    let paths = document["paths"].as_object().unwrap().iter();
    let each = |(path, item): (&String, &Value)| {
        Vec::from_iter(item.as_object().unwrap().keys().map(|method| format!("{method} {path}")))
    };
    paths.flat_map(each).collect()
}

#[tokio::test]
async fn every_route_needs_a_login_and_its_rights() {
    let (described, set_up) = ((Describe, TOPIC), (DescribeConfigs, TOPIC));
    let rows = vec![
        row("get /healthz", &[], "alive").before_login(),
        row("get /readyz", &[], "ready").before_login(),
        row("get /", &[], "<title>"),
        row("get /console/{file}", &[], "import"),
        row("get /api/openapi.json", &[], "\"paths\""),
        row("get /api/session", &[], "\"ann\""),
        row("get /metrics", &[(Describe, CLUSTER)], "weirlog_node_info"),
        row("get /api/cluster", &[(Describe, CLUSTER)], "\"nodes\""),
        row("get /api/groups", &[(Describe, GROUP)], "\"g\""),
        row("get /api/groups", &[(Describe, GROUP), described], "\"t\""),
        row("get /api/topics", &[described], "\"t\""),
        row("get /api/topics", &[described, set_up], "stand-in"),
        row("get /api/topics/{topic}", &[described], "\"partitions\""),
        row("get /api/topics/{topic}", &[described, set_up], "stand-in"),
        row("get /api/topics/{topic}/versions", &[set_up], "stand-in"),
        row("get /api/topics/{topic}/dead-letters", &[(Read, TOPIC), (Read, DEAD)], "\"reasons\""),
        row("get /api/topics/{topic}/partitions/{partition}/records", &[(Read, TOPIC)], "\"0\""),
    ];
    check(rows, routes).await;
}

#[tokio::test]
async fn a_wrong_password_and_an_unknown_user_get_the_same_answer() {
    let (broker, _root) = guarded(&[], &[]).await;
    let wrong = get(&broker, "/api/session", &[&basic("ann", "guess")]).await;
    let unknown = get(&broker, "/api/session", &[&basic("nobody", PASSWORD)]).await;
    assert_eq!((wrong.status, &wrong.body), (401, &unknown.body));
    assert!(wrong.head.contains("www-authenticate: Basic"), "{}", wrong.head);
}

#[tokio::test]
async fn a_page_of_another_origin_is_refused_with_or_without_a_login() {
    let open = Broker::start_with(&[], &[], |config| {
        (config.http, config.http_hosts) = (Some("127.0.0.1:0".into()), vec!["console".into()]);
    });
    let (open, (guarded, _root)) = (open.await, guarded(&[], &[]).await);
    let login = basic("root", PASSWORD);
    for broker in [&open, &guarded] {
        let own = format!("Origin: http://{}", broker.server.http_address().unwrap());
        for (header, status) in [
            (&*own, 200),
            ("Sec-Fetch-Site: same-origin", 200),
            ("Origin: http://127.0.0.1:1", 403),
            ("Origin: null", 403),
            ("Sec-Fetch-Site: same-site", 403),
            ("Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document", 403),
        ] {
            let page = get(broker, "/api/topics", &[header, &login]).await;
            assert_eq!(page.status, status, "{header}");
            assert!(
                !page.head.contains("access-control") && page.head.contains("default-src 'none'")
            );
        }
    }
    // A page can point its own name at loopback.
    for (host, status) in [("page.example", 403), ("localhost:1", 200), ("CONSOLE", 200)] {
        assert_eq!(get(&open, "/api/topics", &[&format!("Host: {host}")]).await.status, status);
    }
}

#[tokio::test]
async fn records_come_in_pages_and_dead_letters_by_reason() {
    let (broker, mut root) = guarded(&[], &[piped()]).await;
    let long = format!("0{}", "é".repeat(10_000));
    root.produce(batch(&["0a", "bad", "0b", "0a", "bad too", &long])).await.unwrap();
    root.delivered().await;

    let records = "/api/topics/t/partitions/0/records";
    let first = read(&broker, &format!("{records}?offset=-5&limit=2")).await;
    let texts = first["records"].as_array().unwrap().iter().map(|it| &it["value"]["text"]);
    assert_eq!(Vec::from_iter(texts), ["0a", "0b"]);
    let rest = read(&broker, &format!("{records}?offset={}", first["next_offset"])).await;
    let value = &rest["records"][0]["value"];
    assert_eq!((&value["is_cut"], &value["size_bytes"]), (&json!(true), &json!(20_001)));
    assert_eq!(rest["next_offset"], rest["end_offset"]);

    let letters = read(&broker, "/api/topics/t/dead-letters").await;
    let reason = &letters["reasons"][0];
    assert_eq!((&reason["reason"], &reason["waiting"]), (&json!("it is bad"), &json!(2)));
    let work = &read(&broker, "/api/topics/t").await["pipeline"]["stages"][0]["work"];
    assert_eq!((&work["accepted"], &work["rejected"]), (&json!(4), &json!(2)));

    for (path, status) in [
        ("/api/topics/absent", 404),
        ("/api/topics/t/partitions/2/records", 404),
        ("/api/topics/t/partitions/x/records", 400),
        ("/api/topics/t/partitions/0/records?limit=-1", 400),
        ("/console/..%2Fsrc%2Flib.rs", 404),
    ] {
        let page = get(&broker, path, &[&basic("root", PASSWORD)]).await;
        assert_eq!((page.status, page.body.starts_with("{\"error\":")), (status, true), "{path}");
    }
}

#[tokio::test]
async fn each_partition_has_its_own_series() {
    let topics = [("t", 11), ("t1", 1)].map(|(name, partitions)| TopicSpec {
        name: name.into(),
        partitions: Some(partitions),
        ..plain()
    });
    let (broker, _root) = guarded(&[], &topics).await;
    let page = get(&broker, "/metrics", &[&basic("root", PASSWORD)]).await;
    let sizes = page.body.lines().filter(|line| line.starts_with("weirlog_in_sync_replicas"));
    assert_eq!(sizes.filter(|line| line.ends_with("} 1")).count(), 12, "{}", page.body);
}

#[tokio::test]
async fn a_page_of_records_is_bounded_and_counts_against_the_fetch_quota() {
    let (broker, mut root) = super::quotas::start("user", None, "consumer_byte_rate").await;
    root.produce(batch(&vec!["x".repeat(16 << 10); 60])).await.unwrap();
    let path = "/api/topics/t/partitions/0/records?offset=0&limit=200";
    assert_eq!(read(&broker, path).await["next_offset"], 32);
    assert_eq!(get(&broker, path, &[&basic("root", PASSWORD)]).await.status, 429);
}
