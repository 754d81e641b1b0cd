//! `network` as a list, against servers of the test's own on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::off_and_on;
use crate::harness::Scratch;

/// Answers each request with `word` and the request's first line. Returns its port.
fn server(word: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(head.take_while(|line| !line.is_empty()));
            let asked = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
            let _ = write!(&stream, "HTTP/1.0 200 OK\r\n\r\n{word}:{asked}\n");
        }
    });
    port
}

confined! {
    fn only_listed_hosts_are_reached_and_a_refusal_is_an_event_that_names_the_setting() {
        let (listed, forwarded, other) = (server("listed"), server("forwarded"), server("other"));
        let script = format!(
            r#"get() {{ curl -sf "$@" >> $S/out/did; }}
get http://127.0.0.2:{listed}/ ; get http://localhost:{listed}/plain; get -p http://localhost:{listed}/tunnel
get --noproxy '*' http://127.0.0.1:{forwarded}/direct
get --noproxy '*' http://127.0.0.1:{other}/direct; get --noproxy '' http://127.0.0.1:{other}/plain
get --noproxy '' -p http://127.0.0.1:{other}/tunnel"#
        );
        let did = off_and_on(|enabled| {
            let s = Scratch::project("A-1", &script, "");
            s.sandbox(enabled, "attempts = 1", &format!("network = ['localhost', '127.0.0.1:{forwarded}']"));
            if enabled {
                let refusal = format!("add \"127.0.0.1:{other}\" to `network` under [sandbox]");
                s.run().exits(1);
                s.tenure(&["events"]).prints(&refusal);
                s.tenure(&["logs", "A-1"]).prints(&refusal);
            }
            s
        });
        let allowed = "forwarded:/direct listed:/plain listed:/tunnel";
        assert_eq!(did, [format!("{allowed} other:/direct other:/plain other:/tunnel"), allowed.into()]);
    }

    fn an_allowed_host_is_reached_through_the_users_own_proxy() {
        let script = "curl -s http://allowed.invalid/a > a";
        let s = Scratch::sandboxed("A-1", script, "", "network = ['*.invalid']");
        s.sh(&format!("http_proxy=http://127.0.0.1:{} tenure run", server("proxy"))).ok();
        assert_eq!(s.git(&["show", "tenure/A-1:a"]), "proxy:http://allowed.invalid:80/a");
    }

    fn several_steps_listen_on_one_port() {
        // The test holds the port on the host's loopback all the while.
        let script = format!(
            r#"python3 -c 'import os, socket, time
own = socket.create_server(("127.0.0.1", {}))
open(os.path.expandvars("$S/out/$TENURE_ITEM"), "w")
while len(os.listdir(os.path.expandvars("$S/out"))) < 2: time.sleep(0.02)' && touch a"#,
            server("")
        );
        let s = Scratch::sandboxed("A-1 A-2", &script, "attempts = 1", "network = []");
        s.run().ok();
        s.sandbox(true, "attempts = 1", "");
        s.checklist("A-3");
        s.run().exits(1);
    }
}
