//! Calls between nodes, over loopback.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use weirlog_records::NodeId;
use weirlog_wire::peer::{ClusterKeys, Lane, MAX_PAYLOAD_BYTES, PeerError, Peers};

const CALLER: NodeId = NodeId(1);
const SERVER: NodeId = NodeId(2);
const LONG: Duration = Duration::from_secs(60);

const ECHO: u16 = 0;
const NAME_CALLER: u16 = 1;
const FAIL: u16 = 2;
const PANIC: u16 = 3;
const HANG: u16 = 4;

struct Server {
    address: String,
    cluster_id: Arc<OnceLock<[u8; 16]>>,
    /// For each call that hangs, a channel that closes when its handler is dropped.
    hanging: mpsc::UnboundedReceiver<oneshot::Receiver<()>>,
    task: JoinHandle<()>,
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn server() -> Server {
    server_with("").await
}

/// Each letter stands for a secret.
fn keys(letters: &str) -> Option<ClusterKeys> {
    ClusterKeys::new(&Vec::from_iter(letters.chars().map(|it| it.to_string().repeat(32).into())))
}

async fn server_with(secrets: &str) -> Server {
    let (listener, address) = listen().await;
    let (hung, hanging) = mpsc::unbounded_channel();
    let handler = move |from: NodeId, kind, mut payload: Bytes| {
        let hung = hung.clone();
        async move {
            match kind {
                ECHO => Ok(vec![payload.split_to(payload.len() / 3), Bytes::new(), payload]),
                NAME_CALLER => Ok(vec![from.to_string().into()]),
                FAIL => Err("no\nluck".to_owned()),
                PANIC => panic!("as asked"),
                _ => {
                    let (_alive, dropped) = oneshot::channel();
                    hung.send(dropped).unwrap();
                    std::future::pending().await
                }
            }
        }
        .boxed()
    };
    let cluster_id = Arc::new(OnceLock::new());
    let peers = Peers::new(SERVER, cluster_id.clone(), keys(secrets));
    let task = tokio::spawn(async move { peers.serve(listener, handler, |_, _| ()).await });
    Server { address, cluster_id, hanging, task }
}

fn caller() -> Peers {
    Peers::new(CALLER, Arc::default(), None)
}

async fn call(peers: &Peers, address: &str, kind: u16) -> Result<Bytes, PeerError> {
    peers.call(SERVER, address, Lane::Control, kind, Bytes::new(), LONG).await
}

fn hang(peers: &Peers, server: &Server) -> JoinHandle<Result<Bytes, PeerError>> {
    let (peers, address) = (peers.clone(), server.address.clone());
    tokio::spawn(async move { call(&peers, &address, HANG).await })
}

/// What node 2 says first, if it speaks just this version.
fn hello(version: u8) -> Vec<u8> {
    [&b"WEIRPEER"[..], &[0, version, 0, version], &[0, 0, 0, 2], &[0, 0, 0, 1], &[0; 17]].concat()
}

#[tokio::test]
async fn more_calls_than_fit_at_once_get_their_own_answers_past_a_long_poll() {
    let (mut server, peers) = (server().await, caller());
    let poll = hang(&peers, &server);
    server.hanging.recv().await.unwrap();
    let mut payloads: Vec<Bytes> = (0..6000).map(|number| number.to_string().into()).collect();
    payloads.push(vec![7; 5 << 20].into());
    let echo =
        |sent: &Bytes| peers.call(SERVER, &server.address, Lane::Control, ECHO, sent.clone(), LONG);
    assert!(try_join_all(payloads.iter().map(echo)).await.unwrap() == payloads);
    assert_eq!(call(&peers, &server.address, NAME_CALLER).await.unwrap(), "1");
    assert!(!poll.is_finished());
}

#[tokio::test]
async fn a_failed_call_leaves_the_others_alone() {
    let (mut server, peers) = (server().await, caller());
    let poll = hang(&peers, &server);
    server.hanging.recv().await.unwrap();
    let failure = call(&peers, &server.address, FAIL).await.unwrap_err().to_string();
    assert!(failure.ends_with("no\u{fffd}luck"), "{failure}");
    let failure = call(&peers, &server.address, PANIC).await.unwrap_err().to_string();
    assert!(failure.contains("panicked"), "{failure}");
    let huge = vec![0; MAX_PAYLOAD_BYTES + 1].into();
    let failure = peers.call(SERVER, &server.address, Lane::Control, ECHO, huge, LONG).await;
    assert!(failure.unwrap_err().to_string().contains("over the limit of 167772160"));
    let brief = Duration::from_millis(10);
    let failure = peers.call(SERVER, &server.address, Lane::Control, HANG, Bytes::new(), brief);
    assert!(failure.await.unwrap_err().to_string().contains("no answer came within 10ms"));
    call(&peers, &server.address, ECHO).await.unwrap();
    assert!(!poll.is_finished());
}

#[tokio::test]
async fn dropping_a_call_cancels_its_handler() {
    let (mut server, peers) = (server().await, caller());
    let poll = hang(&peers, &server);
    let handler = server.hanging.recv().await.unwrap();
    poll.abort();
    tokio::time::timeout(LONG, handler).await.unwrap().unwrap_err();
}

#[tokio::test]
async fn dropping_the_server_fails_its_calls_and_cancels_their_handlers() {
    let (mut server, peers) = (server().await, caller());
    let poll = hang(&peers, &server);
    let handler = server.hanging.recv().await.unwrap();
    server.task.abort();
    tokio::time::timeout(LONG, handler).await.unwrap().unwrap_err();
    let failure = poll.await.unwrap().unwrap_err();
    assert!(failure.to_string().contains("the connection failed"), "{failure}");
    assert!(!failure.is_refused());
}

#[tokio::test]
async fn a_port_without_a_listener_is_refused() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    assert!(call(&caller(), &address, ECHO).await.unwrap_err().is_refused());
}

