//! CSV and TSV as spreadsheets save them: any separator, and perhaps a title above the header.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord};

use super::meaning::Meaning;
use super::reading::Reading;
use super::text::{HALF_WRITTEN, Lines};
use super::tree::{At, Entry, Node, Value, fold};
use crate::base::error::Result;
use crate::base::text::one_line;

/// The header is looked for in this many rows and bytes.
const TOP_ROWS: usize = 50;
const TOP_BYTES: usize = 256 * 1024;

pub struct Header {
    separator: char,
    offset: usize,
    cells: StringRecord,
    pub known_columns: usize,
}

/// Finds the header: the row, under any separator, that names the most known columns, including an
/// id or a title.
pub fn header(text: &str) -> Option<Header> {
    let top = &text[..text.floor_char_boundary(TOP_BYTES)];
    let candidates = [',', ';', '\t', '|'].into_iter().flat_map(|separator| {
        rows(top, separator).take(TOP_ROWS).filter_map(move |(offset, cells)| {
            let meanings: Vec<_> =
                cells.iter().map(|cell| Meaning::of(unwrapped(cell)).0).collect();
            let known_columns = meanings.iter().filter(|&&m| m != Meaning::Other).count();
            let names_items = meanings.contains(&Meaning::Id) || meanings.contains(&Meaning::Title);
            names_items.then_some(Header { separator, offset, cells, known_columns })
        })
    });
    candidates.min_by_key(|header| (std::cmp::Reverse(header.known_columns), header.offset))
}

/// Each row with the offset at which it starts.
fn rows(text: &str, separator: char) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator as u8);
    // Valid UTF-8 in memory, with rows of any length, leaves the reader no way to fail.
    builder.from_reader(text.as_bytes()).into_records().flatten().map(|cells| {
        let after_previous = cells.position().map_or(0, |position| position.byte() as usize);
        (text.len() - text[after_previous..].trim_start_matches('\n').len(), cells)
    })
}

/// One map for each row below the header.
pub fn parse(text: &str, reading: &mut Reading) -> Result<Vec<Node>> {
    let Some(header) = header(text) else {
        let hint = "start the table with a row such as `id,title,status`";
        return Err(reading.refuse(1, "no row names an `id` or a `title` column", hint));
    };
    let mut lines = Lines::new(text);
    let is_title = |line: &str| line.contains(char::is_alphanumeric) && !line.starts_with("sep=");
    let (above, table) = text.split_at(header.offset);
    if above.lines().any(is_title) {
        reading.notice(lines.at(header.offset), "the rows above this header are not read");
    }
    let columns = Columns::new(&header, lines.at(header.offset), reading)?;
    let mut records = Vec::new();
    let has_id = |cells: &StringRecord| columns.cells(Meaning::Id, cells).any(|id| !id.is_empty());
    let uses_ids = rows(table, header.separator).skip(1).any(|(_, cells)| has_id(&cells));
    let mut untitled = None;
    for (offset, cells) in rows(table, header.separator) {
        let (line, typed) = (lines.at(header.offset + offset), &table[offset..]);
        if !is_well_quoted(typed, &cells) {
            let hint = format!(
                "put the whole cell in quotes, right after the separator, and double the quotes \
                 inside it; {HALF_WRITTEN}"
            );
            return Err(reading.refuse(
                line,
                "a quote in this row does not end with its cell",
                hint,
            ));
        }
        let filled = cells.iter().filter(|cell| !cell.trim().is_empty()).count();
        if filled == 0 || cells == header.cells {
            continue;
        }
        let (found, wanted) = (cells.len(), columns.0.len());
        let cut_off = found < wanted && !typed.contains('\n');
        if cut_off
            || (found == 1 && wanted > 1)
            || cells.iter().skip(wanted).any(|c| !c.trim().is_empty())
        {
            let cause = format!("the header has {wanted} columns, but this row has {found}");
            let hint = if found > wanted {
                format!("put cells that hold {:?} in quotes", header.separator)
            } else {
                format!("complete the row, or remove it if it is no item; {HALF_WRITTEN}")
            };
            return Err(reading.refuse(line, cause, hint));
        }
        if (filled == 1 && columns.is_left_empty(Meaning::Title, &cells))
            || columns.is_total(&cells)
        {
            let row = one_line(&cells.iter().collect::<Vec<_>>().join(" "), 40);
            reading
                .notice(line, format!("`{row}` looks like a note or a total, so it is not read"));
            continue;
        }
        if filled == 1 && uses_ids && !has_id(&cells) {
            let row = one_line(&cells.iter().collect::<String>(), 40);
            let advice = "so it is not read; give it an id if it is an item";
            reading.notice(line, format!("`{row}` looks like a section's heading, {advice}"));
            continue;
        }
        let is_empty = |meaning| columns.cells(meaning, &cells).all(str::is_empty);
        if is_empty(Meaning::Title) && is_empty(Meaning::Body) {
            untitled.get_or_insert((line, 0)).1 += 1;
        }
        reading.check_item_count(line, records.len() + 1)?;
        records.push(columns.record(&cells, line, reading)?);
    }
    if let Some((line, count)) = untitled {
        let rows =
            if count == 1 { "this row".to_owned() } else { format!("{count} rows from here") };
        let advice = "so the id stands in for it; fill a column named `title`";
        reading.notice(line, format!("there is no title in {rows}, {advice}"));
    }
    Ok(records)
}

