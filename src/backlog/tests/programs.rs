//! The `command` source. GitHub needs its own `PATH`, so it is tested through the binary.

use super::*;

#[test]
fn a_command_is_a_line_for_the_shell_or_a_list_of_words() {
    let repo = Repo::with(&[("my items", r#"[{"id": "a", "state": {"name": "Done"}}]"#)]);
    for command in [r#""cat 'my items'""#, "['cat', 'my items']"] {
        let backlog = repo.read(&format!("command = {command}\nrefresh = '5m'")).unwrap();
        assert_eq!(states(&backlog), "a=done");
        assert_eq!(backlog.refresh, Some(Duration::from_secs(300)));
    }
    assert_eq!(states(&repo.read("command = 'echo []'").unwrap()), "");
}

#[test]
fn a_failed_or_timed_out_source_is_never_an_empty_backlog() {
    for (settings, cause) in [
        ("command = 'echo []; echo no login >&2; exit 3'", "failed (exit status: 3): no login"),
        ("command = 'true'", "printed nothing"),
        ("command = ['./missing', 'x']", "could not be run"),
        ("command = 'echo []; sleep 99'\ntimeout = '50ms'", "gave no answer within 50ms"),
        ("command = 'echo []; exec >&- 2>&-; sleep 99'\ntimeout = '50ms'", "gave no answer"),
        ("command = 'cat /dev/zero'", "printed more than 256MB"),
    ] {
        let error = Repo::with(&[]).read(settings).unwrap_err();
        assert!(error.exit() == Exit::Failed && error.message.contains(cause), "{error}");
    }
    assert!(Repo::with(&[]).read(r#"command = '''echo '{"error": "no"}' '''"#).is_err());
}

#[test]
fn an_error_reply_is_never_a_backlog() {
    let read = |reply| Repo::with(&[("reply", reply)]).read("command = 'cat reply'");
    for (reply, cause) in [
        (r#"{"data":null,"errors":[]}"#, "no list of items"),
        (r#"{"items":null,"errors":[]}"#, "no list of items"),
        (r#"{"items":null,"error":"rate limited"}"#, "`error` is \"rate limited\""),
        (r#"{"issues":[],"errors":["timeout"]}"#, "timeout"),
        (r#"{"errorMessages":["You are not logged in"],"errors":{}}"#, "not logged in"),
        (r#"{"ok":false,"items":[]}"#, "`ok` is false"),
    ] {
        assert!(read(reply).unwrap_err().message.contains(cause), "{reply}");
    }
    assert_eq!(states(&read(r#"{"items":[],"errors":[],"error":null}"#).unwrap()), "");
    assert_eq!(states(&read(r#"{"id":"a","title":"Crash","error":"EIO"}"#).unwrap()), "a");
    refused("b.json", r#"{"issues":[],"errors":["x"]}"#, "b.json:1: this is an error reply");
}
