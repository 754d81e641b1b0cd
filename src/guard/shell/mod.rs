//! Bash's grammar, as far as it decides which commands run and with what words.
//!
//! The parser never backtracks, so its time is bounded by the text's length times [`DEEPEST`].

mod grammar;
mod words;

use std::cell::OnceCell;
use std::rc::Rc;

/// The deepest allowed nesting of groups, substitutions, wrappers and shells.
pub const DEEPEST: usize = 64;

pub type Script = Vec<Node>;

#[derive(Debug)]
pub enum Node {
    Simple(Vec<Word>, Vec<Redirect>),
    Pipeline(Script),
    /// A `cd` or an assignment inside it has no effect outside it.
    Subshell(Script),
    /// Braces, and all parts of a condition or a loop: any of them may run.
    Group(Script),
    /// A branch that ends in `exit`. The commands after it run only if the branch did not.
    ExitingBranch(Script),
    /// The condition and the body of a `while read`.
    EachLine(Script),
    For(String, Vec<Word>, Script),
    Function(String, Rc<Node>),
    Redirected(Box<Node>, Vec<Redirect>),
    /// Words that are expanded and not run, as in `[[ … ]]`.
    Data(Vec<Word>),
}

#[derive(Debug)]
pub enum Redirect {
    Read(Word),
    Write(Word),
    HereString(Word),
    /// The body is filled in when the parser reaches the end of the line.
    Heredoc(Rc<OnceCell<Word>>),
}

pub type Word = Vec<Part>;

#[derive(Debug)]
pub enum Part {
    Bare(String),
    Quoted(String),
    Variable {
        /// The name, with its subscript, as in `files[@]`.
        name: String,
        fallback: Word,
        quoted: bool,
    },
    /// `${name%pattern}`, or the same with `%%`, `#` or `##`.
    Trimmed {
        variable: Box<Part>,
        operator: &'static str,
        pattern: Word,
    },
    /// The brackets of `name=(…)`.
    Array(Vec<Word>),
    Substitution {
        script: Script,
        quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    Process(Script),
    /// An expansion whose value is not worked out, though it may hold commands.
    Opaque(Word),
}

#[derive(Debug, PartialEq)]
pub enum Fault {
    Syntax(String),
    TooDeep,
}

type Parsed<T> = Result<T, Fault>;

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// How many `$(` are open.
    substitutions: usize,
    heredocs: Vec<Heredoc>,
}

struct Heredoc {
    end: String,
    literal: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

pub fn parse(text: &str, depth: usize) -> Parsed<Script> {
    let mut parser = Parser::new(text, depth);
    let script = parser.list()?;
    if parser.rest.is_empty() { Ok(script) } else { Err(parser.unexpected("a command")) }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(in_name)
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn ends_word(c: char) -> bool {
    " \t\n;&|()<>".contains(c)
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, depth: usize) -> Self {
        Parser { rest: text, depth, substitutions: 0, heredocs: Vec::new() }
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn unexpected(&self, wanted: &str) -> Fault {
        let found: String = self.rest.chars().take(20).collect();
        Fault::Syntax(match found.is_empty() {
            true => format!("it ends where {wanted} is expected"),
            false => format!("{wanted} is expected before {found:?}"),
        })
    }

    fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= DEEPEST {
            return Err(Fault::TooDeep);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }
}
