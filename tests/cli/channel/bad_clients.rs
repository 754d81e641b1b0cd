//! Clients that break the channel's protocol.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{channels, events, project};
use crate::fleet::{WAITS, WRITES};
use crate::harness::{Scratch, until};

const PUSH: &str = "{\"version\":1,\"body\":{\"push\":{\"tree\":\"/\"}}}\n";
const QUEUE: &str = "$TENURE_HOME/run/channels/$TENURE_MARK/calls/queue";

/// The files of one request, made by hand.
struct Call {
    id: String,
    request: PathBuf,
    reply: PathBuf,
}

impl Call {
    fn new(s: &Scratch, number: usize) -> Call {
        let (id, calls) = (format!("{number:016x}"), channels(s)[0].join("calls"));
        let [request, reply] = ["request", "reply"].map(|end| calls.join(format!("{id}.{end}")));
        Call { id, request, reply }
    }

    fn listen(&self, s: &Scratch) -> File {
        make_fifo(s, &self.reply);
        OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&self.reply).unwrap()
    }

    /// Queues the request after some garbage, and waits until the worker has taken it.
    fn send(&self) {
        let queue = OpenOptions::new().write(true).open(self.request.with_file_name("queue"));
        write!(queue.unwrap(), "../../../ledger\n\0garbage\n{}\n", self.id).unwrap();
        until("the request is taken", || self.request.symlink_metadata().is_err());
    }
}

fn make_fifo(s: &Scratch, path: &Path) {
    assert!(s.command("mkfifo").arg(path).status().unwrap().success());
}

fn reply(mut fifo: File) -> String {
    let mut reply = Vec::new();
    until("the reply has ended", || fifo.read_to_end(&mut reply).is_ok());
    String::from_utf8(reply).unwrap()
}

/// A worker whose agent proposes a pack once it is released.
fn waiting_worker() -> Scratch {
    let s = project(&format!("{WAITS}\npropose afterwards"), "");
    s.tenure(&["dispatch"]).ok();
    s.started(1);
    s
}

fn assert_it_still_serves(s: &Scratch) {
    s.release("all");
    s.await_no_workers();
    assert_eq!((events(s, "pack").len(), channels(s).len()), (1, 0));
}

#[test]
fn a_malformed_request_is_refused_with_its_reason() {
    let s = waiting_worker();
    let outside = s.root.join("outside");
    s.write(&outside, PUSH);
    let file = |text: String| move |path: &Path| fs::write(path, &text).unwrap();
    type Make<'a> = &'a dyn Fn(&Path);
    let cases: [(Make<'_>, &str); 8] = [
        (&|path| symlink(&outside, path).unwrap(), "cannot open the request"),
        (&|path| fs::hard_link(&outside, path).unwrap(), "it is a link"),
        (&|path| make_fifo(&s, path), "the wrong type of file"),
        (&|path| File::create(path).unwrap().set_len(1 << 32).unwrap(), "longer than 1MB"),
        (&file(PUSH.trim_end().into()), "incomplete"),
        (&file("garbage\n".into()), "expected value"),
        (&file(PUSH.replace('1', "2")), "has version 2"),
        (&file(PUSH.replace("push", "deploy")), "unknown variant `deploy`"),
    ];
    for (number, (make, reason)) in cases.into_iter().enumerate() {
        let call = Call::new(&s, number);
        let fifo = call.listen(&s);
        make(&call.request);
        call.send();
        let reply = reply(fifo);
        assert!(reply.contains(reason), "no {reason:?} in {reply}");
    }
    assert_eq!((&*s.read("outside"), events(&s, "push").len()), (PUSH, 0));
    assert_it_still_serves(&s);
}

#[test]
fn a_reply_goes_only_to_a_fifo_and_waits_for_no_reader() {
    let s = waiting_worker();
    s.write("../outside", "untouched");
    let mut full_fifos = Vec::new();
    for (number, request) in (0..8).zip([PUSH, "garbage\n"].iter().cycle()) {
        let call = Call::new(&s, number);
        match number / 2 {
            0 => symlink(s.root.join("outside"), &call.reply).unwrap(),
            1 => fs::hard_link(s.root.join("outside"), &call.reply).unwrap(),
            2 => make_fifo(&s, &call.reply),
            _ => {
                full_fifos.push(call.listen(&s));
                let mut options = OpenOptions::new();
                let writer = options.write(true).custom_flags(libc::O_NONBLOCK).open(&call.reply);
                assert!(writer.unwrap().write_all(&vec![0; 2_000_000]).is_err());
            }
        }
        fs::write(&call.request, request).unwrap();
        call.send();
    }
    assert_eq!(s.read("outside"), "untouched");
    assert_it_still_serves(&s);
}

#[test]
fn requests_beyond_the_limit_are_told_that_the_worker_is_busy() {
    let s = project("exec sleep 1000", "");
    super::remote_behind(&s, "exec sleep 1000");
    s.tenure(&["dispatch"]).ok();
    let queue_exists = || s.sh("test -p ../home/run/channels/*/calls/queue").code == 0;
    until("the channel is open", queue_exists);
    let send = |number| {
        let call = Call::new(&s, number);
        let fifo = call.listen(&s);
        fs::write(&call.request, PUSH.replace('/', s.repo.to_str().unwrap())).unwrap();
        call.send();
        fifo
    };
    // Four are being served, and 32 wait.
    let accepted: Vec<File> = (0..36).map(send).collect();
    assert!(reply(send(36)).contains("\"busy\""));
    s.tenure(&["stop", "w-1"]).ok();
    accepted.into_iter().for_each(|fifo| assert!(!reply(fifo).contains("\"busy\"")));
}

#[test]
fn a_flood_holds_up_neither_the_renewal_of_the_lease_nor_a_stop() {
    let flood = format!("yes 0123456789abcdef > {QUEUE} &\n{WAITS}\n{WRITES}");
    let s = project(&flood, "[lease]\nttl = '3s'");
    let run = s.spawn(&["run"]);
    s.started(1);
    for _ in 0..2 {
        let lease = || s.git(&["rev-parse", "refs/lease/A-1"]);
        let before = lease();
        until("the lease is renewed", || lease() != before);
    }
    s.tenure(&["stop", "A-1"]).ok();
    run.wait();
    assert_eq!(s.states(), "A-1:parked");
}

#[test]
fn a_flood_does_not_hold_up_the_deadline() {
    let s = project(&format!("exec cat /dev/zero > {QUEUE}"), "attempts = 1\ntimeout = '1s'");
    s.run().exits(1).prints("timed out");
}
