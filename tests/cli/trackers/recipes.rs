//! The scripts in `docs/recipes`, against servers that answer as Linear and Jira document it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fleet::WRITES;
use crate::harness::Scratch;

/// Works two items, of which the first waits for one on the second page. Returns the requests for
/// which `answer` has no reply, which are those that change something.
fn work_through(recipe: &str, answer: fn(&str, &Value) -> Option<Value>) -> Vec<String> {
    let (listener, changes) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (url, noted) = (format!("http://{}", listener.local_addr().unwrap()), changes.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head = Vec::from_iter(
                (&mut stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()),
            );
            let header = |name| head.iter().find_map(|it| it.strip_prefix(name));
            let mut body = vec![0; header("Content-Length: ").map_or(0, |it| it.parse().unwrap())];
            stream.read_exact(&mut body).unwrap();
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let reply = answer(&head[0], &body).unwrap_or_else(|| {
                noted.lock().unwrap().push(format!(
                    "{} {}",
                    head[0],
                    body.get("variables").unwrap_or(&body)
                ));
                json!({"data": {}})
            });
            let status = if matches!(header("Authorization: "), Some("key" | "Basic bWU6a2V5")) {
                200
            } else {
                401
            };
            write!(stream.get_mut(), "HTTP/1.0 {status} -\r\n\r\n{reply}").unwrap();
        }
    });
    let script = format!("{}/docs/recipes/{recipe}", env!("CARGO_MANIFEST_DIR"));
    let backlog =
        format!("[backlog]\ncommand = [{script:?}, 'list']\nupdate = [{script:?}, 'update']");
    let s = Scratch::project("", &format!("{WRITES}; echo 'It \"works\"'"), &backlog);
    let tenure = |key: &str, args: &str| {
        s.sh(&format!("no_proxy=127.0.0.1 LINEAR_URL={url} JIRA_URL={url} JIRA_EMAIL=me LINEAR_API_KEY={key} JIRA_API_TOKEN={key} tenure {args}"))
    };
    tenure("wrong", "items").exits(1).says("401");
    tenure("key", "run").ok();
    assert_eq!(s.launches(), "T-2");
    tenure("key", "accept T-2").ok();
    changes.lock().unwrap().clone()
}

#[test]
#[ignore = "needs curl and jq"]
fn the_recipe_for_linear_pages_and_updates() {
    let changes = work_through("linear", |_, body| {
        let (query, is_first) = (body["query"].as_str()?, body["variables"]["after"].is_null());
        let blockers = Vec::from_iter(is_first.then(|| json!({"type": "blocks", "issue": {"identifier": "T-2", "state": {"type": "unstarted"}}})));
        let issue = json!({"identifier": if is_first { "T-1" } else { "T-2" }, "title": "It", "description": null, "priority": 0,
            "state": {"type": "unstarted"}, "inverseRelations": {"nodes": blockers}});
        let states =
            ["started", "completed"].map(|it| json!({"id": it, "type": it, "position": 1}));
        query.starts_with("query").then(|| json!({"data": {
            "issues": {"nodes": [issue], "pageInfo": {"hasNextPage": is_first, "endCursor": "c"}},
            "issue": {"id": "u2", "team": {"states": {"nodes": states}}},
        }}))
    });
    assert!(changes[0].ends_with(r#"{"id":"u2","state":"started"}"#), "{changes:?}");
    assert!(changes[1].contains(r#"It \"works\""#), "{changes:?}");
    assert!(changes.iter().any(|it| it.contains("completed")), "{changes:?}");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_recipe_for_jira_pages_and_updates() {
    let changes = work_through("jira", |request, body| {
        let status = |key| json!({"statusCategory": {"key": key}});
        let issue = |key, links| json!([{"key": key, "fields": {"summary": "It", "status": status("new"), "issuelinks": links}}]);
        let link = json!([{"type": {"name": "Blocks"}, "inwardIssue": {"key": "T-2"}}]);
        Some(
            match (
                request.starts_with("POST /rest/api/2/search/jql"),
                body["nextPageToken"].is_null(),
            ) {
                (true, true) => json!({"issues": issue("T-1", link), "nextPageToken": "c"}),
                (true, false) => json!({"issues": issue("T-2", json!([])), "isLast": true}),
                _ if request.starts_with("GET") => json!({
                    "fields": {"status": status("new")},
                    "transitions": [{"id": "21", "to": status("indeterminate")}, {"id": "31", "to": status("done")}],
                }),
                _ => return None,
            },
        )
    });
    assert!(changes[0].contains("T-2/transitions") && changes[0].contains("\"21\""), "{changes:?}");
    assert!(
        changes[1].contains("T-2/comment") && changes[1].contains(r#"It \"works\""#),
        "{changes:?}"
    );
    assert!(changes.iter().any(|it| it.contains("\"31\"")), "{changes:?}");
}
