//! What `git for-each-ref` and `git cat-file --batch` print.

use super::Refs;

/// An object that exists.
#[derive(Debug, PartialEq)]
pub struct Object<'a> {
    pub id: &'a str,
    pub kind: &'a str,
    pub bytes: &'a [u8],
}

/// Parses lines of `ID NAME`, and the warnings, which are git's only report of a broken ref.
pub fn refs(listing: &[u8], warnings: &[u8]) -> Refs {
    let (listing, warnings) = (String::from_utf8_lossy(listing), String::from_utf8_lossy(warnings));
    let whole = listing.lines().flat_map(|line| line.split_once(' '));
    let broken =
        warnings.lines().flat_map(|line| line.strip_prefix("warning: ignoring broken ref "));
    let whole = whole.map(|(id, name)| (name.to_owned(), Some(id.to_owned())));
    whole.chain(broken.map(|name| (name.to_owned(), None))).collect()
}

/// The answers to `count` names, in order. `None` if the output was cut short.
pub fn objects(mut output: &[u8], count: usize) -> Option<Vec<Option<Object<'_>>>> {
    let next = |_| {
        let end = output.iter().position(|byte| *byte == b'\n')?;
        let head = str::from_utf8(&output[..end]).ok()?;
        output = &output[end + 1..];
        // The other answers are `NAME missing` and `NAME ambiguous`.
        let [id, kind, size] = head.split(' ').collect::<Vec<_>>()[..] else { return Some(None) };
        let (bytes, rest) = output.split_at_checked(size.parse().ok()?)?;
        output = rest.strip_prefix(b"\n")?;
        Some(Some(Object { id, kind, bytes }))
    };
    (0..count).map(next).collect()
}
