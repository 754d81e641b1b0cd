//! The part of a long output that is worth keeping: its end, and the first failures before that.

use std::collections::VecDeque;

use super::secrets;

const END: usize = 3000;
const FAILURES: usize = 3000;
const LONGEST_LINE: usize = 300;
/// How many lines after a failure's first are kept with it.
const CONTEXT: usize = 8;
/// How test runners and compilers begin to report a failure.
const SIGNS: [&str; 14] = [
    "FAILED",
    "FAIL:",
    "FAIL ",
    "not ok ",
    "panicked at",
    "Traceback (",
    "Error:",
    "error:",
    "error[",
    "ERROR",
    "Failure:",
    "✖",
    "✕",
    "● ",
];

#[derive(Clone, Default)]
pub struct Excerpt {
    end: VecDeque<u8>,
    failures: String,
    /// The line that has begun to leave `end`.
    line: Vec<u8>,
    context_left: usize,
}

impl Excerpt {
    pub fn of(text: &[u8]) -> String {
        let mut excerpt = Excerpt::default();
        excerpt.push(text);
        excerpt.into_text()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.end.extend(bytes);
        let older = Vec::from_iter(self.end.drain(..self.end.len().saturating_sub(END)));
        for piece in older.split_inclusive(|byte| *byte == b'\n') {
            if self.failures.len() >= FAILURES {
                break;
            }
            self.line.extend(piece.iter().take(LONGEST_LINE.saturating_sub(self.line.len())));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        if SIGNS.iter().any(|sign| line.contains(sign)) {
            self.context_left = CONTEXT + 1;
        }
        if let Some(left) = self.context_left.checked_sub(1) {
            self.context_left = left;
            self.failures.extend([line.trim_end(), "\n"]);
        }
        self.line.clear();
    }

    /// Only the end.
    pub fn into_end(mut self) -> String {
        secrets::hide(String::from_utf8_lossy(self.end.make_contiguous()).trim_end()).into_owned()
    }

    pub fn into_text(mut self) -> String {
        match std::mem::take(&mut self.failures) {
            failures if failures.is_empty() => self.into_end(),
            failures => format!("{}[…]\n{}", secrets::hide(&failures), self.into_end()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_kept_however_much_follows_it() {
        let noise = "test error_handling ... ok\n".repeat(10_000);
        let text = Excerpt::of(format!("{noise}FAILED a\n  1 != 2\n{noise}the end\n").as_bytes());
        assert!(text.starts_with("FAILED a\n  1 != 2\n") && text.ends_with("the end"), "{text}");
        assert!(text.len() < END + 500);
        assert_eq!(Excerpt::of(b"FAILED a\n"), "FAILED a");
    }
}
