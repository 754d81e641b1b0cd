//! The configuration of a private git directory.
//!
//! The user's settings are copied, not included. That way `git config --unset` works on the copy,
//! and what an `includeIf "gitdir:…"` gave the user's repository applies here too.

use std::path::Path;

use super::Places;
use crate::git::config::{GitConfig, Scope, Setting};
use crate::git::repo::Repo;

/// Settings that describe the user's own git directory or tree, by the start of their key.
const NOT_COPIED: [&str; 8] = [
    "include.",
    "includeif.",
    "extensions.",
    "core.repositoryformatversion",
    "core.bare",
    "core.worktree",
    "core.sparsecheckout",
    "index.sparse",
];
const COPIED_EXTENSIONS: [&str; 2] = ["extensions.objectformat", "extensions.partialclone"];

const OWN: [(&str, &str); 10] = [
    ("core.repositoryformatversion", "1"),
    ("core.bare", "false"),
    ("core.sparseCheckout", "false"),
    // Saving an agent's work reads the reflogs, and reusing a tree copies the one index file.
    ("core.logAllRefUpdates", "true"),
    ("core.splitIndex", "false"),
    // Nothing may go on in the background, or remove what is not saved yet.
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // Tenure signs the one commit that is published, so an agent needs no key.
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
];

impl GitConfig {
    /// The text of the configuration file. `hooks` replaces the user's `core.hooksPath`.
    pub(super) fn for_private_dir(
        &self,
        repo: &Repo,
        places: &Places<'_>,
        hooks: Option<&Path>,
    ) -> String {
        // Git reads the user's and the system's files itself, but would evaluate their conditions anew.
        let conditional =
            self.in_files().any(|it| it.scope == Scope::Global && it.key.starts_with("includeif."));
        let copied = self.in_files().filter(|Setting { scope, key, .. }| {
            let is_left_out = NOT_COPIED.iter().any(|start| key.starts_with(start));
            (*scope == Scope::Repository || conditional)
                && (!is_left_out || COPIED_EXTENSIONS.contains(&key.as_str()))
        });
        // Git LFS keeps files by their content, so its store can be shared.
        let shared = || repo.git_dir.join(self.saved_value("lfs.storage").unwrap_or("lfs"));
        let large_files = places.large_files.clone().unwrap_or_else(shared);
        let paths = [
            ("core.worktree", Some(places.tree)),
            ("lfs.storage", Some(&large_files)),
            ("core.hooksPath", hooks),
        ];
        let paths =
            paths.map(|(key, path)| path.map(|path| entry(key, Some(&path.to_string_lossy()))));
        copied
            .map(|setting| entry(&setting.key, setting.value.as_deref()))
            .chain(OWN.map(|(key, value)| entry(key, Some(value))))
            .chain(paths.into_iter().flatten())
            .collect()
    }
}

fn entry(key: &str, value: Option<&str>) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    let heading = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} \"{}\"", escaped(subsection)),
        None => section.to_owned(),
    };
    let value = value.map(|value| format!(" = \"{}\"", escaped(value))).unwrap_or_default();
    format!("[{heading}]\n\t{name}{value}\n")
}

/// For use between double quotes.
pub fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;

    #[test]
    fn git_reads_every_copied_setting_back_as_it_was() {
        let dir = tempfile::tempdir().unwrap();
        let settings = [
            "alias.odd\n!f() { echo \"a\\b\" ; }; # not a comment\n\tf ",
            "url.https://x.example/a.b \"c\\.insteadof\n x:",
            "remote.origin.fetch\none",
            "remote.origin.fetch\n",
            "core.alone",
        ];
        let listing: String = settings.iter().map(|entry| format!("local\0{entry}\0")).collect();
        let repo = Repo::at("/r".into(), "/r/.git".into());
        let places = Places { dir: dir.path(), tree: dir.path(), large_files: None };
        let text = GitConfig::parse(&listing).for_private_dir(&repo, &places, None);
        std::fs::write(dir.path().join("file"), text).unwrap();
        let read = Git::at(dir.path()).run(&["config", "--file=file", "--list", "-z"]).unwrap();
        assert_eq!(Vec::from_iter(read.split('\0').take(settings.len())), settings);
    }
}
