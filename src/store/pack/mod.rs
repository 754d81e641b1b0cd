//! Packs: changes to protected files that wait for a person.
//!
//! A pack is a parentless commit with two files, `pack.json` and `patch`, under
//! `refs/tenure/packs/<state>/<id>`. Its id is the start of that commit's id, so what is applied
//! under an id is what was shown under it. The ref is written first, and then the pack is announced
//! to the ledger.

mod apply;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod waiting;

use std::fmt;
use std::io::Read;

pub use apply::Applied;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;
pub use waiting::{announce, decided, halt};

use crate::base::error::{Context, Error, Result};
use crate::base::family::Mark;
use crate::domain::pack_id::PackId;
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::git::{Author, Git, Oid};

const FORMAT: u32 = 1;
const PREFIX: &str = "refs/tenure/packs";
pub const LARGEST_PATCH: u64 = 64_000_000;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", const_into_str)]
pub enum State {
    Waiting,
    Applied,
    Dropped,
}

impl State {
    fn ref_of(self, id: &PackId) -> String {
        format!("{PREFIX}/{}/{id}", self.into_str())
    }
}

/// Where a pack came from. This is `pack.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub why: String,
    /// Whether nothing may start in the repository while the pack waits.
    pub halt: bool,
    pub worker: Option<WorkerId>,
    pub mark: Option<Mark>,
    pub item: Option<ItemId>,
    /// For an attempt's whole result, the message that it is committed with.
    pub message: Option<String>,
    pub at: Timestamp,
}

impl Origin {
    /// For a pack that is made now, and by no worker.
    pub fn now(why: String, halt: bool) -> Origin {
        Origin { why, halt, at: Timestamp::now(), ..Origin::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    origin: Origin,
}

#[derive(Debug, Clone, Serialize)]
pub struct Pack {
    pub id: PackId,
    pub state: State,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(skip)]
    commit: Oid,
}

/// A new pack, in the form in which a worker returns it to its agent.
#[derive(Serialize, Deserialize)]
pub struct Proposed {
    commit: Oid,
    origin: Origin,
}

impl From<Pack> for Proposed {
    fn from(Pack { commit, origin, .. }: Pack) -> Proposed {
        Proposed { commit, origin }
    }
}

impl From<Proposed> for Pack {
    fn from(Proposed { commit, origin }: Proposed) -> Pack {
        Pack { id: PackId::of(&commit), state: State::Waiting, origin, commit }
    }
}

impl Pack {
    /// The trailer of the result that the pack holds.
    fn trailer(&self) -> Option<Trailer> {
        Trailer::ending(self.origin.message.as_ref()?)
    }
}

/// The packs of one repository.
pub struct Packs<'a> {
    repo: &'a Repo,
    git: Git,
}

