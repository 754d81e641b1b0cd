//! Quotes and expansions.

use super::{Parsed, Parser, Part, Script, Word, ends_word, in_name, is_name};

#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    Word,
    Quotes,
    Heredoc,
    /// `${name…}`
    Braces {
        quoted: bool,
    },
    /// Arithmetic or an extended glob.
    Brackets,
}

impl Parser<'_> {
    pub(super) fn word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        Ok(Some(self.parts(Within::Word)?).filter(|word| !word.is_empty()))
    }

    /// Reads up to and including the closing quote or bracket.
    pub(super) fn parts(&mut self, within: Within) -> Parsed<Word> {
        let quoted =
            matches!(within, Within::Quotes | Within::Heredoc | Within::Braces { quoted: true });
        let mut word = Vec::new();
        loop {
            if within == Within::Word && (self.eat("<(") || self.eat(">(")) {
                word.push(Part::Process(self.substitution()?));
                continue;
            }
            let extends = matches!(word.last(), Some(Part::Bare(text)) if text.ends_with(['=', '?', '*', '+', '@', '!']));
            let c = match (self.peek(), within) {
                (Some('('), Within::Word) if extends => '(',
                (Some(c), Within::Word) if ends_word(c) => return Ok(word),
                (None, Within::Word | Within::Heredoc) => return Ok(word),
                (None, _) => return Err(self.unexpected("a closing quote or bracket")),
                (Some(c), _) => c,
            };
            self.next();
            match (c, within) {
                ('"', Within::Quotes) | ('}', Within::Braces { .. }) | (')', Within::Brackets) => {
                    return Ok(word);
                }
                ('(', Within::Word) if begins_array(&word) => {
                    word.push(Part::Array(self.deeper(Self::array)?));
                }
                ('(', Within::Word | Within::Brackets) => {
                    word.push(Part::Opaque(self.inside(Within::Brackets)?));
                }
                ('\n', Within::Brackets) => self.skip_lines()?,
                ('\\', _) => match self.peek() {
                    Some('\n') => self.expect("\n")?,
                    Some(c)
                        if !quoted
                            || "$`\\".contains(c)
                            || (c == '"' && within != Within::Heredoc) =>
                    {
                        self.next();
                        push(&mut word, c, true);
                    }
                    _ => push(&mut word, '\\', true),
                },
                ('\'', _) if !quoted => {
                    word.push(Part::Quoted(self.take_while(|c| c != '\'').into()));
                    self.expect("'")?;
                }
                ('"', _) if within != Within::Heredoc => {
                    word.push(Part::Quoted(String::new()));
                    word.extend(self.inside(Within::Quotes)?);
                }
                ('`', _) => word.push(Part::Substitution { script: self.backticks()?, quoted }),
                ('$', _) => word.extend(self.expansion(quoted)?),
                _ => push(&mut word, c, quoted),
            }
        }
    }

    fn inside(&mut self, within: Within) -> Parsed<Word> {
        self.deeper(|parser| parser.parts(within))
    }

    /// Parses an array's elements, after its `(`.
    fn array(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            match self.word()? {
                Some(word) => words.push(word),
                // In `[[ $x =~ a=(b|(c)) ]]` the text only looks like an array, so operators are
                // not an error.
                None => match self.next() {
                    Some(')') => return Ok(words),
                    Some('(') => words.push(self.inside(Within::Brackets)?),
                    Some(_) => {}
                    None => return Err(self.unexpected("`)`")),
                },
            }
        }
    }

    /// Parses the name after a `${`, with its subscript if that is a simple one.
    fn variable_name(&mut self) -> String {
        let name = if self.eat("@") { "@" } else { self.take_while(in_name) };
        let plain = |c: char| in_name(c) || "@*$-".contains(c);
        let after = self.rest.strip_prefix('[').map(|rest| rest.trim_start_matches(plain));
        match after.and_then(|rest| rest.strip_prefix(']')) {
            Some(after) => {
                let subscript = &self.rest[..self.rest.len() - after.len()];
                self.rest = after;
                format!("{name}{subscript}")
            }
            None => name.into(),
        }
    }

    /// Parses what follows a `$`.
    fn expansion(&mut self, quoted: bool) -> Parsed<Option<Part>> {
        let variable =
            |name: &str, fallback| Part::Variable { name: name.into(), fallback, quoted };
        Ok(Some(if let Some(sum) = self.arithmetic()? {
            Part::Opaque(sum)
        } else if self.eat("(") {
            Part::Substitution { script: self.substitution()?, quoted }
        } else if self.eat("{") {
            let name = &self.variable_name();
            let trims = ["%%", "%", "##", "#"];
            if let Some(operator) = trims.into_iter().find(|op| !name.is_empty() && self.eat(op)) {
                let pattern = self.inside(Within::Braces { quoted })?;
                let variable = Box::new(variable(name, Vec::new()));
                return Ok(Some(Part::Trimmed { variable, operator, pattern }));
            }
            let falls_back = [":-", ":=", "-", "="].iter().any(|operator| self.eat(operator));
            let is_required = self.eat(":?") || self.eat("?");
            let rest = self.inside(Within::Braces { quoted })?;
            match () {
                () if falls_back || rest.is_empty() => variable(name, rest),
                () if is_required => variable(name, vec![Part::Opaque(rest)]),
                () => Part::Opaque(rest.into_iter().chain([variable(name, Vec::new())]).collect()),
            }
        } else if !quoted && self.eat("'") {
            Part::Quoted(self.escapes()?)
        } else {
            match self.peek() {
                Some('"') if !quoted => return Ok(None),
                Some(c) if c.is_ascii_digit() || "@*#?$!-".contains(c) => {
                    self.next();
                    variable(&c.to_string(), Vec::new())
                }
                Some(c) if in_name(c) => variable(self.take_while(in_name), Vec::new()),
                _ => Part::Quoted("$".into()),
            }
        }))
    }

    /// Parses `((…))`. `None` if the brackets close separately, as those of two nested subshells
    /// do.
    pub(super) fn arithmetic(&mut self) -> Parsed<Option<Word>> {
        let Some(rest) = self.rest.strip_prefix("((") else { return Ok(None) };
        let mut open = 1;
        let close = rest.find(|c| {
            open += i32::from(c == '(') - i32::from(c == ')');
            open == 0
        });
        if !close.is_some_and(|at| rest[at..].starts_with("))")) {
            return Ok(None);
        }
        self.next();
        self.inside(Within::Brackets).map(Some)
    }

    fn substitution(&mut self) -> Parsed<Script> {
        // The enclosing line's heredocs do not begin at a line feed inside the substitution.
        let outer = std::mem::take(&mut self.heredocs);
        self.substitutions += 1;
        let script = self.list_until(")");
        self.substitutions -= 1;
        self.heredocs.splice(..0, outer);
        script
    }

    fn backticks(&mut self) -> Parsed<Script> {
        let mut text = String::new();
        loop {
            match self.next().ok_or_else(|| self.unexpected("a closing backtick"))? {
                '`' => return super::parse(&text, self.depth),
                '\\' if self.rest.starts_with(['`', '\\', '$']) => text.extend(self.next()),
                c => text.push(c),
            }
        }
    }

    /// The text of `$'…'`.
    fn escapes(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|c| c != '\'' && c != '\\'));
            if !self.eat("\\") {
                return self.expect("'").map(|()| text);
            }
            let (radix, most) = match self.peek() {
                Some('0'..='7') => (8, 3),
                _ => match self.next() {
                    Some('x') => (16, 2),
                    Some('u') => (16, 4),
                    Some('U') => (16, 8),
                    other => {
                        let named = [('n', '\n'), ('t', '\t'), ('r', '\r')];
                        let found = named.into_iter().find(|(name, _)| Some(*name) == other);
                        text.extend(found.map(|(_, c)| c).or(other));
                        continue;
                    }
                },
            };
            let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
            let digits;
            (digits, self.rest) = self.rest.split_at(length);
            text.extend(u32::from_str_radix(digits, radix).ok().and_then(char::from_u32));
        }
    }
}

fn begins_array(word: &[Part]) -> bool {
    matches!(word, [Part::Bare(text)]
        if text.strip_suffix('=').is_some_and(|name| is_name(name.trim_end_matches('+'))))
}

fn push(word: &mut Word, c: char, quoted: bool) {
    match (word.last_mut(), quoted) {
        (Some(Part::Quoted(text)), true) | (Some(Part::Bare(text)), false) => text.push(c),
        (_, true) => word.push(Part::Quoted(c.into())),
        (_, false) => word.push(Part::Bare(c.into())),
    }
}
