//! Org files and todo.txt.

use super::*;

#[test]
fn org_follows_keywords_priorities_and_the_outline() {
    let text = "#+TODO: IDEA(i) REVIEW | SHIPPED KILLED
* Shop :web:
** IDEA [#C] Checkout [1/3] :big:
:PROPERTIES:
:ORDERED: t
:END:
*** SHIPPED Cart
*** TODO Pay
Use the sandbox account.
*** TODO Mail
** REVIEW Search
** KILLED Chat
** TODO [#A] Fix it
:PROPERTIES:
:CUSTOM_ID: fix
:BLOCKER: ids(search)
:END:
** TODO Later
SCHEDULED: <2999-01-01 Tue>
* COMMENT Drafts
** TODO Maybe
";
    let backlog = Repo::with(&[("TODO.org", text)]).read("").unwrap();
    assert_eq!(
        states(&backlog),
        "fix<search cart=done pay mail<pay search=waiting chat=skipped later=waiting maybe=skipped checkout<cart+pay+mail"
    );
    assert_eq!(backlog.items[2].body, "Section: Checkout\n\nUse the sandbox account.");
    assert_eq!(backlog.items[2].labels, ["big", "web"]);
    assert!(
        file("b.org", "* TODO: a\n** Notes\nMind this.\n").items[0].body.contains("Mind this.")
    );
    refused("b.org", "* Notes\n", "b.org: there is no headline with a TODO keyword");
    assert_eq!(states(&file("b.org", "* Notes\n- [ ] a\n")), "a");
}

#[test]
fn todo_txt_follows_its_rules() {
    let text = "x 2026-01-02 2026-01-01 Water it\nWater it\nxylophone (A) lesson\n(B) 2026-01-01 Ship +shop @web id:7 due:2026-02-01\n\
                (A) Pack p:7\nSee http://example.com t:2999-01-01\nAnnounce dep:7\nx Old\n";
    let backlog = Repo::with(&[("todo.txt", text)]).read("").unwrap();
    assert_eq!(
        states(&backlog),
        "pack 7<pack water-it xylophone-a-lesson see-http-example-com=waiting announce<7 old=done"
    );
    let item = &backlog.items[1];
    assert_eq!(
        (&*item.title, &item.labels[..]),
        ("Ship +shop @web", &["shop", "web"].map(String::from)[..])
    );
    assert!(item.text().contains("due: 2026-02-01"));
    assert_eq!(states(&file("todo.txt", "- a\n- b\n")), "a b");
}
