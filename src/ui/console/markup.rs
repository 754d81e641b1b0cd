//! A [`Page`] as Markdown or HTML. All text is escaped, so none of it is read as markup.

use super::page::{Block, Page, Span, Tone};
use crate::base::text::{escape_controls, one_line};

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Plain => "plain",
            Tone::Strong => "strong",
            Tone::Faint => "faint",
            Tone::Good => "good",
            Tone::Busy => "busy",
            Tone::Warn => "warn",
            Tone::Bad => "bad",
        }
    }
}

/// For an element's text or a quoted attribute.
pub fn escape(text: &str) -> String {
    let pairs = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    pairs
        .iter()
        .fold(escape_controls(text).into_owned(), |text, (from, to)| text.replace(*from, to))
}

fn literal(text: &str) -> String {
    let mut literal = String::new();
    for c in one_line(text, usize::MAX).chars() {
        literal.extend(r"\`*_[]<>|&~$#@".contains(c).then_some('\\').into_iter().chain([c]));
    }
    literal
}

impl Span {
    pub fn html(&self) -> String {
        format!(r#"<span class="{}">{}</span>"#, self.tone().class(), escape(self.text()))
    }
}

impl Page {
    pub fn markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let block = |block: &Block| match block {
            Block::Heading(span) => format!("## {}\n\n", literal(span.text())),
            Block::Line(spans) => {
                literal(&spans.iter().map(Span::text).collect::<String>()) + "\n\n"
            }
            Block::Table(columns, rows) => {
                let width = rows.iter().map(Vec::len).max().unwrap_or(0);
                let names = (0..width).map(|at| columns.get(at).unwrap_or(&"").to_string());
                let cells =
                    |spans: &Vec<Span>| row(spans.iter().map(|s| literal(s.text())).collect());
                let body: String = rows.iter().map(cells).collect();
                format!("{}{}{body}\n", row(names.collect()), row(vec!["---".into(); width]))
            }
            Block::Gap => String::new(),
        };
        self.blocks().map(block).collect()
    }

    pub fn html(&self) -> String {
        let span = Span::html;
        let row = |spans: &Vec<Span>| {
            let cells: String = spans.iter().map(|cell| format!("<td>{}", span(cell))).collect();
            format!("<tr>{cells}\n")
        };
        let block = |block: &Block| match block {
            Block::Heading(heading) => format!("<h2>{}</h2>\n", escape(heading.text())),
            Block::Line(spans) => {
                format!("<p>{}</p>\n", spans.iter().map(span).collect::<String>())
            }
            Block::Table(columns, rows) => {
                let names: String = columns.iter().map(|name| format!("<th>{name}")).collect();
                let head = if names.is_empty() { names } else { format!("<tr>{names}") };
                let body: String = rows.iter().map(row).collect();
                format!("<div class=\"table\"><table>{head}{body}</table></div>\n")
            }
            Block::Gap => String::new(),
        };
        self.blocks().map(block).collect()
    }
}
