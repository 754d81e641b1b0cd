//! Options and operands, as most programs read them.

pub struct Args<'a> {
    /// `-f` or `--force`, with its value if it has one.
    pub options: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
    /// How many operands came before a `--`.
    pub dashes: Option<usize>,
}

impl<'a> Args<'a> {
    /// `valued` lists the options that take a value, with spaces between. `-u?` marks an optional
    /// value, which must be joined to the option.
    pub fn of(words: &'a [String], valued: &str) -> Args<'a> {
        Args::read(words, valued, false).0
    }

    /// The options before the first operand, and the words from there on.
    pub fn leading(words: &'a [String], valued: &str) -> (Args<'a>, &'a [String]) {
        Args::read(words, valued, true)
    }

    fn read(mut words: &'a [String], valued: &str, stops: bool) -> (Args<'a>, &'a [String]) {
        let mut args = Args { options: Vec::new(), operands: Vec::new(), dashes: None };
        while let [word, rest @ ..] = words {
            let is_operand = args.dashes.is_some() || !word.starts_with('-') || word == "-";
            if is_operand && stops {
                break;
            }
            words = rest;
            let mut next = || words.split_off_first().map(String::as_str);
            if is_operand {
                args.operands.push(word);
            } else if word == "--" {
                args.dashes = Some(args.operands.len());
            } else if word.starts_with("--") {
                args.options.push(match word.split_once('=') {
                    Some((name, value)) => (name.into(), Some(value)),
                    None => (word.clone(), among(word, valued).then(next).flatten()),
                });
            } else {
                for (at, letter) in word.char_indices().skip(1) {
                    let (name, joined) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
                    if valued
                        .split(' ')
                        .any(|listed| listed.strip_suffix('?') == Some(name.as_str()))
                    {
                        args.options.push((name, Some(joined)));
                        break;
                    }
                    if among(&name, valued) {
                        args.options
                            .push((name, if joined.is_empty() { next() } else { Some(joined) }));
                        break;
                    }
                    args.options.push((name, None));
                }
            }
        }
        (args, words)
    }

    /// Whether one of these options was given. A long option may be abbreviated, as git and GNU
    /// programs allow.
    pub fn has(&self, names: &str) -> bool {
        let means =
            |typed: &str, name: &str| typed == name || (typed.len() > 4 && name.starts_with(typed));
        self.options.iter().any(|(typed, _)| names.split(' ').any(|name| means(typed, name)))
    }

    pub fn values(&self, names: &str) -> Vec<&'a str> {
        let named = self.options.iter().filter(|(typed, _)| among(typed, names));
        named.filter_map(|(_, value)| *value).collect()
    }

    /// The operand at this position, or an empty string.
    pub fn operand(&self, at: usize) -> &'a str {
        self.operands.get(at).copied().unwrap_or_default()
    }

    pub fn from(&self, at: usize) -> &[&'a str] {
        self.operands.get(at..).unwrap_or_default()
    }
}

pub fn among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word) && !word.is_empty()
}