#[tokio::test]
async fn another_node_is_foreign() {
    let (server, peers) = (server().await, caller());
    let called = peers.call(NodeId(3), &server.address, Lane::Delivery, ECHO, Bytes::new(), LONG);
    let failure = called.await.unwrap_err();
    assert!(failure.is_foreign());
    assert!(failure.to_string().contains("node 2 answered in place of node 3"), "{failure}");
}

#[tokio::test]
async fn another_cluster_is_foreign_even_if_the_ids_come_after_the_connection() {
    let mut server = server().await;
    let cluster_id = Arc::new(OnceLock::new());
    let peers = Peers::new(CALLER, cluster_id.clone(), None);
    call(&peers, &server.address, ECHO).await.unwrap();
    cluster_id.set([0; 16]).unwrap();
    call(&peers, &server.address, ECHO).await.unwrap();
    server.cluster_id.set([4; 16]).unwrap();
    for _connection in ["old", "new"] {
        let failure = call(&peers, &server.address, HANG).await.unwrap_err();
        let text = failure.to_string();
        assert!(failure.is_foreign() && text.contains("AAAA") && text.contains("BAQE"), "{text}");
    }
    assert!(server.hanging.try_recv().is_err());
}

#[tokio::test]
async fn another_version_or_program_is_foreign() {
    let other_program = b"HTTP/1.1 400 Bad Request".to_vec();
    for (greeting, wanted) in
        [(hello(9), "9..=9, and node 1 speaks 1..=1"), (other_program, "HTTP")]
    {
        let (listener, address) = listen().await;
        let greet = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(&greeting).await.unwrap();
            stream
        };
        let peers = caller();
        let (answer, _stream) = tokio::join!(call(&peers, &address, ECHO), greet);
        let failure = answer.unwrap_err();
        assert!(failure.is_foreign() && failure.to_string().contains(wanted), "{failure}");
    }
}

