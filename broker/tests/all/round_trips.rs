//! What `produce` sends, `consume` prints.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Broker, Folder, Process, eventually};

fn numbered(count: usize, width: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0width$}")).collect()
}

#[test]
fn a_plain_line_comes_back_byte_for_byte_with_every_codec() {
    let broker = Broker::start();
    let lines = b"{ \"b\": 1.50,  \"a\": \"\\u00e9\" } \nnot json\n\xff\xfe\x00\x1b[2J\r.\n";
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let report = broker.pipe(
            &format!("produce {codec} --compression {codec} --json"),
            [b"x\n", &lines[..]].concat(),
        );
        assert_eq!(report.json(), json!({"topic": codec, "sent": 4}));
        assert_eq!(broker.run(&format!("consume {codec} --from-beginning")).stdout[2..], lines[..]);
    }
}

#[test]
fn whole_records_survive_being_copied_from_topic_to_topic() {
    let broker = Broker::start();
    let records = [
        json!({"key": "k", "headers": [["Id", "7"], ["Id", null]], "timestamp": 1_700_000_000_000_i64, "value": "a\nb"}),
        json!({"key": {"base64": "/wA="}, "headers": [[{"base64": "gA=="}, ""]], "timestamp": 5, "value": null}),
        json!({"key": "", "headers": [], "timestamp": -1, "value": ""}),
    ];
    broker.folder.write("in.records.jsonl", records.each_ref().map(Value::to_string).join("\n"));
    broker.run("produce first in.records.jsonl").ok();
    broker
        .pipe(
            "produce second --records",
            broker.run("consume first --from-beginning --records").ok(),
        )
        .ok();

    let placed = records.into_iter().enumerate().map(|(offset, mut record)| {
        (record["partition"], record["offset"]) = (0.into(), offset.into());
        record
    });
    assert_eq!(broker.records("second"), placed.collect::<Vec<_>>());
}

#[test]
fn a_keyed_record_goes_where_the_java_client_would_put_it() {
    let broker = Broker::start();
    broker.run("topic create t --partitions 10").ok();
    let lines = "{\"a/b\": [21]}\n{\"a/b\": [\"ab\\u0063\"]}\n";
    broker.pipe("produce t --key-pointer /a~1b/0 --header from=a=b", lines).ok();
    let records = broker.records("t");
    let placed: Vec<_> =
        records.iter().map(|r| json!([r["partition"], r["key"], r["headers"]])).collect();
    // Java's murmur2 gives -973932308 and 479470107.
    assert_eq!(placed, [json!([0, "21", [["from", "a=b"]]]), json!([7, "abc", [["from", "a=b"]]])]);
}

#[test]
fn many_batches_keep_their_order_on_the_partition_that_was_asked_for() {
    let broker = Broker::start();
    broker.run("topic create t --partitions 3").ok();
    let lines = numbered(3000, 1000);
    broker.pipe("produce t --partition 1", lines.join("\n")).ok();
    broker.pipe("produce t --partition 2", "other").ok();
    assert!(broker.run("consume t --from-beginning --partition 1").ok().lines().eq(&lines));
    broker.pipe("produce t --partition 3", "x").expect(2, &["no partition 3"]);
}

#[test]
fn lines_flow_to_a_follower_while_the_input_is_still_open() {
    let broker = Broker::start();
    broker.run("topic create t --partitions 2").ok();
    let mut follower = Process::spawn(&mut broker.weirlog("consume t --follow --from-beginning"));
    let mut producer = Process::spawn(&mut broker.weirlog("produce t"));
    for line in ["first", "second"] {
        write!(producer.stdin(), "{line}\n\n").unwrap();
        follower.wait_for(line);
    }
    producer.finish().ok();
    // Not SIGINT, which a program inherits as ignored when the tests run as a background job.
    assert_eq!(follower.stop(Signal::TERM).stdout, b"first\nsecond\n");
}

#[test]
fn printing_nothing_is_explained() {
    let broker = Broker::start();
    broker.run("topic create orders").ok();
    broker.run("consume orders --from-beginning").expect(0, &["holds no records"]);
    broker.pipe("produce orders", "a").ok();
    let output = broker.run("consume orders");
    output.expect(0, &["--from-beginning"]);
    assert_eq!(output.ok(), "");
    broker.run("consume order").expect(1, &[r#"did you mean "orders"?"#]);
    assert_eq!(broker.topics(), ["orders"]);
}

#[test]
fn a_closed_pipe_ends_consume_quietly() {
    let broker = Broker::start();
    broker.pipe("produce t", numbered(1000, 1000).join("\n")).ok();
    let mut command = broker.weirlog("consume t --from-beginning");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

/// Passes one connection's requests on. If `lose` is set, it hangs up in place of answering a Produce.
fn relay(mut client: TcpStream, mut broker: TcpStream, lose: &AtomicBool) -> io::Result<()> {
    fn frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut body)?;
        Ok([&length, &body[..]].concat())
    }
    loop {
        let request = frame(&mut client)?;
        broker.write_all(&request)?;
        let response = frame(&mut broker)?;
        if request[4..6] == [0, 0] && lose.swap(false, Ordering::SeqCst) {
            return client.shutdown(Shutdown::Both);
        }
        client.write_all(&response)?;
    }
}

#[test]
fn a_batch_whose_answer_is_lost_is_sent_again_and_stored_once() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let broker =
        Broker::start_in(Folder::new(), &format!("--advertise {}", proxy.local_addr().unwrap()));
    let lose = Arc::new(AtomicBool::new(true));
    let (address, shared) = (broker.address.clone(), lose.clone());
    thread::spawn(move || {
        for client in proxy.incoming() {
            let (broker, lose) = (TcpStream::connect(&address).unwrap(), shared.clone());
            thread::spawn(move || relay(client?, broker, &lose));
        }
    });
    broker.pipe("produce t", "a\nb\n").ok();
    assert!(!lose.load(Ordering::SeqCst), "no answer was lost");
    assert_eq!(broker.values("t"), ["a", "b"]);
}

#[test]
fn a_producer_whose_broker_hangs_gives_up_and_says_what_is_in_doubt() {
    let broker = Broker::start();
    broker.run("topic create t").ok();
    let mut producer = Process::spawn(&mut broker.weirlog("produce t --timeout 3s"));
    writeln!(producer.stdin(), "a").unwrap();
    eventually("the first record", || broker.values("t").pop());
    broker.process.pause();
    writeln!(producer.stdin(), "b").unwrap();
    producer.finish().expect(1, &["gave up after 3s", "may or may not be stored"]);
}
