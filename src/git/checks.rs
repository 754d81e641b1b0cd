//! What holds for git's listings, and for any name in them. See `crate::checks`.

use std::os::unix::ffi::OsStrExt;

use super::patch::{self, LineKind};
use super::{GitConfig, diff};

pub fn listings(input: &[u8]) {
    let fields = input.split(|byte| *byte == 0);
    assert!(diff::parse(input).is_none_or(|all| all.len() == fields.clone().count() / 2));
    let record = |path| [&b":100644 000000 1 0 D\0"[..], path, b"\0"].concat();
    let all = diff::parse(&Vec::from_iter(fields.clone().flat_map(record))).expect("it parses");
    assert!(all.iter().map(|it| it.path.as_os_str().as_bytes()).eq(fields), "a path is misread");

    let text = String::from_utf8_lossy(input);
    assert!(
        GitConfig::parse(&text).remotes().iter().all(|it| it.urls.len() + it.push_urls.len() > 0)
    );
    let url = text.replace('\0', "");
    let name = url.lines().next().unwrap_or_default();
    let found = GitConfig::parse(&format!("local\0remote.{name}.pushurl\n{url}\0")).remotes();
    assert!(matches!(&found[..], [it] if it.name == name && it.push_urls == [url.as_str()]));
}

pub fn patches(text: &str) {
    assert_eq!(patch::lines(text).count(), text.lines().count(), "a line is lost");

    // Whatever a file holds, it is no header once it is in a hunk.
    let count = text.lines().count();
    let marked = |mark| text.lines().map(move |line| format!("{mark}{line}\n"));
    let hunk = format!("@@ -1,{count} +7,{count} @@\n")
        + &String::from_iter(marked('-').chain(marked('+')));
    let read = patch::lines(&hunk).skip(1).map(|line| (line.kind, line.old, line.new));
    let removed = (1..).take(count).map(|at| (LineKind::Removed, Some(at), None));
    let added = (7..).take(count).map(|at| (LineKind::Added, None, Some(at)));
    assert!(read.eq(removed.chain(added)), "a line is misread");
}
