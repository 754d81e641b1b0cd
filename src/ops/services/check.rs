//! What `up` checks before it starts anything, in the environment that the workers will inherit.

use std::collections::{BTreeSet, HashMap};

use tenure_lock::Owner;

use crate::admit::broker::Broker;
use crate::agent::Agent;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::sys::{self, Restriction};
use crate::domain::config::Config;
use crate::domain::plan::{self, Forecast};
use crate::fleet::dispatcher::Dispatcher;
use crate::fleet::project::SurveyMode;
use crate::fleet::remembered::Remembered;
use crate::git::repo::Repo;
use crate::guard;
use crate::ops::overview;
use crate::store::service::Service;

pub struct Checked {
    pub repo: Repo,
    /// Whether this `up` named it. A fault in it is then an error, and not just a warning.
    named: bool,
    pub forecast: Result<Forecast>,
    /// Why nothing starts although the forecast says that something could.
    obstacle: Option<String>,
    warnings: Vec<String>,
}

#[derive(Debug)]
pub enum Fault {
    /// The command fails, even if it starts the services for the other repositories.
    Error(Error),
    Warning(Error),
}

pub struct Verdict {
    pub faults: Vec<Fault>,
    pub refused: bool,
}

impl Checked {
    pub fn of(broker: &Broker, entry: Remembered, named: bool) -> Checked {
        let (home, mut obstacle, mut warnings) = (broker.ledger.home(), None, Vec::new());
        let forecast = entry.open(home).and_then(|mut project| {
            let survey = project.survey(&broker.ledger, SurveyMode::View)?;
            let mut dispatcher = Dispatcher::new(project);
            let (forecast, found) = dispatcher.check(broker, &survey)?;
            warnings = found;
            guard::preflight(&broker.config, home, &entry.repo)?;
            if forecast.can_run > 0 {
                let standings = plan::standings(&survey.facts(&HashMap::new()));
                obstacle =
                    overview::obstacle(broker, &dispatcher.project, &survey, &standings).ok();
            }
            Ok(forecast)
        });
        Checked { repo: entry.repo, named, forecast, obstacle: obstacle.flatten(), warnings }
    }

    fn fault(&self) -> Option<Error> {
        let (error, root) = (self.forecast.as_ref().err()?, self.repo.project_dir());
        let root = root.display();
        let message = format!("nothing can start in {root}: {}", error.message);
        Some(error.clone().reworded(|_| message))
    }
}

/// The start is refused if a timer is broken, if every named repository is, or if none is named and
/// nothing at all could run. `timers` has the result of checking each timer.
pub fn verdict(checked: &[Checked], timers: Vec<Result<()>>, despite_faults: bool) -> Verdict {
    let fails = |it: &Checked| it.forecast.is_err();
    let nothing_works = match checked.iter().any(|it| it.named) {
        true => checked.iter().filter(|it| it.named).all(fails),
        false => !checked.is_empty() && checked.iter().all(fails) && timers.is_empty(),
    };
    let refused = (nothing_works || timers.iter().any(Result::is_err)) && !despite_faults;
    let fault = |it: &Checked| {
        it.fault().map(if it.named || refused { Fault::Error } else { Fault::Warning })
    };
    let warnings = checked.iter().flat_map(|it| &it.warnings).map(Error::usage);
    let mut faults = Vec::from_iter(warnings.map(Fault::Warning));
    faults.extend(checked.iter().filter_map(fault));
    faults.extend(timers.into_iter().filter_map(Result::err).map(Fault::Error));
    if !refused {
        faults.extend(checked.iter().filter_map(|Checked { repo, obstacle, .. }| {
            let (root, why) = (repo.project_dir(), obstacle.as_ref()?);
            let root = root.display();
            let message = format!("as things stand nothing starts in {root}: {why}");
            Some(Fault::Warning(Error::busy(message)))
        }));
    }
    Verdict { faults, refused }
}

/// A warning for each timer whose project lies inside another.
pub fn nested_timers(broker: &Broker) -> Vec<Error> {
    let (tables, file) = (&broker.config.timer, broker.ledger.home().config_file());
    let warnings = tables.iter().filter_map(|table| {
        let repo = Repo::find(Some(&table.validate(tables, &file).ok()?.repo)).ok()?;
        Some(Error::usage(format!("timer {}: {}", table.name(), repo.nesting_notice()?)))
    });
    warnings.collect()
}

