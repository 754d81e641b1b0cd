//! What a process under a worker can ask of that worker, and how it finds it.

use super::client::Client;
use super::directory::Directory;
use super::named_lock::{HeldLock, LockRequest};
use super::protocol::{Proposal, Request};
use super::release_1::Release1Worker;
use crate::base::error::{Error, Result};
use crate::base::family::{self, Mark};
use crate::base::home::Home;
use crate::git::repo::Repo;
use crate::guard::{DenialReport, Rules};
use crate::store::pack::{Pack, Proposed};
use crate::work::land::Pushed;

/// The worker that this process runs under.
pub struct OwnWorker(Route);

enum Route {
    Channel(Client),
    Release1(Box<Release1Worker>),
}

impl OwnWorker {
    /// The mark names the worker, and no change of the environment removes it. The environment only
    /// suggests the home to look in, and if that fails, the environments of the ancestors do.
    pub fn of(mark: Mark) -> Result<OwnWorker> {
        let homes = || {
            let of_ancestors = std::iter::once_with(family::ancestral_homes).flatten();
            Home::find().into_iter().chain(of_ancestors)
        };
        if let Some(directory) = homes().find_map(|home| Directory::open(&home, mark).ok()) {
            return Client::connect(directory).map(Route::Channel).map(OwnWorker);
        }
        match Release1Worker::find(homes(), mark)? {
            Some(worker) => Ok(OwnWorker(Route::Release1(Box::new(worker)))),
            None => Err(Error::failed("this process runs under a worker that has no channel")
                .hint("the worker has probably ended; stop working")),
        }
    }

    /// The rules that the worker fixed when it started.
    pub fn rules(&self) -> Result<Rules> {
        match &self.0 {
            Route::Channel(client) => client.rules(),
            Route::Release1(worker) => worker.rules(),
        }
    }

    pub fn report_denial(&self, report: DenialReport) -> Result<()> {
        match &self.0 {
            Route::Channel(client) => client.notify(&Request::Denied(report)),
            Route::Release1(worker) => worker.record_denial(&report),
        }
    }

    /// `here` is where the command was typed.
    pub fn push(&self, here: Repo) -> Result<Pushed> {
        match &self.0 {
            Route::Channel(client) => client.call(&Request::Push { tree: here.root }, &[]),
            Route::Release1(worker) => worker.push(&here.root),
        }
    }

    /// For a request that only a worker with a channel can answer.
    pub fn call<T: serde::de::DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.client()?.call(request, &[])
    }

    /// The inner error says who holds the lock.
    pub fn lock(&self, request: LockRequest) -> Result<Result<HeldLock, String>> {
        let (holder, [request, reply]) = self.client()?.exchange(&Request::Lock(request), &[])?;
        Ok(Option::map_or_else(holder, || Ok(HeldLock { request, reply }), Err))
    }

    fn client(&self) -> Result<&Client> {
        match &self.0 {
            Route::Channel(client) => Ok(client),
            Route::Release1(_) => {
                Err(Error::failed("this worker is of an older Tenure, which lacks that command")
                    .hint("say it in your final message instead"))
            }
        }
    }

    pub fn propose(&self, proposal: Proposal, patch: &[u8]) -> Result<Pack> {
        let proposed: Proposed = match &self.0 {
            Route::Channel(client) => client.call(&Request::Propose(proposal), patch)?,
            Route::Release1(worker) => worker.propose(proposal, patch)?,
        };
        Ok(proposed.into())
    }
}
