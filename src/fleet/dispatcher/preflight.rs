//! The checks of a repository's configuration that come before its first cycle.

use std::time::Instant;

use super::Dispatcher;
use crate::admit::broker::Broker;
use crate::agent::Agent;
use crate::base::error::{Error, Result};
use crate::domain::config::Config;
use crate::domain::plan;
use crate::domain::target::Target;
use crate::fleet::project::Survey;

impl Dispatcher {
    /// Finds what would make every attempt fail, before anything is claimed.
    pub fn preflight(&mut self, config: &Config) -> Result<(Option<Agent>, Target)> {
        let target = self.project.target(config)?;
        target.check_usable(&self.project.repo.git(), config.work.land)?;
        let agent = self.project.resolve_agent(config)?;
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
        let (agent, _) = self.preflight(&survey.config)?;
        let (name, preset) = agent.map(|agent| (agent.name, agent.preset)).unwrap_or_default();
        let postponed = self.postponed.reasons(Instant::now());
        let facts = survey.facts(&postponed);
        // An agent's cooldown ends by itself, so the forecast does not count it as a cap.
        let room = broker.room(&self.project.repo, &survey.live, None)?;
        let budget = &broker.config.budget;
        let counted = [
            (
                "usd",
                budget.usd.is_some(),
                preset.is_some_and(|preset| preset.profile().reports_usd),
            ),
            ("tokens", budget.tokens.is_some(), preset.is_some()),
        ];
        let mut warnings = Vec::new();
        for (unit, ..) in counted.iter().filter(|(_, set, reported)| *set && !reported) {
            warnings.push(format!(
                "{} does not report {unit}, so `{unit}` under [budget] cannot stop it; `runs` does",
                name
            ));
        }
        warnings.extend(crate::agent::unset_warnings(&survey.config.agent.pass_env));
        let metered = counted.iter().any(|(_, set, reported)| *set && *reported);
        Ok((plan::forecast(&facts, &self.project.standings(&facts)?, &room, metered), warnings))
    }
}
