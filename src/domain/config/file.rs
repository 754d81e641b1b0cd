//! Reading a TOML file so that each mistake is shown with its line and how to fix it.

use std::io::ErrorKind;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};

const LARGEST: u64 = 1_000_000;

/// A missing file gives the defaults.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::usage(format!("cannot read {}: {cause}", path.display()))
            .hint("it must be a text file of at most 1MB that you can read")
    };
    let file = std::fs::metadata(path);
    if vanished(path, file.as_ref().is_ok_and(|file| file.len() > 0)) {
        return Err(Error::usage(format!(
            "{}, which was removed or emptied while Tenure ran",
            path.display()
        ))
        .hint("put it back; to mean the defaults, leave a comment in it, or start Tenure again"));
    }
    match file {
        Err(cause) if cause.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(T::default()),
        Err(cause) => Err(unusable(&cause)),
        Ok(file) if !file.is_file() || file.len() > LARGEST => {
            Err(unusable(&"too large, or no file"))
        }
        Ok(_) => {
            let bytes = std::fs::read(path).map_err(|cause| unusable(&cause))?;
            if bytes.is_empty() && vanished(path, false) {
                return Err(unusable(&"it was emptied just now"));
            }
            let text = decode(&bytes).ok_or_else(|| unusable(&"it is not UTF-8 or UTF-16 text"))?;
            parse(path, &text)
        }
    }
}

pub fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).map(String::from)
}

/// Whether this process has seen content in a file that now has none. Editors save by renaming or
/// truncating, and in that instant the defaults would loosen every limit.
fn vanished(path: &Path, has_content: bool) -> bool {
    static SEEN: std::sync::Mutex<Vec<std::path::PathBuf>> = std::sync::Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let known = seen.iter().any(|other| other == path);
    if has_content && !known {
        seen.push(path.to_owned());
    }
    known && !has_content
}

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    toml::from_str(text).map_err(|error| {
        let line = line_of(&error, text);
        let (cause, hint) =
            odd_space::<T>(text, &error).unwrap_or_else(|| explain(error.message()));
        let shown = crate::base::text::one_line(text.lines().nth(line).unwrap_or(""), 100);
        Error::usage(format!("{}:{}: {cause}\n  {shown}", path.display(), line + 1)).hint(hint)
    })
}

/// Counted from 0.
fn line_of(error: &toml::de::Error, text: &str) -> usize {
    text.get(..error.span().map_or(0, |span| span.start)).unwrap_or("").matches('\n').count()
}

/// A pasted line can look right and hold a Unicode space that TOML does not accept. That space is
/// reported as the cause if replacing it makes the error go away.
fn odd_space<T: DeserializeOwned>(text: &str, error: &toml::de::Error) -> Option<(String, String)> {
    let is_odd = |c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}');
    let line = line_of(error, text);
    let (column, sign) = text.lines().nth(line)?.chars().enumerate().find(|&(_, c)| is_odd(c))?;
    let plain = text.replace(is_odd, " ");
    let stays = toml::from_str::<T>(&plain)
        .is_err_and(|again| line_of(&again, &plain) == line && again.message() == error.message());
    let (column, code) = (column + 1, u32::from(sign));
    let cause = format!("column {column} holds a no-break or other special space (U+{code:04X})");
    (!stays).then(|| (cause, "type plain spaces in that line".into()))
}

/// Rewrites serde's "unknown field `x`, expected one of `a`, `b`" to suggest the most similar name.
fn explain(message: &str) -> (String, String) {
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")];
    let parts = unknown.iter().find_map(|(start, noun)| {
        // What was typed may hold backticks too, so its end is found from the right.
        let rest = message.strip_prefix(start)?;
        Some((noun, rest.rsplit_once("`, expected ").or(rest.rsplit_once("`, there are no "))?))
    });
    let Some((noun, (typed, expected))) = parts else {
        let hint = match message.ends_with("expected a sequence") {
            true => r#"write a list, such as ["first", "second"]"#,
            false => "correct that line; docs/configuration.md has examples",
        };
        return (message.to_owned(), hint.into());
    };
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    let places = if *noun == "key" { super::places::of_key(typed) } else { Vec::new() };
    let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        _ if !places.is_empty() => format!("it belongs {}", places.join(", or ")),
        Some(nearest) if likeness(nearest) >= 0.7 => {
            format!("did you mean `{nearest}`? Known here: {}", known.join(", "))
        }
        Some(_) => format!("use one of: {}", known.join(", ")),
        None => "remove it".into(),
    };
    (format!("unknown {noun} `{typed}`"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::config::repository::Config;

    fn saved(bytes: impl AsRef<[u8]>) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    #[test]
    fn utf_16_reads_like_utf_8() {
        for text in ["\u{feff}[work]\r\njobs = 7\r\n", "[work]\njobs = 7\n"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
                assert_eq!(saved(bytes).unwrap().work.jobs, 7);
            }
        }
    }

    #[test]
    fn a_no_break_space_is_named_only_where_it_is_the_mistake() {
        let message = |text| saved(text).unwrap_err().message;
        assert!(message("[work]\nland =\u{a0}'pr'\n").contains(":2: column 7 holds a no-break"));
        assert!(message("[work]\nchek = 'a\u{a0}b'\n").contains("unknown key `chek`"));
    }

    #[test]
    fn a_key_in_the_wrong_table_or_file_is_told_where_it_belongs() {
        let hint = |text| saved(text).unwrap_err().hint.unwrap();
        assert_eq!(hint("[sandbox]\nmax_usd = 5\n"), "it belongs under [work] in tenure.toml");
        assert!(
            hint("[work]\nmax_workers = 5\n").ends_with("first table in the host's config.toml")
        );
    }

    #[test]
    fn only_a_similar_word_is_suggested() {
        let hint = |land| saved(format!("[work]\nland = '{land}'\n")).unwrap_err().hint.unwrap();
        assert_eq!(hint(""), "use one of: branch, merge, pr");
        assert!(hint("merg").starts_with("did you mean `merge`?"));
    }
}
