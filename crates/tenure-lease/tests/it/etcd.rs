//! Failures that only etcd can have.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tenure_lease::{Change, Content, ErrorKind, Store, Swap};

use crate::repo::{id, put, record};
use crate::servers::Etcd;

fn open(spec: &str) -> Store {
    Store::open(Path::new("."), spec).unwrap()
}

/// The address of a member that passes each request on, and dies once it has been answered.
fn mute_before(host: &str) -> String {
    let (listener, host) = (TcpListener::bind("127.0.0.1:0").unwrap(), host.to_owned());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect((&*host, 23790)).unwrap();
            std::thread::scope(|threads| {
                threads.spawn(|| io::copy(&mut &client, &mut &server));
                (&server).read_exact(&mut [0]).unwrap();
                client.shutdown(std::net::Shutdown::Both).unwrap();
            });
        }
    });
    address
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn a_write_whose_answer_was_lost_finds_its_own_success_on_the_next_member() {
    let etcd = Etcd::start(1);
    let spec = etcd.spec().replace("://", &format!("://{},", mute_before(&etcd.hosts[0])));
    let version = put(&open(&spec), None, record("a"));
    assert_eq!(open(&etcd.spec()).read(&id("a")).unwrap().unwrap().version, version);
    assert_eq!(open(&spec).swap(Change::delete(id("a"), &version)), Ok(Swap::Won(None)));
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn a_cluster_serves_without_any_one_member_and_refuses_without_a_majority() {
    let mut etcd = Etcd::start(3);
    let store = open(&etcd.spec());
    let mut version = put(&store, None, record("a"));
    let first = Pid::from_raw(etcd.pid(0) as i32).unwrap();
    kill_process(first, Signal::STOP).unwrap();
    version = put(&store, Some(&version), record("a"));
    kill_process(first, Signal::CONT).unwrap();
    etcd.kill(1);
    version = put(&store, Some(&version), record("a"));

    etcd.kill(2);
    store.set_deadline(Some(Instant::now() + Duration::from_secs(2)));
    assert_eq!(store.list().unwrap_err().kind(), ErrorKind::Store);
    etcd.restart(1);
    store.set_deadline(Some(Instant::now() + Duration::from_secs(120)));
    assert_eq!(store.read(&id("a")).unwrap().unwrap().version, version);
}

#[test]
#[ignore = "needs etcd; .ci/run installs it"]
fn prefixes_are_apart_and_a_value_that_is_no_record_is_not_free() {
    let etcd = Etcd::start(1);
    put(&open(&format!("{}/below", etcd.spec())), None, record("a"));
    assert!(etcd.ctl(&["put", "/test/refs/lease/b", "junk"]).status.success());
    let listed = open(&etcd.spec()).list().unwrap();
    assert!(matches!(&listed[..], [entry] if matches!(entry.content, Content::Unreadable(_))));
}

#[test]
fn an_address_that_cannot_be_etcds_is_refused_and_a_cluster_that_is_down_is_an_error() {
    for spec in ["etcd://", "etcd://127.0.0.1:1", "etcd://127.0.0.1/x", "etcd://127.0.0.1:1/x?y"] {
        assert_eq!(Store::open(Path::new("."), spec).unwrap_err().kind(), ErrorKind::Invalid);
    }
    let error = open("etcd://127.0.0.1:1/x").swap(Change::put(None, record("a"))).unwrap_err();
    assert!(error.to_string().contains("127.0.0.1:1"), "{error}");
}
