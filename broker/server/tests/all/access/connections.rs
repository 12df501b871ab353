//! The limits on connections and on the memory of their requests.

use tokio::io::AsyncWriteExt;

use super::*;

#[tokio::test]
async fn at_the_limit_a_stranger_makes_room_and_a_user_keeps_its_place() {
    let (broker, mut root) = guarded(&[("max.connections", "3")], &[plain()]).await;
    let mut strangers = Vec::new();
    for address in [broker.open_address(), broker.open_address(), broker.server.address()] {
        strangers.push(TcpStream::connect(address).await.unwrap());
    }
    assert_eq!(broker.log_in("root").await.produce(batch(&["a"])).await, Ok(0));
    // On the open port, nothing else closes an idle connection within minutes.
    assert_eq!(hangup(&mut strangers[0]).await, b"");
    assert_eq!(root.produce(batch(&["b"])).await, Ok(1));
}

#[tokio::test]
async fn an_address_gets_no_more_connections_than_its_limit() {
    let broker = Broker::start(&[("max.connections.per.ip", "2")], &[plain()]).await;
    let (first, mut second) = (broker.connect().await, broker.connect().await);
    let address = broker.server.address().to_string();
    Client::connect(&address, "third").await.unwrap_err();
    assert_eq!(second.produce(batch(&["a"])).await, Ok(0));
    drop(first);
    eventually("there is room", async || Client::connect(&address, "third").await.is_ok()).await;
}

#[tokio::test]
async fn requests_that_stall_give_up_their_memory_to_one_that_arrives() {
    let broker = Broker::start(&[("queued.max.request.bytes", "1048576")], &[plain()]).await;
    let mut stalled = Vec::new();
    for _ in 0..8 {
        let mut socket = TcpStream::connect(broker.server.address()).await.unwrap();
        socket.write_u32(500_000).await.unwrap();
        stalled.push(tokio::spawn(async move {
            let _ = socket.write_all(&[0; 300_000]).await;
            hangup(&mut socket).await
        }));
    }
    let mut peer = broker.connect().await;
    peer.set_timeout(PATIENCE - std::time::Duration::from_secs(5));
    for offset in 0..3 {
        assert_eq!(peer.produce(batch(&["x".repeat(900_000)])).await, Ok(offset));
    }
}

#[tokio::test]
async fn requests_that_together_exceed_the_memory_are_all_served() {
    let broker = Broker::start(&[("queued.max.request.bytes", "1048576")], &[plain()]).await;
    let produce = async |_| broker.connect().await.produce(batch(&["x".repeat(900_000)])).await;
    let mut offsets = futures_util::future::try_join_all((0..12).map(produce)).await.unwrap();
    offsets.sort();
    assert_eq!(offsets, Vec::from_iter(0..12));
}

#[tokio::test]
async fn a_client_that_reads_no_answer_cannot_keep_the_memory() {
    let broker = Broker::start(&[("queued.max.request.bytes", "1048576")], &[plain()]).await;
    // Its answer is larger than the buffers of both sockets.
    let mut wordy = produce_request(-1, Default::default());
    wordy.topic_data[0].name = name(&"x".repeat(30_000));
    wordy.topic_data = vec![wordy.topic_data[0].clone(); 1000];
    let mut large = message!(DescribeGroupsRequest {});
    large.groups = vec![kafka_protocol::messages::GroupId("x".repeat(1000).into()); 2000];
    let (mut deaf, mut peer) = (broker.connect().await, broker.connect().await);
    deaf.send_at(BY_NAME, &wordy).await.unwrap();
    deaf.send_at(5, &large).await.unwrap();
    for offset in 0..3 {
        assert_eq!(peer.produce(batch(&["x".repeat(900_000)])).await, Ok(offset));
    }
}
