//! What to say after an action that the command line, `top` and the web page share.

use tenure_lease::ItemId;

use crate::base::quote::typed;
use crate::base::text::count;
use crate::ops::control::{Paused, Resumed, Stopped};
use crate::ops::retry::Retried;

pub fn paused(paused: &Paused) -> String {
    let reply = "Paused: nothing starts until `tenure resume`";
    match paused.finishing {
        0 => format!("{reply}."),
        n => format!("{reply}, and {} will finish.", count(n, "worker")),
    }
}

pub fn resumed(resumed: &Resumed) -> String {
    let trials = resumed.woken.iter().map(|agent| format!("\n{agent} gets its trial run now."));
    let fleet = if resumed.was_paused { "Resumed." } else { "The fleet was not paused." };
    fleet.to_owned() + &trials.collect::<String>()
}

pub fn stopped(Stopped { worker, item, stopped, outcome, .. }: &Stopped) -> String {
    match (stopped, item) {
        (true, Some(item)) => {
            format!("Stopped {worker}. {item} is parked until `tenure retry {}`.", typed(item))
        }
        (true, None) => format!("Stopped {worker}."),
        (false, _) => {
            let outcome = outcome.as_ref().map(ToString::to_string).unwrap_or_default();
            format!("{worker} had already ended ({outcome}).")
        }
    }
}

pub fn retried(retried: &Retried) -> String {
    let attempts = count(retried.attempts, "new attempt");
    let all = retried.retried.iter();
    if retried.loss_accepted {
        return Vec::from_iter(all.map(|id| format!("{id} counts as done, without its work.")))
            .join("\n");
    }
    let (kept, others): (Vec<_>, Vec<_>) = all.partition(|id| retried.redelivered.contains(id));
    let kept = kept
        .iter()
        .map(|id| format!("The next run delivers the kept work of {id}, with no agent."));
    let others = match &Vec::from_iter(others.into_iter().map(ItemId::as_str))[..] {
        [] => (retried.retried.is_empty() && retried.passed_over.is_empty())
            .then(|| "No item is parked.".into()),
        [id] => Some(format!("{id} has {attempts}.")),
        ids => Some(format!("{} have {attempts} each.", ids.join(", "))),
    };
    let passed_over = retried.passed_over.iter().map(|(id, why)| {
        format!("{id} stays parked, because {why}. `tenure why {}` has the choices.", typed(id))
    });
    Vec::from_iter(kept.chain(others).chain(passed_over)).join("\n")
}
