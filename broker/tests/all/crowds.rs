//! Thousands of connections that do nothing, or next to nothing, beside one that works.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::access::ROOT;
use crate::harness::Broker;

const CROWD: usize = 5000;

/// Connections that each send the start of a request of one of these sizes, in turn, and no more.
fn crowd(address: &str, claims: &[Option<u32>]) -> Vec<TcpStream> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let connect = |claim: &Option<u32>| {
        let mut socket = TcpStream::connect(address).unwrap();
        claim
            .iter()
            .for_each(|it| socket.write_all(&[&it.to_be_bytes()[..], &[0; 9]].concat()).unwrap());
        socket
    };
    claims.iter().cycle().take(CROWD).map(connect).collect()
}

fn is_open(mut socket: &TcpStream) -> bool {
    socket.set_nonblocking(true).unwrap();
    socket.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// One after the other, for the sake of the limit on open files.
#[test]
fn five_thousand_idle_or_slow_connections_do_not_starve_a_working_one() {
    let value = "x".repeat(900_000);
    {
        // They claim 250 times the memory that there is for requests.
        let broker = Broker::start();
        let crowd = crowd(&broker.address, &[None, Some(100), Some(1 << 20), Some(100 << 20)]);
        broker.pipe("produce t", &value).ok();
        assert!(broker.values("t") == [&*value]);
        assert!(crowd[CROWD - 4..].iter().all(is_open), "it had to wait for them to time out");
    }
    // They are five times as many as there is room for, and never log in.
    let broker = Broker::guarded("--set max.connections=1000");
    let crowd = crowd(&broker.address, &[None, Some(100)]);
    broker.pipe_as(ROOT, "produce t", &value).ok();
    assert!(broker.run_as(ROOT, "consume t --from-beginning").ok().trim_end() == value);
    assert!(!is_open(&crowd[0]));
}
