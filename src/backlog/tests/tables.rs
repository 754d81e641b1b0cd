//! CSV and TSV.

use super::*;

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        "id,title,status,depends_on\n007,\"A, b\",done,\n2,C,,007\n",
        "sep=;\nID;Title;Status;Depends On\n007;A, b;Done;\n;;;\n\n2;C;;007",
        "Tasks,,,\n\nid\ttitle\tstatus\tdepends on\n007\tA, b\tdone\n2\tC\t\t007\n",
        ",id,title,status,needs,\n,=\"007\",\"A, b\",done,-,\n, 2 , \"C\" ,, 007,\n",
    ] {
        let backlog = file("b.csv", text);
        assert_eq!(states(&backlog), "007=done 2<007", "{text}");
        assert_eq!([&*backlog.items[0].title, &*backlog.items[1].title], ["A, b", "C"]);
    }
}

#[test]
fn repeated_columns_are_a_list_and_cells_may_span_lines() {
    let text =
        "Summary,Issue key,Labels,Labels,Description\r\nT,A-1,x,y,\" one\r\n\"\"two\"\"\"\r\n";
    let item = file("b.csv", text).items.remove(0);
    assert_eq!((item.id.as_str(), &*item.body), ("A-1", " one\n\"two\""));
    assert_eq!(item.labels, ["x", "y"]);
    assert_eq!(file("b.csv", "id, body\na, padded\n").items[0].body, "padded");
}

#[test]
fn rows_that_are_no_items_are_named() {
    let backlog = file("b.csv", "Sprint 4,\nid,title\na,A\n2 rows,\nTotal,7\n");
    assert_eq!(states(&backlog), "a");
    assert!(backlog.notices[0].starts_with("b.csv:2: the rows above this header"));
    assert!(backlog.notices[1].starts_with("b.csv:4: `2 rows` looks like a note"));
    assert!(backlog.notices[2].starts_with("b.csv:5: `Total 7` looks like a note or a total"));
}

#[test]
fn a_row_that_does_not_fit_is_refused_with_its_line() {
    for (rows, message) in [
        ("\na,Fix this, that,done\n", "3: the header has 3 columns, but this row has 4"),
        ("a,\"Fix,todo\nb,\"B\",done\n", "2: a quote in this row"),
        ("a,A,todo\nb,B,\"to", "3: a quote in this row"),
        ("a, \"Fix, that\",\n", "2: a quote in this row"),
        ("a;A;todo\n", "2: the header has 3 columns, but this row has 1"),
    ] {
        refused("b.csv", format!("id,title,status\n{rows}"), &format!("b.csv:{message}"));
    }
    refused("b.csv", "a,Fix it,todo\n", "b.csv:1: no row names an `id` or a `title` column");
    refused("b.csv", "id,status,Status\n", "b.csv:1: two columns are named `Status`");
}