/// The `csv` crate forgives a stray quote by joining rows, which would hide items.
fn is_well_quoted(mut typed: &str, cells: &StringRecord) -> bool {
    cells.iter().all(|cell| {
        let quotes = cell.matches('"').count();
        let (length, whole) = if typed.starts_with('"') {
            let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
            (quoted.len(), typed.starts_with(&quoted))
        } else {
            (cell.len(), !cell.trim_start().starts_with('"') || quotes % 2 == 0)
        };
        typed = typed.get(length + 1..).unwrap_or_default();
        whole
    })
}

/// The cell without padding, the quotes of `a, "b"`, or the `="007"` that keeps a spreadsheet's
/// zeros.
fn unwrapped(cell: &str) -> &str {
    let quoted = cell.strip_prefix(['=', ' ']).and_then(|rest| rest.trim().strip_prefix('"'));
    let inner = quoted.and_then(|rest| rest.strip_suffix('"')).filter(|inner| !inner.contains('"'));
    inner.unwrap_or(cell).trim()
}

struct Column {
    key: String,
    meaning: Meaning,
    /// The index of the column's entry in the record. Trackers export a list as several columns of
    /// one name.
    entry: usize,
    /// A body keeps its spaces, unless the header shows that they pad the table.
    verbatim: bool,
}

struct Columns(Vec<Column>);

impl Columns {
    fn new(header: &Header, line: usize, reading: &Reading) -> Result<Columns> {
        let mut cells: Vec<&str> = header.cells.iter().map(unwrapped).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let (mut columns, mut entries) = (Vec::new(), HashMap::new());
        for (cell, number) in cells.into_iter().zip(1..) {
            let key =
                if cell.is_empty() { format!("column_{number}") } else { one_line(cell, 100) };
            let (meaning, next) = (Meaning::of(&key).0, entries.len());
            let entry = *entries.entry(fold(&key)).or_insert(next);
            if entry != next
                && !matches!(meaning, Meaning::Labels | Meaning::DependsOn | Meaning::Other)
            {
                return Err(reading.refuse(
                    line,
                    format!("two columns are named `{key}`"),
                    "rename one",
                ));
            }
            let verbatim = meaning == Meaning::Body && !header.cells[number - 1].starts_with(' ');
            columns.push(Column { key, meaning, entry, verbatim });
        }
        Ok(Columns(columns))
    }

    fn cells<'a>(&self, meaning: Meaning, row: &'a StringRecord) -> impl Iterator<Item = &'a str> {
        let columns =
            self.0.iter().enumerate().filter(move |(_, column)| column.meaning == meaning);
        columns.map(|(index, _)| row.get(index).unwrap_or_default().trim())
    }

    /// Whether there is such a column, and this row has nothing in it.
    fn is_left_empty(&self, meaning: Meaning, row: &StringRecord) -> bool {
        self.cells(meaning, row).next().is_some() && self.cells(meaning, row).all(str::is_empty)
    }

    fn is_total(&self, row: &StringRecord) -> bool {
        let first = row.iter().map(fold).find(|cell| !cell.is_empty()).unwrap_or_default();
        matches!(
            first.trim_end_matches(':'),
            "total" | "totals" | "subtotal" | "grandtotal" | "sum"
        ) && self.cells(Meaning::Status, row).all(str::is_empty)
    }

    fn record(&self, cells: &StringRecord, line: usize, reading: &mut Reading) -> Result<Node> {
        let at = At::new(line, 0);
        let mut entries: Vec<Entry> = Vec::with_capacity(self.0.len());
        for (column, cell) in self.0.iter().zip(cells.iter().chain(std::iter::repeat(""))) {
            reading.count_value(line, 1)?;
            let text = if column.verbatim { cell } else { unwrapped(cell) };
            let node = Node { at, value: Value::Bare(text.to_owned()) };
            match entries.get_mut(column.entry).map(|entry| &mut entry.node.value) {
                None => entries.push(Entry { key: column.key.clone(), key_at: at, node }),
                Some(_) if text.is_empty() => {}
                Some(Value::List(nodes)) => nodes.push(node),
                Some(first) => *first = Value::List(vec![Node { at, value: first.clone() }, node]),
            }
        }
        Ok(Node { at, value: Value::Map(entries) })
    }
}
