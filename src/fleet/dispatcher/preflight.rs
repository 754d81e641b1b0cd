//! The checks of a repository's configuration that come before its first cycle.

use std::time::Instant;

use super::Dispatcher;
use crate::admit::broker::Broker;
use crate::agent::Agent;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::config::{Config, DEFAULT_AGENT};
use crate::domain::plan;
use crate::domain::target::Target;
use crate::fleet::project::Survey;
use crate::work::sandbox;

impl Dispatcher {
    /// Finds what would make every attempt fail, before anything is claimed.
    pub fn preflight(&mut self, home: &Home, config: &Config) -> Result<(Option<Agent>, Target)> {
        sandbox::verify(config, home, &self.project.repo)?;
        let target = self.project.target(config)?;
        target.check_usable(&self.project.repo.git(), config.work.land)?;
        let agent = self.project.author(config, DEFAULT_AGENT)?;
        config.agents.keys().try_for_each(|name| self.project.author(config, name).map(drop))?;
        self.project.reviewer(config)?;
        if let Some(path) = config
            .work
            .copy
            .iter()
            .find(|path| !self.project.repo.project_dir().join(path).exists())
        {
            let message = format!(
                "`copy` in {} names {}, which does not exist",
                self.project.config_file().display(),
                path.display()
            );
            return Err(Error::usage(message).hint("create it, or take it off the list"));
        }
        Ok((agent, target))
    }

    /// Call it before the first cycle. It fails if every attempt would fail, and otherwise returns
    /// the forecast with warnings about the configuration.
    pub fn check(
        &mut self,
        broker: &Broker,
        survey: &Survey,
    ) -> Result<(plan::Forecast, Vec<String>)> {
        let (agent, _) = self.preflight(broker.ledger.home(), &survey.config)?;
        let (name, preset) = agent.map(|agent| (agent.name, agent.preset)).unwrap_or_default();
        let postponed = self.postponed.reasons(Instant::now());
        let facts = survey.facts(&postponed);
        // An agent's cooldown ends by itself, so the forecast does not count it as a cap.
        let room = broker.room(&self.project.repo, &survey.live, Vec::new())?;
        let budget = &broker.config.budget;
        let work = &survey.config.work;
        let limits = [
            ("usd", "`usd` under [budget]", budget.usd.is_some()),
            ("tokens", "`tokens` under [budget]", budget.tokens.is_some()),
            ("usd", "`max_usd`", work.max_usd.is_some()),
            ("tokens", "`max_tokens`", work.max_tokens.is_some()),
        ];
        let is_unmetered = preset.is_none() && !self.project.overrides.lands_only;
        let mut warnings = Vec::new();
        for (unit, key, _) in limits.iter().filter(|(.., is_set)| *is_set && is_unmetered) {
            warnings.push(format!(
                "{name} does not report {unit}, so {key} cannot stop it; `runs` does"
            ));
        }
        warnings.extend(crate::agent::unset_warnings(&survey.config.agent.pass_env));
        warnings.extend(sandbox::warnings(&survey.config, &self.project.repo)?);
        let metered = preset.is_some() && budget.cap() != Default::default();
        Ok((plan::forecast(&facts, &self.project.standings(&facts)?, &room, metered), warnings))
    }
}
