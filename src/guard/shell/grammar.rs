//! Lists, pipelines, compound commands and redirections.

use std::rc::Rc;

use super::words::Within;
use super::{Heredoc, Node, Parsed, Parser, Part, Redirect, Script, Word, ends_word, in_name};

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

impl Parser<'_> {
    /// Parses up to the token that closes the list, and leaves that token for the caller.
    pub(super) fn list(&mut self) -> Parsed<Script> {
        Ok(self.chains()?.into_iter().flatten().collect())
    }

    /// A list that may or may not be run.
    fn branch(&mut self) -> Parsed<Script> {
        let chains = self.chains()?;
        let is_exit = |word: &Word| matches!(&word[..], [Part::Bare(name)] if name == "exit");
        let exits = matches!(
            chains.last().and_then(|chain| chain.first()),
            Some(Node::Simple(words, _)) if words.first().is_some_and(is_exit)
        );
        let script = chains.into_iter().flatten().collect();
        Ok(if exits { vec![Node::ExitingBranch(script)] } else { script })
    }

    /// Parses a list. Each chain in it is a series of pipelines joined by `&&` or `||`.
    fn chains(&mut self) -> Parsed<Vec<Script>> {
        self.deeper(|parser| {
            let mut chains = Vec::new();
            loop {
                parser.skip_lines()?;
                if parser.rest.is_empty()
                    || [")", ";;", ";&"].iter().any(|end| parser.rest.starts_with(end))
                    || CLOSERS.iter().any(|word| parser.at_keyword(word))
                {
                    return Ok(chains);
                }
                let mut chain = vec![parser.pipeline()?];
                while parser.eat("&&") || parser.eat("||") {
                    parser.skip_lines()?;
                    chain.push(parser.pipeline()?);
                }
                if parser.eat("&") {
                    chain = vec![Node::Subshell(chain)];
                } else if !parser.rest.starts_with(";;") && !parser.rest.starts_with(";&") {
                    parser.eat(";");
                }
                chains.push(chain);
            }
        })
    }

    fn pipeline(&mut self) -> Parsed<Node> {
        let mut stages = vec![self.command()?];
        while !self.rest.starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            stages.push(self.command()?);
        }
        Ok(if stages.len() == 1 { stages.remove(0) } else { Node::Pipeline(stages) })
    }

    fn command(&mut self) -> Parsed<Node> {
        let mut prefixed = false;
        loop {
            self.skip_blanks();
            // With options, `time` is the program and not the keyword, and is handled as a wrapper.
            let times = !self.rest.starts_with("time -") && self.keyword("time");
            if !(times || self.eat("time -p ") || self.keyword("!") || self.coprocess()) {
                break;
            }
            prefixed = true;
        }
        let Some(node) = self.compound()? else { return self.simple(prefixed) };
        let mut redirects = Vec::new();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
        }
        Ok(if redirects.is_empty() { node } else { Node::Redirected(Box::new(node), redirects) })
    }

    /// `coproc`, with the name that it may have before a group.
    fn coprocess(&mut self) -> bool {
        let found = self.keyword("coproc");
        let after_name = self.rest.trim_start().trim_start_matches(in_name);
        if found && after_name.starts_with(" {") {
            self.rest = after_name;
        }
        found
    }

    fn compound(&mut self) -> Parsed<Option<Node>> {
        Ok(Some(if let Some(sum) = self.arithmetic()? {
            Node::Data(vec![sum])
        } else if self.eat("(") {
            Node::Subshell(self.list_until(")")?)
        } else if self.keyword("{") {
            let script = self.branch()?;
            self.expect("}").map(|()| Node::Group(script))?
        } else if self.keyword("if") {
            let mut parts = self.list()?;
            while ["then", "elif", "else"].iter().any(|word| self.keyword(word)) {
                parts.extend(self.branch()?);
            }
            self.expect("fi")?;
            Node::Group(parts)
        } else if self.keyword("while") || self.keyword("until") {
            let mut parts = self.list_until("do")?;
            let is_read = |word: &Word| matches!(&word[..], [Part::Bare(name)] if name == "read");
            let reads =
                matches!(parts.first(), Some(Node::Simple(words, _)) if words.iter().any(is_read));
            parts.extend(self.list_until("done")?);
            if reads { Node::EachLine(parts) } else { Node::Group(parts) }
        } else if self.keyword("for") || self.keyword("select") {
            self.for_loop()?
        } else if self.keyword("case") {
            self.case()?
        } else if self.keyword("[[") {
            self.test()?
        } else if self.keyword("function") {
            self.skip_blanks();
            let name = self.take_while(|c| !ends_word(c)).to_owned();
            self.skip_blanks();
            self.eat("()");
            self.function(name)?
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn list_until(&mut self, end: &str) -> Parsed<Script> {
        let script = self.list()?;
        self.expect(end).map(|()| script)
    }

    fn function(&mut self, name: String) -> Parsed<Node> {
        self.skip_lines()?;
        Ok(Node::Function(name, Rc::new(self.deeper(Self::command)?)))
    }

    fn for_loop(&mut self) -> Parsed<Node> {
        self.skip_blanks();
        let mut values: Vec<Word> = self.arithmetic()?.into_iter().collect();
        let name = self.take_while(in_name).to_owned();
        self.skip_lines()?;
        if self.keyword("in") {
            while let Some(word) = self.word()? {
                values.push(word);
            }
        }
        self.eat(";");
        self.skip_lines()?;
        let end = if self.keyword("{") { "}" } else { self.expect("do").map(|()| "done")? };
        Ok(Node::For(name, values, self.list_until(end)?))
    }

    fn case(&mut self) -> Parsed<Node> {
        let (mut words, mut parts) = (vec![self.needed_word()?], Vec::new());
        self.skip_lines()?;
        self.expect("in")?;
        loop {
            self.skip_lines()?;
            if self.keyword("esac") {
                parts.push(Node::Data(words));
                return Ok(Node::Group(parts));
            }
            self.eat("(");
            loop {
                words.push(self.needed_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            parts.extend(self.branch()?);
            let _ = self.eat(";;&") || self.eat(";;") || self.eat(";&");
        }
    }

    /// In `[[ … ]]` the operators compare, and redirect nothing.
    fn test(&mut self) -> Parsed<Node> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("]]") {
                return Ok(Node::Data(words));
            }
            match self.word()? {
                Some(word) => words.push(word),
                None if self.next().is_none() => return Err(self.unexpected("`]]`")),
                None => {}
            }
        }
    }

    fn simple(&mut self, may_be_empty: bool) -> Parsed<Node> {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else {
                break;
            }
        }
        if let [word] = &words[..]
            && let [Part::Bare(name)] = &word[..]
            && self.eat("(")
        {
            self.skip_blanks();
            self.expect(")")?;
            return self.function(name.clone());
        }
        if self.peek() == Some('(') || (words.is_empty() && redirects.is_empty() && !may_be_empty) {
            return Err(self.unexpected("a word"));
        }
        Ok(Node::Simple(words, redirects))
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        const OPERATORS: [&str; 12] =
            ["<<<", "<<-", "<<", "<>", "<&", "<", "&>>", "&>", ">>", ">|", ">&", ">"];
        self.skip_blanks();
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        let Some(operator) =
            operator.filter(|_| !rest.starts_with("<(") && !rest.starts_with(">("))
        else {
            return Ok(None);
        };
        self.rest = &rest[operator.len()..];
        self.skip_blanks();
        let start = self.rest;
        let word = self.needed_word()?;
        let typed = &start[..start.len() - self.rest.len()];
        Ok(Some(match operator {
            "<<<" => Redirect::HereString(word),
            "<<" | "<<-" => {
                let (body, quotes) = (Rc::default(), ['\'', '"', '\\']);
                self.heredocs.push(Heredoc {
                    end: typed.replace(quotes, ""),
                    literal: typed.contains(quotes),
                    strips_tabs: operator == "<<-",
                    body: Rc::clone(&body),
                });
                Redirect::Heredoc(body)
            }
            "<" => Redirect::Read(word),
            "<&" | ">&" if typed.chars().all(|c| c.is_ascii_digit() || c == '-') => {
                Redirect::Write(vec![Part::Bare("/dev/null".into())])
            }
            _ => Redirect::Write(word),
        }))
    }

    fn needed_word(&mut self) -> Parsed<Word> {
        self.word()?.ok_or_else(|| self.unexpected("a word"))
    }

    fn at_keyword(&self, word: &str) -> bool {
        let rest = self.rest.strip_prefix(word);
        rest.is_some_and(|rest| rest.chars().next().is_none_or(ends_word))
    }

    fn keyword(&mut self, word: &str) -> bool {
        self.at_keyword(word) && self.eat(word)
    }

    pub(super) fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some('#') {
            self.take_while(|c| c != '\n');
        }
    }

    /// Skips blank lines. A line's heredocs begin after its line feed, so they are read here.
    pub(super) fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for heredoc in std::mem::take(&mut self.heredocs) {
                let text = self.heredoc_text(&heredoc);
                let mut inner = Parser::new(&text, self.depth);
                let body = match heredoc.literal {
                    true => vec![Part::Quoted(text.clone())],
                    false => inner.parts(Within::Heredoc)?,
                };
                heredoc.body.get_or_init(|| body);
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn heredoc_text(&mut self, heredoc: &Heredoc) -> String {
        let mut text = String::new();
        while !self.rest.is_empty() {
            self.take_while(|c| c == '\t' && heredoc.strips_tabs);
            let start = self.rest;
            let line = self.take_while(|c| c != '\n');
            self.eat("\n");
            match line.strip_prefix(&heredoc.end) {
                Some("") => break,
                // Bash lets `EOF)` close both the heredoc and the substitution around it.
                Some(after) if self.substitutions > 0 && after.starts_with(')') => {
                    self.rest = &start[heredoc.end.len()..];
                    break;
                }
                _ => text.extend([line, "\n"]),
            }
        }
        text
    }
}
