//! An etcd that is large or full.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tenure_lease::{Change, Holder, Record, Store, Swap};

use crate::fleet::WRITES;
use crate::harness::Scratch;
use crate::servers::Etcd;

/// What the gateway of etcd 3.4.16 says in place of an answer of over 4 MB. Later ones have no limit.
const TOO_LARGE: &str = r#"{"message":"grpc: received message larger than max","code":8}"#;

/// Fills the store with leases whose roles have `padding` bytes.
fn fill(etcd: &Etcd, leases: usize, padding: usize) {
    let record = |n| {
        let id = format!("L-{n:05}").parse().unwrap();
        Record::new(id, &"r".repeat(padding), Holder::Detached, Duration::from_secs(3600))
    };
    let changes = Vec::from_iter((0..leases).map(|n| Change::put(None, record(n))));
    let swaps = Store::open(etcd.dir.path(), &etcd.spec()).unwrap().swap_each(&changes);
    assert!(swaps.iter().all(|swap| matches!(swap, Ok(Swap::Won(_)))), "{:?}", swaps.last());
}

/// Lists the leases through a proxy with that limit. It calls `before` with each request's number.
fn list(etcd: &Etcd, before: impl Fn(usize) + Sync) -> Vec<serde_json::Value> {
    let (s, proxy) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = proxy.local_addr().unwrap();
    let listed = std::thread::scope(|threads| {
        threads.spawn(|| {
            for (number, client) in proxy.incoming().flatten().enumerate() {
                let Some(request) = body_of(&client) else { break };
                before(number);
                (&client).write_all(&answer(etcd, &request)).unwrap();
            }
        });
        let listed = s.sh(&format!("tenure lease list --json --store etcd://{address}/test"));
        // An empty request ends the proxy.
        drop(TcpStream::connect(address));
        listed
    });
    listed.ok().json().as_array().unwrap().clone()
}

fn body_of(client: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(client);
    let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = |line: String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let length = head.filter_map(length).max()?;
    std::io::read_to_string(reader.take(length)).ok()
}

fn answer(etcd: &Etcd, request: &str) -> Vec<u8> {
    let mut server = TcpStream::connect((&*etcd.hosts[0], 23790)).unwrap();
    let head = format!("POST /v3/kv/range HTTP/1.0\r\nContent-Length: {}", request.len());
    write!(server, "{head}\r\n\r\n{request}").unwrap();
    let mut answer = Vec::new();
    server.read_to_end(&mut answer).unwrap();
    match answer.len() > 4 << 20 {
        true => format!("HTTP/1.0 429 Too Many Requests\r\n\r\n{TOO_LARGE}").into_bytes(),
        false => answer,
    }
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn a_long_listing_is_read_in_pages_that_show_one_moment() {
    let etcd = Etcd::start(1);
    fill(&etcd, 15_000, 10);
    let delete = |id: &str| {
        let deleted = etcd.ctl(&["del", "-w", "json", &format!("/test/refs/lease/{id}")]).stdout;
        serde_json::from_slice::<serde_json::Value>(&deleted).unwrap()["header"]["revision"]
            .to_string()
    };
    let changed_meanwhile = list(&etcd, |request| drop((request == 1).then(|| delete("L-14999"))));
    assert_eq!(changed_meanwhile.len(), 15_000);
    let compacted_meanwhile = list(&etcd, |request| {
        assert!(request != 1 || etcd.ctl(&["compact", &delete("L-00000")]).status.success());
    });
    assert_eq!(compacted_meanwhile.len(), 14_998);
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn a_page_of_large_records_is_asked_for_again_with_fewer() {
    let etcd = Etcd::start(1);
    fill(&etcd, 1000, 5000);
    assert_eq!(list(&etcd, drop).len(), 1000);
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn doctor_reports_that_etcd_is_out_of_space() {
    let etcd = Etcd::start(1);
    let s = Scratch::project("A-1", WRITES, &format!("[lease]\nstore = '{}'", etcd.spec()));
    let doctor = || s.tenure(&["doctor", "--no-rehearsal"]);
    let (mut server, raise) = (
        TcpStream::connect((&*etcd.hosts[0], 23790)).unwrap(),
        r#"{"action":"ACTIVATE","alarm":"NOSPACE","memberID":"1"}"#,
    );
    let head = format!("POST /v3/maintenance/alarm HTTP/1.0\r\nContent-Length: {}", raise.len());
    write!(server, "{head}\r\n\r\n{raise}").unwrap();
    assert!(std::io::read_to_string(server).unwrap().contains("200 OK"));
    doctor().exits(1).prints("the alarm NOSPACE").prints("etcdctl alarm disarm");
    assert!(etcd.ctl(&["alarm", "disarm"]).status.success());
    doctor().ok().prints("no alarm");
}
