//! What `up` tries before it starts anything, in the environment that the workers will inherit.

use std::collections::{BTreeSet, HashMap};

use tenure_lock::Owner;

use crate::admit::broker::Broker;
use crate::agent::Agent;
use crate::base::error::{Error, Exit, Result};
use crate::base::{output, sys};
use crate::domain::config::Config;
use crate::domain::plan::{self, Forecast};
use crate::fleet::dispatcher::Dispatcher;
use crate::fleet::keeper::remembered::Remembered;
use crate::fleet::project::SurveyMode;
use crate::git::repo::Repo;
use crate::guard;
use crate::ui::console;

pub struct Checked {
    pub entry: Remembered,
    /// By this command, so that a fault in it is an error and not just a warning.
    named: bool,
    pub forecast: Result<Forecast>,
    /// Why nothing starts although the forecast says that something could.
    obstacle: Option<String>,
}

pub enum Verdict {
    /// With the code to exit with afterwards.
    Start(Exit),
    Refuse(Exit),
}

impl Checked {
    pub fn of(broker: &Broker, entry: Remembered, named: bool) -> Checked {
        let (home, mut obstacle) = (broker.ledger.home(), None);
        let forecast = entry.open(home).and_then(|mut project| {
            let survey = project.survey(&broker.ledger, SurveyMode::View)?;
            let mut dispatcher = Dispatcher::new(project);
            let (forecast, warnings) = dispatcher.check(broker, &survey)?;
            warnings.iter().for_each(output::warn);
            guard::preflight(&broker.config, home, &entry.repo)?;
            if forecast.can_run > 0 {
                let standings = plan::standings(&survey.facts(&HashMap::new()));
                obstacle = console::obstacle(broker, &dispatcher.project, &survey, &standings).ok();
            }
            Ok(forecast)
        });
        Checked { entry, named, forecast, obstacle: obstacle.flatten() }
    }

    fn fault(&self) -> Option<Error> {
        let (error, root) = (self.forecast.as_ref().err()?, self.entry.repo.root.display());
        let message = format!("nothing can start in {root}: {}", error.message);
        Some(error.clone().reworded(|_| message))
    }
}

/// Checks the timers too, and tells every fault. With `regardless` nothing is refused.
pub fn judge(broker: &Broker, checked: &[Checked], regardless: bool) -> Verdict {
    let fails = |it: &Checked| it.forecast.is_err();
    let hopeless = match checked.iter().any(|it| it.named) {
        true => checked.iter().filter(|it| it.named).all(fails),
        false => !checked.is_empty() && checked.iter().all(fails) && broker.config.timer.is_empty(),
    };
    let bad_timers = Vec::from_iter(check_timers(broker));
    let refused = (hopeless || !bad_timers.is_empty()) && !regardless;
    let faults = checked.iter().filter_map(|it| Some((it.named || refused, it.fault()?)));
    let mut exit = Exit::Done;
    for (is_error, fault) in faults.chain(bad_timers.into_iter().map(|fault| (true, fault))) {
        if is_error {
            output::error(&fault);
            exit = fault.exit();
        } else {
            output::warn(fault);
        }
    }
    if refused {
        return Verdict::Refuse(exit);
    }
    for Checked { entry, obstacle, .. } in checked {
        if let Some(why) = obstacle {
            let root = entry.repo.root.display();
            output::warn(format_args!("as things stand nothing starts in {root}: {why}"));
        }
    }
    // Busy would say that nothing was started.
    Verdict::Start(if exit == Exit::Busy { Exit::Failed } else { exit })
}

fn check_timers(broker: &Broker) -> impl Iterator<Item = Error> {
    let (tables, file) = (&broker.config.timer, broker.ledger.home().config_file());
    tables.iter().filter_map(move |table| {
        let check = || {
            let repo = Repo::find(Some(&table.judge(tables, &file)?.repo))?;
            Agent::resolve(&Config::read(&repo.root)?.agent, &[], &repo.root)?;
            guard::preflight(&broker.config, broker.ledger.home(), &repo).map_err(Error::from)
        };
        let error = check().err()?;
        Some(error.reworded(|message| format!("timer {}: {message}", table.name())))
    })
}

/// What was just checked is not what workers get from a keeper that an earlier `up` started.
pub fn warn_of_environment(keeper: &Owner, checked: &[Checked]) {
    let configs = checked.iter().filter_map(|it| Config::read(&it.entry.repo.root).ok());
    let mut names: BTreeSet<String> = configs.flat_map(|config| config.agent.pass_env).collect();
    let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.extend(own.filter(|n| {
        n == "PATH"
            || n.starts_with("TENURE_ETCD_")
            || n.ends_with("_API_KEY")
            || n.ends_with("_TOKEN")
    }));
    names.retain(|name| std::env::var(name).ok() != sys::variable(keeper.pid(), name));
    if !names.is_empty() {
        output::warn(format_args!(
            "the keeper has the environment that it was started in, with another {}\n\
             hint: to give workers this one, run `tenure down` and `tenure up`; they go on meanwhile",
            Vec::from_iter(names).join(", ")
        ));
    }
}
