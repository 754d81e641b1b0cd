//! Asking about many commits or files at once, with a number of processes that does not grow with them.

use std::collections::{HashMap, HashSet};

use super::{Difference, Git, Oid, diff};
use crate::base::error::{Error, Result};

impl Git {
    /// Those of the objects that this repository has.
    pub fn existing<'a>(&self, objects: impl IntoIterator<Item = &'a Oid>) -> Result<HashSet<Oid>> {
        Ok(self.sizes(objects)?.into_keys().collect())
    }

    /// In bytes. An object that this repository lacks is left out.
    pub fn sizes<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<HashMap<Oid, u64>> {
        let (args, input) =
            (["cat-file", "--batch-check=%(objectname) %(objectsize)"], lines(objects));
        let listing = self.call(&args).input(input.as_bytes()).run()?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        // The size of a missing object is the word "missing".
        Ok(pairs.filter_map(|(oid, size)| Some((Oid::new(oid), size.parse().ok()?))).collect())
    }

    /// The contents of these objects, all in memory. One that this repository lacks is left out.
    pub fn contents<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<HashMap<Oid, Vec<u8>>> {
        let input = lines(objects);
        let printed = self
            .call(&["cat-file", "--batch=%(objectname) %(objectsize)"])
            .input(input.as_bytes())
            .bytes()?;
        let (mut rest, mut contents) = (&printed[..], HashMap::new());
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let head = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            if let Some((oid, Ok(size))) =
                head.split_once(' ').map(|(oid, size)| (oid, size.parse()))
                && let Some((content, after)) = rest.split_at_checked(size)
            {
                contents.insert(Oid::new(oid), content.to_vec());
                rest = after.get(1..).unwrap_or_default();
            }
        }
        Ok(contents)
    }

    /// Those of the commits that are not in the history of `tip`, or not in this repository at all.
    pub fn outside(&self, tip: &Oid, commits: &HashSet<&Oid>) -> Result<HashSet<Oid>> {
        let input = format!("{}^{tip}\n", lines(commits.iter().copied()));
        // This one process is enough unless a commit is outside. It fails if one is missing.
        let first = self.call(&["rev-list", "-n1", "--stdin"]).input(input.as_bytes()).output()?;
        if first.status.success() && first.stdout.is_empty() {
            return Ok(HashSet::new());
        }
        let here = self.existing(commits.iter().copied())?;
        let input = format!("{}^{tip}\n", lines(&here));
        let listed = self.call(&["rev-list", "--stdin"]).input(input.as_bytes()).run()?;
        let listed: HashSet<&str> = listed.lines().collect();
        let is_outside = |it: &&&Oid| !here.contains(**it) || listed.contains(it.as_str());
        Ok(commits.iter().filter(is_outside).map(|it| (*it).clone()).collect())
    }

    /// Every change that a commit among `revisions` makes to one of the paths, oldest first.
    pub fn changes_to(&self, revisions: &[&str], paths: &[&str]) -> Result<Vec<Difference>> {
        let git = self.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let list = [&["rev-list", "--reverse", "--full-history"], revisions, &["--"], paths];
        let commits = git.call(&list.concat()).bytes()?;
        let options = ["diff-tree", "--stdin", "-r", "-z", "-m", "--root", "--no-commit-id"];
        let compare = [&options, &["--no-renames", "--ignore-submodules=none", "--"][..], paths];
        diff::parse(&git.call(&compare.concat()).input(&commits).bytes()?)
            .ok_or_else(|| Error::failed("git diff-tree printed something unexpected"))
    }

    /// The object that `commit` has at each of the paths, if it has one.
    pub fn objects_at(&self, commit: &Oid, paths: &[&str]) -> Result<HashMap<String, Oid>> {
        let git = self.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let args = [&["ls-tree", "-z", "--full-tree", commit.as_str(), "--"], paths].concat();
        let entry = |line: &str| {
            let (facts, path) = line.split_once('\t')?;
            Some((path.to_owned(), Oid::new(facts.rsplit(' ').next()?)))
        };
        Ok(git.run(&args)?.split('\0').filter_map(entry).collect())
    }

    /// The id and the tree of each commit that `rev-list` gives for these options and lines of input.
    pub fn trees(&self, options: &[&str], revisions: &str) -> Result<Vec<(Oid, Oid)>> {
        let args = [&["rev-list", "--no-commit-header", "--format=%H %T"], options, &["--stdin"]];
        let listing = self.call(&args.concat()).input(revisions.as_bytes()).run()?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(commit, tree)| (Oid::new(commit), Oid::new(tree))).collect())
    }
}

/// One id on each line, for `--stdin`.
pub fn lines<'a>(objects: impl IntoIterator<Item = &'a Oid>) -> String {
    objects.into_iter().map(|oid| format!("{oid}\n")).collect()
}
