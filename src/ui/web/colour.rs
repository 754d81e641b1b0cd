//! Syntax colour, as classes that the style sheet colours for each theme.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::ui::console::markup::escape;

/// A longer line, as in a minified file, could take the parser seconds.
const LONGEST_LINE: usize = 300;
/// Languages that have no syntax of their own here, with one that is close.
const LIKE: [(&str, &str); 4] = [
    ("ts tsx jsx mjs cjs", "js"),
    ("kt kts swift dart", "java"),
    ("vue svelte", "html"),
    ("scss", "css"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "faint"),
        ("string", "text"),
        ("constant", "value"),
        ("keyword.operator", ""),
        ("keyword", "word"),
        ("storage", "word"),
        ("entity.name", "name"),
        ("support.function", "name"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// Colours the lines of one side of a hunk, in order.
pub struct Colourer(Option<(ParseState, ScopeStack)>);

impl Colourer {
    pub fn for_file(path: &str) -> Colourer {
        Colourer(syntax(path).map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    pub fn html(&mut self, line: &str) -> String {
        self.coloured(line).unwrap_or_else(|| escape(line))
    }

    fn coloured(&mut self, line: &str) -> Option<String> {
        let (parser, scopes) = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE)?;
        let (changes, mut html) = (parser.parse_line(line, &SYNTAXES).ok()?, String::new());
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            scopes.apply(change).ok()?;
            let class_of =
                |scope: &Scope| CLASSES.iter().find(|(known, _)| known.is_prefix_of(*scope));
            html += &match scopes.as_slice().iter().rev().find_map(class_of) {
                Some((_, class)) if !class.is_empty() && !text.is_empty() => {
                    format!(r#"<span class="{class}">{}</span>"#, escape(text))
                }
                _ => escape(text),
            };
        }
        Some(html)
    }
}

fn syntax(path: &str) -> Option<&'static SyntaxReference> {
    let extension = path.rsplit(['.', '/']).next()?;
    let close = LIKE.iter().find(|(names, _)| names.split(' ').any(|name| name == extension));
    SYNTAXES.find_syntax_by_extension(close.map_or(extension, |(_, other)| other))
}
