//! The page as a person uses it. With `TENURE_SCREENSHOTS=DIR`, each screen is saved there.

use super::Server;
use super::browser::Browser;
use crate::fleet::WAITS;
use crate::harness::{Scratch, until};

const HOSTILE: &str = "<img src=x onerror=alert(1)>\"'</textarea>";

#[test]
#[ignore = "needs Chromium"]
fn a_question_is_answered_a_line_commented_on_and_the_revision_accepted() {
    let agent = r#"cat > $S/prompt; said=$(cat $S/hostile); echo "$said"
if grep -q 'Say good day' $S/prompt; then sed -i 's/hello/good day/' a.py
elif grep -q 'In English' $S/prompt; then printf 'print("hello")\n%s\n' "$said" > a.py; echo same > "$(echo "$said" | tr -d /)"
else tenure ask "Which language? $said"; fi"#;
    let s = Scratch::project("A-1", agent, "check = 'true'");
    s.write("../hostile", HOSTILE);
    s.write("todo.md", format!("- [ ] A-1: Greet {HOSTILE}\n  Politely {HOSTILE}\n"));
    s.commit();
    let (server, mut browser) = (Server::start(&s), Browser::start(&s));
    browser.open(&server.address);
    browser.sees("Nothing waits for you");
    s.run().ok();
    browser.sees(&format!("Which language? {HOSTILE}"));

    browser.click("textarea", "A-1");
    browser.write("In Eng");
    // A row appears above the one that is being typed in.
    s.write("todo.md", format!("- [ ] A-0: Ask\n{}", s.read("repo/todo.md")));
    s.tenure(&["run", "--", "tenure", "ask", "And this?"]).ok();
    browser.sees("And this?");
    browser.write("lish");
    browser.press("Ctrl+Enter");
    browser.sees("A-1 is answered");
    s.run().ok();

    browser.sees("merges");
    browser.click("a.title", "Greet");
    browser.sees("print(\"hello\")");
    assert_eq!(
        browser
            .eval("[document.images.length, document.querySelectorAll('.diff .text').length > 0]"),
        serde_json::json!([0, true])
    );
    browser.press("j j c");
    browser.write("Say good day");
    browser.eval("delete document.body.dataset.ready; location.reload()");
    browser.sees("Revise (1)");
    browser.press("r");
    browser.sees("A-1 is sent back");
    s.run().ok();
    assert!(
        s.read("prompt").contains("a.py:1\n> print(\"hello\")\nSay good day"),
        "{}",
        s.read("prompt")
    );

    browser.sees("merges");
    browser.press("j j Enter");
    browser.sees("Since you sent it back");
    assert_eq!(browser.eval("[...document.querySelectorAll('.added, .removed, textarea')].map(it => it.value ?? it.lastChild.innerText).join()"), "print(\"hello\"),print(\"good day\"),");
    browser.press("a");
    until("it has landed", || s.states().contains("A-1:done"));
    browser.sees("Dismiss");
    assert!(s.git(&["show", "main:a.py"]).starts_with("print(\"good day\")"));

    drop(server);
    browser.sees("server does not answer");
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_screen_of_the_demo_fits_a_desk_and_a_phone() {
    let mut s = Scratch::new();
    s.sh("TMPDIR=$S tenure demo --keep").ok();
    let kept = std::path::PathBuf::from(s.sh("echo $S/tenure-demo-*").stdout.trim());
    (s.home, s.repo) = (kept.join("home"), kept.join("repo"));
    s.sh("printf '[agent]\\npass_env = \"S\"' > tenure.toml").ok();
    s.tenure(&[
        "dispatch",
        "--prompt",
        "Wait",
        "--",
        "sh",
        "-c",
        &format!("echo Reading price.sh; {WAITS}"),
    ])
    .ok();
    s.git(&["checkout", "tenure.toml"]);
    let (server, mut browser) = (Server::start(&s), Browser::start(&s));
    browser.open(&server.address);
    ["question", "pack", "result", "declined", "parked", "suggestion"]
        .iter()
        .for_each(|kind| browser.sees(kind));
    let entry = |id| format!("/entry?repo={}&id={id}", server.repo);
    for (name, path, text) in [
        ("inbox", "/".into(), "Accept 1 clean result"),
        ("clean", "/clean".into(), "SHOP-7"),
        ("finding", entry("SHOP-1"), "pays the customer"),
        ("held", entry("SHOP-3"), "FAILED: expected 125"),
        ("fleet", "/fleet".into(), "Reading price.sh"),
        ("log", "/log?worker=w-3".into(), "attempt 1"),
        ("history", "/history".into(), "Cost by day"),
    ] {
        browser.open(&format!("http://{}{path}", server.host));
        browser.sees(text);
        for (theme, width) in [("light", 1200), ("dark", 1200), ("light", 380), ("dark", 380)] {
            browser.resemble(theme, width);
            assert_eq!(
                browser.eval("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} {width}"
            );
            if let Ok(dir) = std::env::var("TENURE_SCREENSHOTS") {
                std::fs::write(format!("{dir}/{name}-{theme}-{width}.png"), browser.screenshot())
                    .unwrap();
            }
        }
    }

    browser.press("2");
    browser.sees("Reading price.sh");
    browser.click("header button", "");
    browser.sees("Resume");
    browser.click("article button", "Reading");
    browser.sees("No agent is running");
    browser.click("header button", "");
    browser.sees("Resumed");
    browser.press("1");
    browser.sees("Add to the backlog");
    browser.click("button", "codes expire");
    browser.sees("is added as");
    browser.press("A");
    browser.sees("Exactly these land");
    browser.press("a");
    until("it has landed", || s.states().contains("SHOP-7:done"));
    assert_eq!(browser.complaints, [""; 0]);
}
