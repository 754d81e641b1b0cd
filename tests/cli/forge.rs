//! As much of GitHub's API as Tenure's calls of the real `gh` use, on a socket of the test's own.
//!
//! It keeps its pull requests in `$S/pulls`, a line of JSON each, and the last body in `$S/body`. Its
//! repository allows only squashing.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::Scratch;

impl Scratch {
    /// As `$S/bin/gh`.
    pub fn install_real_gh(&self) {
        let (gh, socket) = (std::env::var("TENURE_TEST_GH").unwrap(), self.root.join("api.sock"));
        // With this setting gh sends every request, whatever its host, to the socket and nowhere else.
        let config = format!("version: 1\nhttp_unix_socket: {}\n", socket.display());
        self.write(self.root.join(".config/gh/config.yml"), config);
        self.sh(&format!("mkdir -p ../bin; touch ../pulls; ln -sf {gh} ../bin/gh")).ok();
        self.git(&["remote", "add", "forge", "http://github.localhost/o/r.git"]);
        let (listener, root) = (UnixListener::bind(socket).unwrap(), self.root.clone());
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| serve(&stream.unwrap(), &root))
        });
    }

    /// The pages for a GET of this path below the repository. A string is sent as plain text.
    pub fn answer_with(&self, path: &str, pages: &[Value]) {
        self.write(self.root.join("api").join(path.replace('/', "-")), json!(pages).to_string());
    }
}

fn serve(mut stream: &UnixStream, root: &Path) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let request: Value = match length {
        Some(length) => serde_json::from_reader(reader.take(length)).unwrap_or_default(),
        // A chunked body. It is read to its end, or gh would still be writing when the socket closes.
        None if head[0].starts_with('P') => {
            let (mut lines, mut body) = (reader.lines().map(Result::unwrap), String::new());
            while lines.next().unwrap() != "0" {
                body += &lines.next().unwrap();
            }
            assert_eq!(lines.next().unwrap(), "");
            serde_json::from_str(&body).unwrap()
        }
        None => Value::Null,
    };
    let stored = std::fs::read_to_string(root.join("pulls")).unwrap();
    let before: Vec<Value> =
        stored.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (mut pulls, mut link) = (before.clone(), String::new());
    let [method, url, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };
    let (status, body) = match url.strip_prefix("/repos/o/r/") {
        None => (200, json!({"data": graphql(&request, &mut pulls, root)})),
        Some(path) if method == "GET" => get(path, root, &mut link),
        Some(path) => {
            let pull = &mut pulls[path.split('/').nth(1).unwrap().parse::<usize>().unwrap() - 1];
            change(pull, path.ends_with("/merge"), request, root)
        }
    };
    if pulls != before {
        std::fs::write(
            root.join("pulls"),
            pulls.iter().map(|pull| format!("{pull}\n")).collect::<String>(),
        )
        .unwrap();
    }
    let (kind, body) = body
        .as_str()
        .map_or(("application/json", body.to_string()), |text| ("text/plain", text.into()));
    let length = body.len();
    let _ = write!(
        stream,
        "HTTP/1.1 {status} Mock\r\nConnection: close\r\n{link}Content-Type: {kind}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
}

fn get(path: &str, root: &Path, link: &mut String) -> (u16, Value) {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let page = query.split('&').find_map(|it| it.strip_prefix("page=")?.parse().ok()).unwrap_or(1);
    let Ok(pages) = std::fs::read(root.join("api").join(path.replace('/', "-"))) else {
        return match path.rsplit('/').next().unwrap() {
            "reviews" | "comments" => (200, json!([])),
            "check-runs" => (200, json!({"total_count": 0, "check_runs": []})),
            "status" => (200, json!({"state": "pending", "statuses": []})),
            _ => (404, json!({"message": "Not Found"})),
        };
    };
    let pages: Vec<Value> = serde_json::from_slice(&pages).unwrap();
    if page < pages.len() {
        *link = format!(
            "Link: <http://api.github.localhost/repos/o/r/{path}?page={}>; rel=\"next\"\r\n",
            page + 1
        );
    }
    (200, pages[page - 1].clone())
}

fn change(pull: &mut Value, merges: bool, request: Value, root: &Path) -> (u16, Value) {
    if merges && pull["isDraft"] == true {
        return (405, json!({"message": "Pull Request is still a draft"}));
    } else if merges && request["merge_method"] != "squash" {
        return (405, json!({"message": "Merge commits are not allowed on this repository."}));
    } else if merges {
        (pull["state"], pull["merged"]) = ("MERGED".into(), request);
    } else if request["state"] == "closed" {
        pull["state"] = "CLOSED".into();
    } else {
        pull["baseRefName"] = request["base"].clone();
        std::fs::write(root.join("body"), request["body"].as_str().unwrap()).unwrap();
    }
    (200, json!({}))
}

fn graphql(request: &Value, pulls: &mut Vec<Value>, root: &Path) -> Value {
    let (query, variables) = (request["query"].as_str().unwrap_or_default(), &request["variables"]);
    let input = &variables["input"];
    if query.contains("createPullRequest") {
        let number = pulls.len() + 1;
        let url = format!("http://github.localhost/o/r/pull/{number}");
        pulls.push(json!({
            "id": number.to_string(), "number": number, "url": url, "state": "OPEN", "isDraft": input["draft"] == true,
            "headRefName": input["headRefName"], "baseRefName": input["baseRefName"],
        }));
        std::fs::write(root.join("body"), input["body"].as_str().unwrap()).unwrap();
        json!({"createPullRequest": {"pullRequest": {"id": number.to_string(), "url": url}}})
    } else if let Some(pull) = pulls.iter_mut().find(|pull| pull["id"] == input["pullRequestId"]) {
        pull["isDraft"] = query.contains("convertPullRequestToDraft").into();
        json!({})
    } else if query.contains("pullRequest(") {
        json!({"repository": {"pullRequest": pulls.iter().find(|pull| pull["number"] == variables["pr_number"])}})
    } else if query.contains("pullRequests(") {
        let given = |names: [&str; 2]| {
            names.into_iter().map(|name| &variables[name]).find(|value| !value.is_null())
        };
        let fits = |pull: &&Value| {
            given(["headBranch", "headRefName"]).is_none_or(|head| *head == pull["headRefName"])
                && given(["state", "states"])
                    .is_none_or(|it| it.as_array().unwrap().contains(&pull["state"]))
        };
        json!({"repository": {"pullRequests": {"nodes": Vec::from_iter(pulls.iter().filter(fits))}}})
    } else {
        json!({"repository": {"id": "R", "name": "r", "owner": {"login": "o"}, "defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}})
    }
}
