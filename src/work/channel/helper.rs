//! The process that answers one slow request, such as a push, for a worker.
//!
//! It is the worker's child, so it has the worker's environment and logins, runs outside any
//! sandbox of the agent's, and is ended with the step. Its standard input is the request's file,
//! and its standard output is the client's FIFO.

use std::fs::File;
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use rustix::process::Pid;
use tenure_lock::Guard;

use super::directory::{self, Directory};
use super::protocol::{self, Proposal, Request};
use super::{named_lock, speech};
use crate::base::error::{Context, Error, Result};
use crate::base::family::{self, MARK_VARIABLE};
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::suggestion::Suggestion;
use crate::domain::worker::{Worker, WorkerId};
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Origin, Packs, Proposed};
use crate::work::land::{self, Pushed};

/// How long a client gets to read a reply that is larger than its FIFO.
const REPLY_PATIENCE: Duration = Duration::from_secs(5);

/// The caller has to reap the process.
pub(super) fn start(home: &Home, row: &Worker, request: File, reply: &File) -> Result<Pid> {
    let mut command = family::tenure("channel-helper");
    command.arg(row.id.to_string()).env(MARK_VARIABLE, row.mark.to_string());
    home.pass_on(&mut command);
    let child = reply.try_clone().and_then(|reply| command.stdin(request).stdout(reply).spawn());
    Ok(Pid::from_child(&child.cannot("start a process for the request")?))
}

pub fn run(home: &Home, id: WorkerId) -> Result<()> {
    sys::detach();
    let mut lock = None;
    let reply = answer(home, id, &mut io::stdin().lock(), &mut lock)
        .or_else(|error| protocol::encode_reply(Err::<(), _>(error)))?;
    let fifo = io::stdout().as_fd().try_clone_to_owned().cannot("open the client's FIFO")?;
    // A client that has gone, or does not read, is no fault of the worker's.
    let _ = directory::write_within(&fifo.into(), &reply, REPLY_PATIENCE);
    lock.into_iter().for_each(named_lock::hold);
    Ok(())
}

/// `lock` gets a lock that was taken for the client.
fn answer(
    home: &Home,
    id: WorkerId,
    input: &mut impl BufRead,
    lock: &mut Option<Guard>,
) -> Result<Vec<u8>> {
    // The client can still write to the file, so it may hold another request than the worker saw.
    let request = Request::read(input)?;
    let ledger = Ledger::open(home)?;
    let row = ledger.known(id)?;
    match request {
        Request::Push { tree } => protocol::encode_reply(push(&ledger, &row, &tree)),
        Request::Propose(proposal) => {
            protocol::encode_reply(propose(&ledger, &row, proposal, &pack::read_patch(input)?))
        }
        Request::Ask(text) => protocol::encode_reply(speech::ask(&ledger, &row, &text)),
        Request::Decline(text) => protocol::encode_reply(speech::decline(&ledger, &row, &text)),
        Request::Verdict(json) => protocol::encode_reply(speech::verdict(&ledger, &row, &json)),
        Request::Suggest { title, body, after } => {
            let suggestion = Suggestion::new(&title, &body, after)?;
            protocol::encode_reply(speech::suggest(&ledger, &row, suggestion))
        }
        Request::Lock(request) => {
            let taken = named_lock::acquire(home, &request)?;
            protocol::encode_reply(Ok(taken.map(|guard| *lock = Some(guard)).err()))
        }
        Request::Denied(_) => Err(Error::usage("the request changed after it was sent")),
    }
}

fn push(ledger: &Ledger, row: &Worker, tree: &Path) -> Result<Pushed> {
    let pushed = land::push(ledger, row, tree, &row.repo.git())?;
    // The push has happened. If the hook does not learn of the branch, it only stays stricter.
    let _ = publish_own_branches(ledger, row);
    Ok(pushed)
}

/// Lets the hook know which branches the worker has pushed.
fn publish_own_branches(ledger: &Ledger, row: &Worker) -> Result<()> {
    let directory = Directory::open(ledger.home(), row.mark).cannot("open the channel")?;
    // The ledger's lock keeps two helpers from overwriting each other's change.
    ledger.lock(|locked| {
        let mut rules = directory.read_rules()?;
        rules.own_branches = locked.known(row.id)?.push.map(|push| push.own).unwrap_or_default();
        directory.write_rules(Ok(rules))
    })
}

/// Stores a pack in the worker's repository, with the worker as its origin.
pub(super) fn propose(
    ledger: &Ledger,
    row: &Worker,
    Proposal { repo, why, halt }: Proposal,
    patch: &[u8],
) -> Result<Proposed> {
    if repo.git_dir != row.repo.git_dir {
        let message = format!("{} does not work on {}", row.id, repo.root.display());
        return Err(Error::usage(message)
            .hint("run `tenure pack propose` in the tree that you were started in"));
    }
    let origin = Origin {
        worker: Some(row.id),
        mark: Some(row.mark),
        item: row.item().cloned(),
        ..Origin::now(why, halt)
    };
    let pack = Packs::of(&row.repo).propose(origin, patch)?;
    crate::base::fault::point("proposed");
    // If this fails or is never reached, the worker announces the pack when its agent has ended.
    let _ = pack::announce(ledger, &row.repo, &pack);
    Ok(pack.into())
}
