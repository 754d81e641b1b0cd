//! Asking the daemon to start a reservation's worker.

use super::Broker;
use crate::admit::daemon::{self, Delivery, Reply};
use crate::admit::job::{Job, Work};
use crate::base::error::{Error, Result};
use crate::base::sys;
use crate::base::units::show_duration;
use crate::domain::config::Config;
use crate::domain::outcome::Ending;
use crate::domain::refusal::Refusal;
use crate::domain::worker::{Worker, WorkerId};

impl Broker {
    /// Has the daemon start the reservation's worker. After a refusal the reservation is gone.
    /// After an error it is gone too, unless the error says that the outcome is unknown.
    pub fn send(&self, row: &Worker, config: &Config, work: Work) -> Result<Result<(), Refusal>> {
        let (id, home) = (row.id, self.ledger.home());
        let (host, config) = (self.config.clone(), config.clone());
        let job = Job {
            home: home.clone(),
            worker: id,
            mark: row.mark,
            conditions: sys::Conditions::current(),
            base_key: crate::agent::base_key(&config),
            host,
            config,
            work,
        };
        self.locked(|locked| locked.amend(id, |row| row.sent = true))?;
        crate::base::fault::point("sending");
        let nothing_started = match daemon::launch(home, &job, self.config.dispatch_timeout) {
            Delivery::Answered(Reply::Accepted) => return Ok(Ok(())),
            Delivery::Answered(Reply::Refused(refusal)) => Ok(refusal),
            Delivery::Answered(Reply::Failed(cause)) => Err(Error::failed(cause)),
            Delivery::NeverSent(error) => Err(error),
            Delivery::Answered(Reply::Leaving) | Delivery::Unknown => {
                return self.unanswered(id).map(Ok);
            }
        };
        let cause = nothing_started.as_ref().map_or_else(|error| &error.message, |r| &r.message);
        // An earlier try, whose answer was lost, may have started the worker after all.
        if !self.revoke(id, Ending::Revoked.because(cause))? {
            return Ok(Ok(()));
        }
        nothing_started.map(Err)
    }

    fn unanswered(&self, id: WorkerId) -> Result<()> {
        if self.ledger.known(id)?.process.is_some() {
            return Ok(());
        }
        let [waited, grace] =
            [self.config.dispatch_timeout, self.config.boot_grace].map(show_duration);
        Err(Error::failed(format!(
            "the daemon did not answer within {waited}, so the outcome is unknown: {id} may still start"
        ))
        .hint(format!(
            "its reservation stays for the boot grace ({grace}); look with `tenure status`, or \
             end it with `tenure stop {id}`"
        )))
    }
}