impl<'a> Packs<'a> {
    pub fn of(repo: &'a Repo) -> Packs<'a> {
        Packs { repo, git: repo.git() }
    }

    pub fn propose(&self, origin: Origin, patch: &[u8]) -> Result<Pack> {
        self.paths(patch)?;
        let blob =
            |bytes: &[u8]| self.git.call(&["hash-object", "-w", "--stdin"]).input(bytes).oid();
        let stored = Stored { format: FORMAT, origin };
        let json = serde_json::to_vec_pretty(&stored).cannot("encode the pack")?;
        let entries = format!(
            "100644 blob {}\tpack.json\n100644 blob {}\tpatch\n",
            blob(&json)?,
            blob(patch)?
        );
        let tree = self.git.call(&["mktree"]).input(entries.as_bytes()).oid()?;
        let commit = ["commit-tree", "--no-gpg-sign", "-m", "A pack of Tenure's", tree.as_str()];
        let commit = Author::fallback().applied_to(self.git.clone()).oid(&commit)?;
        let id = PackId::of(&commit);
        self.git.run(&["update-ref", &State::Waiting.ref_of(&id), commit.as_str()])?;
        Ok(Pack { id, state: State::Waiting, origin: stored.origin, commit })
    }

    /// The files that a patch changes, old names included. Fails if git cannot read it.
    pub fn paths(&self, patch: &[u8]) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for direction in ["--no-reverse", "--reverse"] {
            let numstat = ["apply", "--numstat", "-z", direction];
            let listing = self.git.call(&numstat).input(patch).run().map_err(no_patch)?;
            paths.extend(
                listing
                    .split_terminator('\0')
                    .filter_map(|line| line.splitn(3, '\t').nth(2))
                    .map(String::from),
            );
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Oldest first. With no state given, all of them.
    pub fn list(&self, state: Option<State>) -> Result<Vec<Pack>> {
        let pattern =
            state.map_or(PREFIX.to_owned(), |state| format!("{PREFIX}/{}", state.into_str()));
        let mut packs = self
            .refs(&pattern)?
            .into_iter()
            .map(|found| self.read(found))
            .collect::<Result<Vec<_>>>()?;
        packs.sort_by_key(|pack| pack.origin.at);
        Ok(packs)
    }

    /// Skips the packs that are damaged or too new, which must not hold up a worker.
    pub fn readable(&self, state: State) -> Result<Vec<Pack>> {
        let found = self.refs(&format!("{PREFIX}/{}", state.into_str()))?;
        let read = |found: (PackId, State, Oid)| {
            // A git that could not run or was killed says nothing about the pack.
            let content = self.content(&found.2)?;
            Ok(Packs::decode(found, content).ok())
        };
        found.into_iter().map(read).filter_map(Result::transpose).collect()
    }

    pub fn get(&self, id: &PackId) -> Result<Pack> {
        let missing = || {
            Error::not_found(format!("{} has no pack {id}", self.repo.root.display()))
                .hint("`tenure pack list --all` lists them")
        };
        self.read(self.refs(&format!("{PREFIX}/*/{id}"))?.pop().ok_or_else(missing)?)
    }

    pub fn state(&self, id: &PackId) -> Result<Option<State>> {
        Ok(self.refs(&format!("{PREFIX}/*/{id}"))?.pop().map(|(_, state, _)| state))
    }

    pub fn patch(&self, pack: &Pack) -> Result<Vec<u8>> {
        self.git.call(&["cat-file", "blob", &format!("{}:patch", pack.commit)]).bytes()
    }

    /// Marks a waiting pack as applied or dropped. If two people decide at once, one gets an error.
    pub fn decide(&self, pack: &Pack, state: State) -> Result<()> {
        let (from, to, commit) =
            (State::Waiting.ref_of(&pack.id), state.ref_of(&pack.id), &pack.commit);
        let change = format!("start\ndelete {from} {commit}\ncreate {to} {commit}\ncommit\n");
        self.git.call(&["update-ref", "--stdin"]).input(change.as_bytes()).run_retrying()?;
        crate::base::files::remove(&self.progress_file(pack))
    }

    fn refs(&self, pattern: &str) -> Result<Vec<(PackId, State, Oid)>> {
        let listing = self.git.run(&[
            "for-each-ref",
            "--format=%(objectname) %(refname:lstrip=3)",
            pattern,
        ])?;
        Ok(listing.lines().filter_map(listed).collect())
    }

    fn read(&self, found: (PackId, State, Oid)) -> Result<Pack> {
        let content = self.content(&found.2)?;
        Packs::decode(found, content)
    }

    /// A pack's `pack.json`. The inner error is git's answer that there is none.
    fn content(&self, commit: &Oid) -> Result<Result<Vec<u8>>> {
        let args = ["cat-file", "blob", &format!("{commit}:pack.json")];
        let call = self.git.call(&args);
        let output = call.output()?;
        match output.status.code() {
            Some(0) => Ok(Ok(output.stdout)),
            Some(_) => Ok(Err(call.failure(&output))),
            None => Err(call.failure(&output)),
        }
    }

    fn decode((id, state, commit): (PackId, State, Oid), json: Result<Vec<u8>>) -> Result<Pack> {
        let unusable = |cause: &dyn fmt::Display| {
            Error::failed(format!("the pack {id} cannot be used: {cause}"))
                .hint(format!("to be rid of it, run `git update-ref -d {}`", state.ref_of(&id)))
        };
        if PackId::of(&commit) != id {
            return Err(unusable(&"its ref was moved to other content"));
        }
        let json = json.map_err(|error| unusable(&error.message))?;
        let stored: Stored = serde_json::from_slice(&json).map_err(|cause| unusable(&cause))?;
        if stored.format > FORMAT {
            return Err(Error::failed(format!(
                "the pack {id} has format {}, newer than this Tenure's {FORMAT}",
                stored.format
            ))
            .hint("upgrade Tenure"));
        }
        Ok(Pack { id, state, origin: stored.origin, commit })
    }
}

/// Fails if the patch is empty or too large.
pub fn read_patch(from: impl Read) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    from.take(LARGEST_PATCH + 1).read_to_end(&mut patch).cannot("read the patch")?;
    if patch.is_empty() || patch.len() as u64 > LARGEST_PATCH {
        let limit = crate::base::units::show_size(LARGEST_PATCH);
        let message = format!("a pack needs a patch of at most {limit} on standard input");
        return Err(Error::usage(message).hint("write the diff that you want, and pipe it in"));
    }
    Ok(patch)
}

fn no_patch(error: Error) -> Error {
    Error::usage(format!("that is not a patch ({})", error.message))
        .hint("give a unified diff with paths from the repository's root, as `git diff` prints it")
}

/// Parses a line of the form `COMMIT STATE/ID`.
fn listed(line: &str) -> Option<(PackId, State, Oid)> {
    let (commit, name) = line.split_once(' ')?;
    let (state, id) = name.split_once('/')?;
    let state = state.parse().ok()?;
    Some((id.parse().ok()?, state, Oid::new(commit)))
}
