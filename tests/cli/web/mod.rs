//! `tenure web`, over HTTP and in a browser.

mod browser;
mod in_a_browser;

use std::io::{Read, Write};

use crate::fleet::WRITES;
use crate::harness::{Running, Scratch, Signal, until};

struct Server {
    process: Running,
    /// With the token.
    address: String,
    host: String,
    cookie: String,
    repo: String,
}

impl Server {
    fn start(s: &Scratch) -> Server {
        let mut process = s.spawn(&["web", "--port", "0"]);
        let address = process.line();
        let (host, start) = address["http://".len()..].split_once('/').unwrap();
        let (host, start, repo) = (host.into(), format!("/{start}"), s.repo.display().to_string());
        let mut server = Server { process, address, host, cookie: String::new(), repo };
        server.cookie = between(&server.get(&start), "set-cookie: ", ";").into();
        server
    }

    /// The whole reply.
    fn ask(&self, start: &str, headers: &str, body: &str) -> String {
        let (mut stream, mut reply) =
            (std::net::TcpStream::connect(&self.host).unwrap(), String::new());
        write!(
            stream,
            "{start} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn get(&self, path: &str) -> String {
        self.ask(
            &format!("GET {path}"),
            &format!("Host: {}\r\nCookie: {}", self.host, self.cookie),
            "",
        )
    }

    fn entry(&self, id: &str) -> String {
        self.get(&format!("/entry?repo={}&id={id}", self.repo))
    }

    /// Sends the form of an entry's page, and returns the page that it leads to.
    fn decide(&self, action: &str, id: &str, page: &str) -> String {
        let shown = between(page, r#"name="shown" value=""#, "\"").replace("&quot;", "\"");
        let headers =
            format!("Host: {0}\r\nOrigin: http://{0}\r\nCookie: {1}", self.host, self.cookie);
        let form = format!("repo={}&id={id}&shown={shown}&then=next&text=More", self.repo);
        self.get(between(&self.ask(&format!("POST {action}"), &headers, &form), "location: ", "\r"))
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start)
        .unwrap_or_else(|| panic!("no {start:?} in {text}"))
        .1
        .split(end)
        .next()
        .unwrap()
}

#[test]
fn only_this_hosts_browser_with_the_token_gets_in_and_a_get_changes_nothing() {
    let s = Scratch::project("A-1", &format!("tenure web 2> $S/nested; {WRITES}"), "");
    s.run().ok();
    assert!(s.read("nested").contains("worker"));
    let server = Server::start(&s);
    let Server { host, cookie, .. } = &server;
    for (start, headers) in [
        ("GET /", format!("Host: {host}")),
        ("GET /?token=0", format!("Host: {host}\r\nCookie: {cookie}0")),
        ("GET /", format!("Host: rebound.example\r\nCookie: {cookie}")),
        ("POST /pause", format!("Host: {host}\r\nCookie: {cookie}")),
        (
            "POST /pause",
            format!("Host: {host}\r\nCookie: {cookie}\r\nOrigin: http://127.0.0.1:3000"),
        ),
    ] {
        assert!(server.ask(start, &headers, "").contains(" 403 "), "{start} {headers}");
    }
    let files = || s.sh("git for-each-ref; find .git -type f | sort; tenure events").stdout;
    let before = files();
    for path in
        ["/", "/clean", "/fleet", "/history", "/log?worker=w-1", "/pause", "/entry?repo=/&id=A-1"]
    {
        let reply = server.get(path);
        assert!(reply.contains("content-security-policy: default-src 'none'"));
        assert_eq!(
            reply.contains(" 200 OK"),
            !["/pause", "/entry"].iter().any(|it| path.starts_with(it)),
            "{reply}"
        );
    }
    assert!(server.entry("A-1").contains("A-1.txt"));
    assert_eq!(files(), before);
    let token = server.address.rsplit('=').next().unwrap();
    assert_eq!(s.sh(&format!("grep -rl {token} ..")).stdout, "");
    server.process.signal(Signal::INT);
    server.process.wait().ok();
}

#[test]
fn a_decision_on_a_result_that_has_moved_on_is_refused_and_shows_the_new_one() {
    let s = Scratch::project("A-1", "echo \"by $TENURE_WORKER\" >> a", "");
    s.run().ok();
    let server = Server::start(&s);
    let old = server.entry("A-1");
    s.tenure(&["revise", "A-1", "-m", "Again"]).ok();
    s.run().ok();
    for action in ["/accept", "/revise", "/reject"] {
        let page = server.decide(action, "A-1", &old);
        assert!(page.contains("has changed since you saw it") && page.contains("by w-2"), "{page}");
    }
    assert_eq!(s.states(), "A-1:review");
}

#[test]
fn accepting_a_stacked_result_is_refused_if_the_one_beneath_has_moved_on() {
    let s = Scratch::project("A-1", WRITES, "stack = true");
    s.write("todo.md", "- [ ] A-1: One\n- [ ] A-2: Two (after A-1)\n");
    s.commit();
    s.run().ok();
    let server = Server::start(&s);
    let page = server.entry("A-2");
    assert!(page.contains("Accept, with A-1"));
    s.git(&["switch", "tenure/A-1"]);
    s.write("unseen", "Nobody has read this.");
    s.commit();
    s.git(&["switch", "main"]);
    let page = server.decide("/accept", "A-2", &page);
    assert!(page.contains("A-1 has changed since you saw it"), "{page}");
    assert_eq!(s.states(), "A-1:review A-2:review");
}

#[test]
fn results_that_are_accepted_one_after_another_land_together_and_a_failure_says_why() {
    let check = "check = 'until [ ! -e $S/hold ]; do sleep 0.02; done; ! cat A-1.txt A-3.txt'";
    let s = Scratch::project("A-1 A-2 A-3", WRITES, check);
    s.run().ok();
    s.write("../hold", "");
    let server = Server::start(&s);
    for (at, id) in ["A-1", "A-2", "A-3"].into_iter().enumerate() {
        assert!(
            server.decide("/accept", id, &server.entry(id)).contains(&format!("Accepting {id}"))
        );
        until("it is in the queue", || {
            s.workers().iter().filter(|it| it["activity"].is_string()).count() > at
        });
    }
    assert!(server.entry("A-2").contains("A-2.txt"));
    s.sh("rm ../hold").ok();
    until("all have ended", || !server.get("/").contains("notice busy"));
    let page = server.get("/");
    assert!(between(&page, "A-3 did not land", "<").contains("exited with 1"), "{page}");
    assert_eq!(s.states(), "A-1:done A-2:done A-3:review");
}

#[test]
fn what_is_huge_or_binary_opens_in_part_with_a_way_to_more() {
    let script = r"seq 100000 > long; printf '\0\1' > binary; seq 9 > Cargo.lock; echo a > short";
    let s = Scratch::project("A-1", script, "");
    s.run().ok();
    s.sh("seq -f 'line %060.0f' 760000 >> ../home/logs/w-1.log").ok();
    let server = Server::start(&s);
    let more = |page: &str, label: &str| {
        assert!(page.len() < 500_000);
        let link = page.split_once(&format!("\">{label}")).unwrap().0.rsplit('"').next().unwrap();
        server.get(&link.replace("&amp;", "&"))
    };
    let page = server.entry("A-1");
    assert!(
        page.contains("a binary file") && page.contains("<td>a</td>") && !page.contains("<td>700<")
    );
    assert!(more(&page, "Show more of this file").contains("<td>700<"));
    assert!(more(&page, "Show this file").contains("<td>9<"));
    let log = server.get("/log?worker=w-1");
    let first: u32 = between(&log, "id=\"log\">line ", "\n").parse().unwrap();
    assert!(
        log.contains("760000\n")
            && more(&log, "Show earlier").contains(&format!("{}\n</pre>", first - 1))
    );
}

#[test]
fn an_open_page_runs_no_git_while_nothing_happens() {
    let mut s = Scratch::project("A-1", WRITES, "");
    s.host_config("tick = '1000d'");
    s.run().ok();
    let git = s.sh("command -v git").stdout;
    s.put_on_path("git", &format!("echo >> $S/calls; exec {} \"$@\"", git.trim()));
    let server = Server::start(&s);
    let version = between(&server.get("/fleet"), "data-version=\"", "\"").to_owned();
    let calls = s.read("calls");
    assert!(server.get("/version").ends_with(&version));
    server.get("/fleet");
    assert!(!calls.is_empty() && s.read("calls") == calls);
    s.tenure(&["pause"]).ok();
    assert!(!server.get("/version").ends_with(&version));
}
