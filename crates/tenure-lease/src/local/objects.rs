//! Records as git objects: a parentless commit of the empty tree, whose message is the record.
//!
//! Commits are handed to git as a pack, so any number of them costs one process, and no identity,
//! hook or signing setting affects them.

use sha2::Digest;

use crate::id::hex;
use crate::{Content, Error, Record};

/// The hash that names a repository's objects.
#[derive(Debug, Clone, Copy)]
pub enum Hash {
    Sha1,
    Sha256,
}

impl Hash {
    pub fn of_object_id(id: &str) -> Hash {
        if id.len() == 64 { Hash::Sha256 } else { Hash::Sha1 }
    }

    pub fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Hash::Sha1 => sha1::Sha1::digest(bytes).to_vec(),
            Hash::Sha256 => sha2::Sha256::digest(bytes).to_vec(),
        }
    }

    pub fn empty_tree(self) -> String {
        hex(&self.digest(b"tree 0\0"))
    }
}

pub struct Commit {
    pub id: String,
    text: String,
}

impl Commit {
    pub fn of(record: &Record, hash: Hash) -> Result<Commit, Error> {
        let (tree, message) = (hash.empty_tree(), record.to_text()?);
        let by =
            format!("Tenure <lease@tenure.invalid> {} +0000", record.renewed_at.as_second().max(0));
        let text = format!("tree {tree}\nauthor {by}\ncommitter {by}\n\n{message}");
        let id = hex(&hash.digest(format!("commit {}\0{text}", text.len()).as_bytes()));
        Ok(Commit { id, text })
    }
}

/// Interprets a git object as a lease.
pub fn content(kind: &str, object: &[u8]) -> Content {
    match String::from_utf8_lossy(object).split_once("\n\n") {
        Some((head, message)) if kind == "commit" && !head.contains("\nparent ") => {
            Record::from_text(message)
        }
        _ => Content::Foreign,
    }
}

/// A pack of the commits and the empty tree. Git knows that tree without storing it, but
/// `git fsck` wants it stored.
pub fn pack(commits: &[&Commit], hash: Hash) -> Vec<u8> {
    const COMMIT: u8 = 1;
    const TREE: u8 = 2;
    let mut pack = b"PACK\0\0\0\x02".to_vec();
    pack.extend((commits.len() as u32 + 1).to_be_bytes());
    let commits = commits.iter().map(|commit| (COMMIT, commit.text.as_bytes()));
    for (kind, object) in commits.chain([(TREE, &[][..])]) {
        // The kind and four bits of the size, then seven bits a byte while the top bit is set.
        let (mut byte, mut size) = (kind << 4 | (object.len() & 0xf) as u8, object.len() >> 4);
        while size > 0 {
            pack.push(byte | 0x80);
            (byte, size) = ((size & 0x7f) as u8, size >> 7);
        }
        pack.push(byte);
        pack.extend(miniz_oxide::deflate::compress_to_vec_zlib(object, 1));
    }
    pack.extend(hash.digest(&pack));
    pack
}