pub fn timers(broker: &Broker) -> Vec<Result<()>> {
    let (tables, file) = (&broker.config.timer, broker.ledger.home().config_file());
    let results = tables.iter().map(|table| {
        let check = || {
            let timer = table.validate(tables, &file)?;
            let repo = Repo::find(Some(&timer.repo))?;
            Agent::resolve(&Config::of(&repo)?, timer.agent.as_deref(), None, &repo.project_dir())?;
            guard::preflight(&broker.config, broker.ledger.home(), &repo).map_err(Error::from)
        };
        check().map_err(|error| error.reworded(|cause| format!("timer {}: {cause}", table.name())))
    });
    results.collect()
}

/// A keeper that an earlier `up` started gives workers its own environment, and not the one that was
/// just checked. Warns if the two differ in a variable that matters.
pub fn environment_warning(keeper: &Owner, checked: &[Checked]) -> Option<Error> {
    let configs = checked.iter().filter_map(|it| Config::of(&it.repo).ok());
    let pass_env = Vec::from_iter(configs.flat_map(|config| config.agent.pass_env));
    let mut names = BTreeSet::from_iter(pass_env.iter().cloned());
    let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.extend(own.filter(|n| {
        n == "PATH"
            || crate::agent::passes(&pass_env, n)
            || n.starts_with("TENURE_ETCD_")
            || n.ends_with("_API_KEY")
            || n.ends_with("_TOKEN")
    }));
    names.retain(|name| std::env::var(name).ok() != sys::variable(keeper.pid(), name));
    (!names.is_empty()).then(|| {
        let names = Vec::from_iter(names).join(", ");
        Error::failed(format!(
            "the running keeper and this shell have different values for {names}"
        ))
        .hint(
            "to give workers this shell's, run `tenure down` and `tenure up`; they go on meanwhile",
        )
    })
}

/// Workers are confined like the keeper, and the keeper like the watchdog that restarts it. Fails if
/// one of the two runs outside this process's sandbox, and warns if one only lacks a limit.
pub fn confinement(home: &Home) -> Result<Option<Error>> {
    let mut warning = None;
    for service in [Service::Keeper, Service::Watchdog] {
        let Some(owner) = service.owner(home)? else { continue };
        let missing = match owner.process() {
            Ok(Some(_)) => sys::missing_restriction(owner.pid()),
            Ok(None) => None,
            Err(_) => Some(Restriction::Sandbox("pid namespace")),
        };
        let message = |what| {
            format!(
                "the {service} ({owner}) is already running without this command's {what}, and \
                 its agents would too"
            )
        };
        match missing {
            Some(Restriction::Sandbox(what)) => {
                return Err(Error::usage(message(what)).hint(
                    "use `tenure run` here, or set TENURE_HOME here to a directory of its own, or \
                     first run `tenure down` where `up` was run",
                ));
            }
            Some(Restriction::Limit(what)) => {
                let hint =
                    "to change that, run `tenure down` and `tenure up`; workers go on meanwhile";
                warning.get_or_insert(Error::failed(message(what)).hint(hint));
            }
            None => {}
        }
    }
    Ok(warning)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `repos` has a letter for each repository: `g` is good and `b` broken, in capitals if named.
    /// Returns whether the start is refused, and `E` or `W` for each fault.
    fn decided(repos: &str, timers: &[bool], despite_faults: bool) -> (bool, String) {
        let check = |good: bool| if good { Ok(()) } else { Err(Error::usage("broken")) };
        let forecast = || Forecast { ready: 0, waiting: 0, can_run: 0, cap: None, metered: false };
        let checked = |letter: char| Checked {
            repo: Repo::at("/r".into(), "/r/.git".into()),
            named: letter.is_uppercase(),
            forecast: check("gG".contains(letter)).map(|()| forecast()),
            obstacle: None,
            warnings: Vec::new(),
        };
        let (checked, timers) =
            (Vec::from_iter(repos.chars().map(checked)), timers.iter().copied());
        let Verdict { faults, refused } =
            verdict(&checked, timers.map(check).collect(), despite_faults);
        let letter = |fault: &Fault| if matches!(fault, Fault::Error(_)) { 'E' } else { 'W' };
        (refused, faults.iter().map(letter).collect())
    }

    #[test]
    fn up_is_refused_only_if_a_timer_or_all_that_was_asked_for_is_broken() {
        for (repos, timers, refused, faults) in [
            ("", &[][..], false, ""),
            ("gb", &[], false, "W"),
            ("GB", &[], false, "E"),
            ("gB", &[], true, "E"),
            ("b", &[], true, "E"),
            ("b", &[true], false, "W"),
            ("g", &[false], true, "E"),
        ] {
            assert_eq!(
                decided(repos, timers, false),
                (refused, faults.into()),
                "{repos} {timers:?}"
            );
        }
    }

    #[test]
    fn under_a_service_manager_nothing_is_refused() {
        assert_eq!(decided("bB", &[false], true), (false, "WEE".into()));
    }
}
