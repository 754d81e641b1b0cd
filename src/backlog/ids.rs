//! Ids for items that were given none, and ids written inside a checklist's text.
//!
//! Leases and branches are named after these ids. A change to how they are made would have every
//! finished item worked again.

use tenure_lease::ItemId;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::reading::Place;
use crate::base::error::Result;
use crate::base::text::one_line;

const LONGEST_SLUG: usize = 40;

pub fn parse(text: &str, place: &Place) -> Result<ItemId> {
    text.parse().map_err(|_| {
        let cause = format!("`{}` cannot be an id", one_line(text, 40));
        place.refuse(cause, "use an id of 1 to 200 bytes")
    })
}

/// `Fix the login page` is `fix-the-login-page`. If that loses more than case and punctuation, a
/// digest follows, so that `Support C` and `Support C++` differ whichever else are in the file.
pub fn from_title(title: &str) -> String {
    let title = canonical(title);
    let plain = |c: char| c.is_ascii_alphanumeric() || " -_.,:;!?'\"`*~()[]/".contains(c);
    let mut whole = title.chars().all(plain);
    let letters = title.replace(|c| c == '\'' || is_combining_mark(c), "");
    let mut slug = String::new();
    for word in letters.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()) {
        if slug.len() + word.len() >= LONGEST_SLUG {
            whole = false;
            break;
        }
        slug += if slug.is_empty() { "" } else { "-" };
        slug += word;
    }
    match slug.as_str() {
        "" => with_digest("item", &title),
        _ if whole => slug,
        _ => with_digest(&slug, &title),
    }
}

/// FNV-1a, which unlike the standard library's hashers is the same in every release.
pub fn with_digest(slug: &str, text: &str) -> String {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = text.bytes().fold(0x811c_9dc5, step);
    format!("{slug}-{:06x}", (hash >> 24) ^ (hash & 0xff_ffff))
}

/// Text without what editors and keyboards vary: case, spacing, curly quotes and how accents
/// are encoded.
pub fn canonical(text: &str) -> String {
    let straight = |c: char| match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '–' | '—' => '-',
        _ => c,
    };
    let text: String = text.nfkd().flat_map(char::to_lowercase).map(straight).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The id written in a checklist line, and the title without it.
pub fn explicit(text: &str) -> Option<(&str, String)> {
    let marked =
        [("<!-- id:", "-->"), ("<!--id:", "-->"), ("(id:", ")"), ("[id:", "]"), ("{#", "}")];
    for (open, close) in marked {
        if let Some((before, rest)) = text.split_once(open)
            && let Some((id, after)) = rest.split_once(close)
            && !id.trim().is_empty()
            && !id.trim().contains(char::is_whitespace)
            // The marker must not be part of code, as in `find(id: string)`.
            && (open.starts_with('<') || before.is_empty() || (before.ends_with(' ') && after.is_empty()))
        {
            return Some((id.trim(), format!("{}{after}", before.trim_end()).trim().to_owned()));
        }
    }
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let id = first.trim_matches(['*', '`', '[', ']', '(', ')', ':', '.']);
    let title = rest.trim_start();
    let title =
        ["- ", "– ", "— ", ": "].iter().find_map(|d| title.strip_prefix(d)).unwrap_or(title);
    is_ticket(id).then(|| (id, title.to_owned()))
}

/// `DOC-12`, `API-V2-3.1` or `T001`, but not `UTF-8`.
pub fn is_ticket(word: &str) -> bool {
    const STANDARDS: [&str; 12] =
        ["AES", "CRC", "GPT", "HTTP", "IEEE", "ISO", "PEP", "RFC", "RSA", "SHA", "TLS", "UTF"];
    let is_number = |text: &str| {
        text.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()))
    };
    match word.rsplit_once('-') {
        Some((project, number)) => {
            project.starts_with(|c: char| c.is_ascii_uppercase())
                && project.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_'))
                && !STANDARDS.contains(&project.split('-').next().unwrap_or(project))
                && is_number(number)
        }
        None => word.strip_prefix('T').is_some_and(is_number),
    }
}
