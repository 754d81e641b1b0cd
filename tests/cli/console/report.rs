//! `tenure report`.

use serde_json::json;

use crate::harness::{Scratch, ran};

const HOSTILE: &str = "</td>\"><img src=x id=bad> | [a](b) \u{1b}[2J";

/// A-1 is in review, and A-2 is parked after two attempts.
fn night() -> Scratch {
    let s = Scratch::project("", "[ $TENURE_ITEM = A-1 ] && echo x > x", "attempts = 2");
    s.git(&["rm", "-q", "todo.md"]);
    let items = json!([{"id": "A-1", "title": HOSTILE}, {"id": "A-2", "title": "Two"}]);
    s.write("backlog.json", items.to_string());
    s.commit();
    s.run().exits(1);
    s
}

fn change(s: &Scratch, sql: &str) {
    rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap().execute(sql, []).unwrap();
}

#[test]
fn an_unknown_cost_is_never_told_as_zero() {
    let s = night();
    s.tenure(&["report"]).ok().prints("Cost: unknown (3 of 3 agent runs named no price)");
    let report = s.tenure(&["report", "--json"]).json();
    assert_eq!(report["cost"], json!({"runs": 3, "unpriced": 3, "usd": null, "tokens": null}));
    assert_eq!(report["outcomes"], json!({"review": 1, "agent_failed": 2}));
    let usage = "json_object('usd', 1.5 * (id = 1), 'tokens', 1000)";
    change(&s, &format!("UPDATE workers SET record = json_set(record, '$.usage', {usage})"));
    s.tenure(&["report"]).prints("$1.50+ (2 of 3 agent runs named no price; 3k tokens counted)");
}

#[test]
fn a_period_holds_what_was_live_in_it_and_all_that_still_waits() {
    let s = night();
    s.tenure(&["report", "--since", "0s"]).ok().prints("Attempts: none").prints("for you (2)");
    change(&s, "UPDATE workers SET reserved_at = 0");
    s.tenure(&["report", "--since", "1h"]).ok().prints("Attempts: 3");
}

#[test]
fn item_text_stays_text() {
    let s = night();
    assert!(!s.tenure(&["report"]).ok().prints("<img").stdout.contains('\x1b'));
    let markdown = s.tenure(&["report", "--markdown"]).ok().stdout;
    let mut text = String::new();
    for event in pulldown_cmark::Parser::new_ext(&markdown, pulldown_cmark::Options::ENABLE_TABLES)
    {
        if let pulldown_cmark::Event::Text(piece) = event {
            text.push_str(&piece);
        }
    }
    assert!(text.contains(&HOSTILE.replace('\x1b', r"\u{1b}")), "{markdown}");
}

#[test]
fn a_long_history_gives_exact_totals_and_a_page_of_bounded_size() {
    let s = night();
    super::multiply(&s, 5000, 20_000);
    change(&s, "DELETE FROM events WHERE id = 1");
    let report = s.tenure(&["report", "--markdown", "--html", "../page.html"]).ok();
    report.prints("Attempts: 5003").prints("guard (20000)").prints("has dropped history");
    assert!(s.read("page.html").len() < 1_000_000);
    assert_eq!(s.sh("tenure events | head -n 1").ok().stderr, "");
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_page_has_its_bars_and_nothing_of_an_items_making() {
    let s = night();
    s.tenure(&["report", "--html", "../page.html"]).ok();
    let mut chromium = s.command("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}/profile", s.root.display())).arg("--dump-dom");
    let dom = ran(chromium.arg(s.root.join("page.html"))).ok().prints("&lt;img src=x").stdout;
    assert_eq!(dom.matches("<svg class=\"bar").count(), 3);
    // Older versions leave `<` as it is inside an attribute's quotes.
    let unquoted: String =
        dom.split("title=\"").map(|part| part.split_once('"').unwrap().1).collect();
    assert!(!unquoted.contains("<img") && !unquoted.contains("<script"), "{dom}");
}