#[tokio::test]
async fn a_silent_connection_is_replaced_while_a_quiet_one_is_kept() {
    let (mut server, peers) = (server().await, caller());
    let poll = hang(&peers, &server);
    server.hanging.recv().await.unwrap();

    let (listener, address) = listen().await;
    let greet = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(&hello(1)).await.unwrap();
        stream
    };
    let (answer, _stream) = tokio::join!(call(&peers, &address, ECHO), greet);
    assert!(answer.unwrap_err().to_string().contains("silent"));
    tokio::select! {
        accepted = listener.accept() => drop(accepted.unwrap()),
        answer = call(&peers, &address, ECHO) => panic!("{answer:?}"),
    }
    call(&peers, &server.address, ECHO).await.unwrap();
    assert!(!poll.is_finished());
}

/// A frame's size, tag, kind and call's id, each likely to mean something, and a payload.
fn frame() -> impl Strategy<Value = Vec<u8>> {
    let size = prop_oneof![8 => Just(None), 1 => any::<u32>().prop_map(Some)];
    let kind = prop::sample::select(&[ECHO, NAME_CALLER, FAIL, HANG]);
    let payload = prop::collection::vec(any::<u8>(), 0..20);
    (size, 0..6u8, kind, 0..3u64, payload).prop_map(|(size, tag, kind, id, payload)| {
        let size = size.unwrap_or(payload.len() as u32).to_be_bytes();
        [&size[..], &[tag], &kind.to_be_bytes(), &id.to_be_bytes(), &payload].concat()
    })
}

proptest! {
    #[test]
    fn after_any_greeting_and_frames_the_connection_ends_and_others_are_served(
        change: Option<(prop::sample::Index, u8)>,
        frames in prop::collection::vec(frame(), 0..8),
    ) {
        let mut greeting = hello(1);
        greeting.swap(15, 19);
        change.into_iter().for_each(|(at, byte)| *at.get_mut(&mut greeting) = byte);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let server = server().await;
            let mut stream = TcpStream::connect(&server.address).await.unwrap();
            stream.write_all(&[greeting, frames.concat()].concat()).await.unwrap();
            // It may have hung up already.
            let _ = stream.shutdown().await;
            let _ = tokio::time::timeout(LONG, stream.read_to_end(&mut Vec::new())).await.unwrap();
            call(&caller(), &server.address, ECHO).await.unwrap();
        });
    }
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_connection() {
    let server = server().await;
    let mut greeting = hello(1);
    greeting.swap(15, 19);
    let oversized = [&[0xff; 4][..], &[1], &[0; 10]].concat();
    let unknown_tag = [&[0; 4][..], &[99], &[0; 10]].concat();
    for frame in [oversized, unknown_tag] {
        let mut stream = TcpStream::connect(&server.address).await.unwrap();
        stream.write_all(&[&greeting[..], &frame].concat()).await.unwrap();
        let mut heard = Vec::new();
        stream.read_to_end(&mut heard).await.unwrap();
        assert_eq!(heard, hello(1));
    }
    call(&caller(), &server.address, ECHO).await.unwrap();
}

#[tokio::test]
async fn nodes_talk_at_each_step_of_a_change_of_secret() {
    for pair in ["a", "ab", "ba", "b"].windows(2) {
        for (own, other) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            let (server, peers) =
                (server_with(other).await, Peers::new(CALLER, Arc::default(), keys(own)));
            assert_eq!(call(&peers, &server.address, NAME_CALLER).await.unwrap(), "1");
        }
    }
}

#[tokio::test]
async fn no_call_is_served_unless_each_end_accepts_the_others_secret() {
    for (own, other) in [("a", "b"), ("", "a"), ("a", ""), ("ab", "b"), ("b", "ab")] {
        let (mut server, peers) =
            (server_with(other).await, Peers::new(CALLER, Arc::default(), keys(own)));
        let failure = call(&peers, &server.address, HANG).await.unwrap_err();
        assert!(failure.to_string().contains("same cluster secret"), "{own}, {other}: {failure}");
        assert!(failure.is_foreign() && server.hanging.try_recv().is_err());
    }
    assert!(ClusterKeys::new(&["a".repeat(31).into()]).is_none());
}
