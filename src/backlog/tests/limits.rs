//! Input at and past the limits.

use super::*;

#[test]
fn an_alias_blow_up_is_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    let text = format!("l0: &l0 {}\n{}", "x".repeat(1000), (1..20).map(level).collect::<String>());
    refused("b.yml", text, "b.yml:6: YAML aliases expand past the limit of 64MB");
    refused("b.yml", "- &a {id: a, x: *a}\n", "b.yml:1: an alias holds itself");
}

#[test]
fn deep_nesting_is_refused() {
    let brackets = "[".repeat(50_000) + &"]".repeat(50_000);
    refused("b.json", &brackets, "b.json:1: nested deeper than the limit of 32");
    refused("b.yml", &brackets, "b.yml:1: nested deeper than the limit of 32");
    refused("b.yml", "- ".repeat(50_000) + "x\n", "b.yml:1: nested deeper");
    refused("b.md", "- ".repeat(50_000) + "[ ] x\n", "b.md:1: nested deeper");
    let chain: String = (1..99).map(|n| format!("l{n}: &l{n} [*l{}]\n", n - 1)).collect();
    refused("b.yml", format!("l0: &l0 x\n{chain}"), "b.yml:33: nested deeper");
}

#[test]
fn brackets_in_text_are_no_nesting() {
    let text = format!(r#"[{{"id": "a", "body": "\"{}\\"}}]"#, "[".repeat(99));
    assert_eq!(states(&file("b.json", text)), "a");
}

#[test]
fn a_huge_file_is_refused_unread() {
    let repo = Repo::with(&[]);
    File::create(repo.0.path().join("backlog.yml")).unwrap().set_len(1 << 33).unwrap();
    assert!(repo.read("").unwrap_err().message.ends_with("larger than the limit of 256MB"));
}

#[test]
fn too_many_items_are_refused() {
    let text = format!("[{}0]", "0,".repeat(500_000));
    refused("b.json", text, "b.json:1: the backlog is larger than the limit of 500000 items");
    refused("b.jsonl", "{}\n".repeat(500_001), "b.jsonl: the backlog is larger");
    refused("b.md", "- [ ] a\n".repeat(500_001), "b.md: the backlog is larger");
}

#[test]
fn a_chain_of_100_000_dependencies_fits_the_stack() {
    let link = |n: usize| {
        let depends_on = vec![((n + 1) % 100_000).to_string().parse().unwrap()];
        Item { depends_on, ..Item::sample(&n.to_string()) }
    };
    let ring: Vec<Item> = (0..100_000).map(link).collect();
    assert_eq!(graph::check(&ring[1..]), Ok(()));
    assert!(graph::check(&ring).unwrap_err().message.ends_with("19 -> (99980 more) -> 0"));
}

#[test]
fn yaml_in_brackets_is_counted_before_it_is_parsed() {
    // The list is never closed, so a parser that saw it first would call it malformed.
    for lead in ["", "# all\n---\n", "items:\n  ", "items: "] {
        let text = format!("{lead}[{}", "a,".repeat(500_001));
        assert!(try_file("b.yml", text).unwrap_err().message.ends_with("limit of 500000 items"));
    }
}

#[test]
fn yaml_in_brackets_streams_or_is_stopped() {
    let list = format!(
        "[{{id: a, status: todo}}, {}]\n",
        format!("{{id: b, x: '{}'}},", ",".repeat(300_000)).repeat(2).replacen("id: b", "id: c", 1)
    );
    for lead in ["", "items:\n  "] {
        assert_eq!(states(&file("b.yml", format!("{lead}{list}"))), "a c b");
    }
    let marked = mark_done(Path::new("b.yml"), list.as_bytes(), &"a".parse().unwrap());
    assert!(marked.unwrap().unwrap() == list.replace("todo", "done").into_bytes());
    refused(
        "b.yml",
        format!("- x\n- {list}"),
        "b.yml:1: a value from here on has more than 500000",
    );
}
