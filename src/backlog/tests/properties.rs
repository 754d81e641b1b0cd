//! Seeded properties. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::*;
use crate::backlog::format::Format;
use crate::checks::explore::seeded;

/// Id, title, body and whether it is done.
type Row = (String, String, String, bool);

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let id = "0[0-9]{1,2}|1\\.[0-9]0|1e[0-9]|no|true|[A-Z]{2}-[0-9]";
    let title = "[a-zéñ\"'#*-][ -~éñ]{0,12}[a-z\"':]x";
    let body = "[ -~\n\téñ]{0,30}z[ \n]?";
    btree_map(id, (title, body, any::<bool>()), 1..6)
        .prop_map(|rows| rows.into_iter().map(|(id, (t, b, done))| (id, t, b, done)).collect())
}

const NAMES: [&str; 5] = ["b.yml", "b.json", "b.jsonl", "b.csv", "b.tsv"];

fn written(name: &str, rows: &[Row]) -> String {
    let status = |row: &Row| if row.3 { "done" } else { "todo" };
    let object = |r: &Row| json!({"id": r.0, "title": r.1, "body": r.2, "status": status(r)});
    match name {
        "b.yml" => (rows.iter())
            .map(|r| {
                let (title, body) = (json!(r.1), json!(r.2));
                format!(
                    "# {0}\n- id: {0}\n  title: {title}\n  body: {body}\n  status: {1}\n",
                    r.0,
                    status(r)
                )
            })
            .collect(),
        "b.json" => format!("{:#}", json!({"items": rows.iter().map(object).collect::<Vec<_>>()})),
        "b.jsonl" => rows.iter().map(|row| format!("{}\n", object(row))).collect(),
        _ => {
            let separator = if name == "b.csv" { b';' } else { b'\t' };
            let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
            table.write_record(["ID", "Title", "Body", "Status"]).unwrap();
            rows.iter().for_each(|r| table.write_record([&r.0, &r.1, &r.2, status(r)]).unwrap());
            String::from_utf8(table.into_inner().unwrap()).unwrap()
        }
    }
}

fn saved(text: &str, way: u8) -> Vec<u8> {
    match way {
        0 => text.into(),
        1 => format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        2 => utf16(&text.replace('\n', "\r\n")),
        _ => encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
    }
}

fn parsed(name: &str, bytes: &[u8]) -> Result<Vec<Row>> {
    let (path, reading) = (Path::new(name), &mut Reading::new(name));
    let text = text::decode(bytes, reading)?;
    let items = format::parse(Format::of(path, &text), path, &text, reading)?;
    let row =
        |item: Item| (item.id.to_string(), item.title, item.body, item.status == Status::Done);
    Ok(items.into_iter().map(row).collect())
}

fn checklist(lines: &[(String, bool)]) -> String {
    lines
        .iter()
        .map(|(text, done)| format!("- [{}] {text}\n", if *done { 'x' } else { ' ' }))
        .collect()
}

const PIECES: [&str; 30] = [
    "\n", "\r", "\t", "  ", "- ", "1. ", "> ", "[ ] ", "[x]", "[", "]", "{", "}", ",", ";", ": ",
    "\"", "'", "id", "title", "é", "#", "&a ", "*a", "<<", "---\n", "```", "|", "\u{feff}", "a",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_format_gives_back_what_was_saved(rows in rows(), name in select(&NAMES[..]), way in 0..4u8) {
        prop_assert_eq!(parsed(name, &saved(&written(name, &rows), way)), Ok(rows));
    }

    #[test]
    fn marking_changes_one_word(mut rows in rows(), index: Index, way in 0..4u8) {
        let before = saved(&written("b.yml", &rows), way);
        let row = index.get_mut(&mut rows);
        row.3 = true;
        let marked = mark_done(Path::new("b.yml"), &before, &row.0.parse().unwrap());
        prop_assert_eq!(marked, Ok(Some(saved(&written("b.yml", &rows), way))));
    }

    #[test]
    fn json_that_is_cut_off_is_refused(rows in rows(), cut: Index) {
        let text = written("b.json", &rows);
        prop_assert!(parsed("b.json", &text.as_bytes()[..cut.index(text.len())]).is_err());
    }

    #[test]
    fn checklist_ids_outlive_moving_and_ticking(
        lines in btree_map("[a-z][ -:=-~é日]{0,60}[0-9]", any::<bool>(), 1..8),
    ) {
        let lines: Vec<_> = lines.into_iter().collect();
        let changed: Vec<_> = lines.iter().rev().map(|(text, done)| (text.clone(), !done)).collect();
        let ids = |lines| parsed("b.md", checklist(lines).as_bytes()).unwrap().into_iter().map(|row| row.0);
        prop_assert_eq!(ids(&lines).count(), lines.len());
        prop_assert!(ids(&lines).eq(ids(&changed).rev()));
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_place_and_a_hint(
        start in select(&["", "- id: a\n", "id,title\n", "- [ ] a\n"][..]),
        pieces in vec(select(&PIECES[..]), 0..20),
    ) {
        let text = format!("{start}{}", pieces.concat());
        for name in ["b.yml", "b.json", "b.csv", "b.md", "work"] {
            checks::backlog(format!("{name}\n{text}").as_bytes());
        }
    }
}
