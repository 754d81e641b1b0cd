//! Notifications: each event that needs one goes to the `notify` command, once.
//!
//! A separate process delivers them, so a slow command holds up nobody, and a keeper that is
//! killed meanwhile neither loses an event nor repeats it.

use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Lock;

use crate::admit::broker::Broker;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::base::{family, subprocess, sys};
use crate::domain::refusal::{Reason, Refusal};
use crate::store::ledger::{Event, Kind, Ledger, Locked, Recorded};
use crate::store::service;

const TIMEOUT: Duration = Duration::from_secs(60);
/// An event is dropped if it waited longer than this for a keeper or a `run` to deliver it.
const STALE: Duration = Duration::from_secs(24 * 3600);
/// Of the problem that the command fails.
pub const SUBJECT: &str = "notify";

fn lock(home: &Home) -> Lock {
    Lock::new(home.state().join("run/notify.lock"))
}

/// Starts a process that delivers the waiting events, and does not wait for it.
pub fn send(broker: &Broker) -> Result<()> {
    let (ledger, home) = (&broker.ledger, broker.ledger.home());
    if !ledger.has_unnotified()? {
        return Ok(());
    }
    if broker.config.notify.is_empty() {
        let discard = |locked: &Locked<'_>| locked.discard_unnotified();
        return ledger.lock_within(Duration::ZERO, discard).map(drop);
    }
    if lock(home).holder().cannot("look at the notify lock")?.is_some() {
        return Ok(());
    }
    // The command is passed as arguments, because the event may be that the configuration is broken.
    let mut command = family::tenure("notify");
    service::background(command.arg("--").args(&broker.config.notify), home);
    command.stdout(Stdio::null());
    let mut child = command.spawn().cannot("start the notifier")?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// The body of the process that [`send`] starts.
pub fn deliver(home: &Home, words: &[String]) -> Result<()> {
    sys::detach();
    let ledger = Ledger::open(home)?;
    // Check again after releasing the lock: a sender that found it held relies on this process.
    while ledger.has_unnotified()? {
        let Ok(_guard) = lock(home).try_acquire().cannot("take the notify lock")? else { break };
        while let Some(notice) = ledger.lock(|locked| locked.take_unnotified())? {
            if notice.at + STALE > Timestamp::now() {
                let failure = run_command(home, words, &notice).err();
                ledger.lock(|locked| locked.set_problem(SUBJECT, failure.as_ref(), None))?;
            }
        }
    }
    Ok(())
}

/// Tells of a problem that the ledger cannot record, and does not wait for the command.
pub fn send_unrecorded(broker: &Broker, message: String) {
    let (home, words) = (broker.ledger.home().clone(), broker.config.notify.clone());
    let (id, at, kind) = (0, Timestamp::now(), Kind::Problem.to_string());
    let notice = Recorded { id, at, kind, worker: None, repo: None, item: None, message };
    std::thread::spawn(move || {
        run_command(&home, &words, &notice).unwrap_or_else(|error| log::warn!("{error}"));
    });
}

fn run_command(home: &Home, words: &[String], notice: &Recorded) -> Result<()> {
    let Some((program, arguments)) = words.split_first() else { return Ok(()) };
    let mut line = serde_json::to_vec(notice).cannot("encode an event")?;
    line.push(b'\n');
    let file = home.config_file();
    let mut command = Command::new(program);
    command.args(arguments).current_dir(file.parent().unwrap_or(&file));
    let discard = |_: &[u8]| std::ops::ControlFlow::Continue(());
    let cause = match subprocess::stream(&mut command, &line, Some(TIMEOUT), discard) {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
        Err(cause) => cause.to_string(),
    };
    let (cause, missed) = (one_line(&cause, 200), one_line(&notice.message, 200));
    Err(Error::failed(format!("the notify command failed ({cause}), so nobody heard: {missed}"))
        .hint(format!("correct `notify` in {}", file.display())))
}

/// Records an event, at most once a day, if the budget holds work back.
pub fn note_refusal(broker: &Broker, refusal: &Refusal) -> Result<()> {
    const NOTIFIED_ON: &str = "budget_spent_on";
    let today = jiff::ZonedDateTime::now().date().to_string();
    let is_first_today = |ledger: &Ledger| {
        Result::<bool>::Ok(ledger.fact::<String>(NOTIFIED_ON)?.as_ref() != Some(&today))
    };
    // A plan also names the budget when its own starts are about to use up what is left.
    if refusal.reason != Reason::Budget
        || !is_first_today(&broker.ledger)?
        || broker.host_room(&[])?.launches.left > 0
    {
        return Ok(());
    }
    broker.locked(|locked| {
        if is_first_today(locked)? {
            locked.set_fact(NOTIFIED_ON, Some(&today))?;
            let spent = broker.host_room(&[])?.launches.then.message;
            locked.record(&Event::new(Kind::BudgetSpent, spent))?;
        }
        Ok(())
    })
}
