//! A worker's log: one file that never grows past its cap, and that keeps the end.
//!
//! When it is full, its later half is copied behind a line that says how much was cut, and the
//! copy takes its name. That line also lets a reader that follows the log keep its place.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::domain::worker::WorkerId;

const CUT: (&str, &str) = ("[tenure] log cut: the first ", " bytes were dropped\n");
const SMALLEST_CAP: u64 = 1000;

pub fn path(home: &Home, id: WorkerId) -> PathBuf {
    home.state().join(format!("logs/{id}.log"))
}

pub struct Log {
    path: PathBuf,
    file: File,
    cap: u64,
    length: u64,
    at_line_start: bool,
}

impl Log {
    pub fn open(home: &Home, id: WorkerId, cap: u64) -> Result<Log> {
        home.dir("logs")?;
        let path = path(home, id);
        let file = append_to(&path).cannot(format_args!("open {}", path.display()))?;
        let length = file.metadata().map_or(0, |file| file.len());
        Ok(Log { path, file, cap: cap.max(SMALLEST_CAP), length, at_line_start: length == 0 })
    }

    /// A full disk costs output, and must not cost the work as well.
    pub fn write(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let hidden = crate::base::secrets::hide(&text);
        let bytes = if hidden == text { bytes } else { hidden.as_bytes() };
        for piece in bytes.chunks((self.cap / 4) as usize) {
            if self.length + piece.len() as u64 > self.cap && self.cut().is_err() {
                return;
            }
            let _ = self.file.write_all(piece);
            self.length += piece.len() as u64;
            self.at_line_start = piece.ends_with(b"\n");
        }
    }

    /// A line of Tenure's own.
    pub fn note(&mut self, text: impl Display) {
        let start = if self.at_line_start { "" } else { "\n" };
        self.write(format!("{start}[tenure] {text}\n").as_bytes());
    }

    fn cut(&mut self) -> io::Result<()> {
        let mut old = File::open(&self.path)?;
        let (header, dropped) = read_header(&mut old)?;
        let from = old.metadata()?.len().saturating_sub(self.cap / 2).max(header);
        let draft = self.path.with_extension("cut");
        let mut new = File::create(&draft)?;
        write!(new, "{}{}{}", CUT.0, dropped + from - header, CUT.1)?;
        old.seek(SeekFrom::Start(from))?;
        io::copy(&mut old, &mut new)?;
        std::fs::rename(&draft, &self.path)?;
        (self.length, self.file) = (new.metadata()?.len(), append_to(&self.path)?);
        Ok(())
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// The length of the line that marks a cut, and the count in it.
fn read_header(file: &mut File) -> io::Result<(u64, u64)> {
    let mut line = Vec::new();
    BufReader::new(file.take(100)).read_until(b'\n', &mut line)?;
    let count =
        || str::from_utf8(&line).ok()?.strip_prefix(CUT.0)?.strip_suffix(CUT.1)?.parse().ok();
    Ok(count().map_or((0, 0), |dropped| (line.len() as u64, dropped)))
}

/// Reads a log piece by piece while it grows and is cut.
pub struct Reader {
    path: PathBuf,
    /// In bytes ever written.
    position: u64,
}

impl Reader {
    pub fn new(path: PathBuf) -> Reader {
        Reader { path, position: 0 }
    }

    /// The next piece. Empty if there is nothing new.
    pub fn next_piece(&mut self) -> io::Result<Vec<u8>> {
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            file => file?,
        };
        let (header, dropped) = read_header(&mut file)?;
        if self.position < dropped {
            let start = if self.position == 0 { "" } else { "\n" };
            self.position = dropped;
            return Ok(format!("{start}{}{dropped}{}", CUT.0, CUT.1).into_bytes());
        }
        file.seek(SeekFrom::Start(header + self.position - dropped))?;
        let mut piece = Vec::new();
        self.position += file.take(256 * 1024).read_to_end(&mut piece)? as u64;
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_keeps_up_sees_each_byte_once_across_cuts() {
        let dir = tempfile::tempdir().unwrap();
        let (home, id) = (Home::at(dir.path().to_owned()), WorkerId::default());
        let mut log = Log::open(&home, id, 1000).unwrap();
        let mut reader = Reader::new(path(&home, id));
        for line in (0..2000).map(|n| format!("line {n}\n")) {
            log.write(line.as_bytes());
            assert_eq!(reader.next_piece().unwrap(), line.as_bytes());
        }
        let kept = std::fs::read_to_string(path(&home, id)).unwrap();
        assert!(kept.len() <= 1000 && kept.starts_with(CUT.0) && kept.ends_with("line 1999\n"));
    }
}
