//! The report's sections, for every form of it.

use indexmap::IndexMap;

use super::{Attempt, Cost, Report};
use crate::base::text::count;
use crate::base::units::show_duration;
use crate::store::ledger::Recorded;
use crate::ui::console::outlook::{need_rows, next_step};
use crate::ui::console::page::{Page, Span, Tone, cut, faint, plain};
use crate::ui::console::{events, words};

const LONGEST_GIST: usize = 120;

impl Report {
    /// No list is longer than `most` rows.
    pub fn page(&self, most: usize) -> Page {
        let mut page = Page::default();
        page.heading(format_args!("Tenure report, {}", self.period()));
        let review_statuses =
            self.review_statuses().into_iter().map(|(status, n)| format!("{n} {}", status.text()));
        let attempts = match self.attempts.len() {
            0 => "none".into(),
            n => format!("{n} ({})", review_statuses.collect::<Vec<_>>().join(", ")),
        };
        page.line([faint("Attempts: "), plain(attempts)]);
        page.line([
            faint("Cost: "),
            plain(format_args!("{} ({})", self.cost.figure(), self.cost.basis())),
        ]);
        self.standing(&mut page);
        self.sections(&mut page, most);
        page
    }

    pub(super) fn standing(&self, page: &mut Page) {
        for outlook in &self.backlogs {
            page.line([faint("Backlog: "), outlook.summary()]);
        }
        if let Some(pause) = &self.pause {
            page.line([words::paused(pause)]);
        }
        if let Some(start) = self.complete_since.map(words::clock) {
            page.line([
                Tone::Warn.on(format_args!("The ledger has dropped history from before {start}."))
            ]);
        }
    }

    pub(super) fn sections(&self, page: &mut Page, most: usize) {
        let rest = "`tenure report --json` has them all";
        page.list("Waiting for you", &[], need_rows(&self.backlogs), most, rest);
        next_step(&self.backlogs).into_iter().for_each(|hint| page.hint(hint));
        let columns = &["item", "last outcome", "runs", "time", "cost", "what"];
        page.list("Work", columns, self.work(), most, rest);
        let mut list = |heading, events: &[Recorded], told: fn(&str) -> String| {
            let rows = events.iter().rev().map(|event| event_row(event, told(&event.message)));
            page.list(heading, &[], rows, most, rest);
        };
        list("Denied by the guard", &self.denials, str::to_owned);
        list("Incidents", &self.incidents, gist);
        list("Decisions", &self.decisions, str::to_owned);
        if self.attempts.is_empty() {
            page.gap();
            page.hint(format_args!(
                "{} in this period; `--since 7d` looks further back",
                count(0, "attempt")
            ));
        }
    }

    /// A row for each item and for each other worker, the latest first.
    fn work(&self) -> impl ExactSizeIterator<Item = Vec<Span>> {
        let mut groups: IndexMap<_, Vec<&Attempt>> = IndexMap::new();
        for attempt in self.attempts.iter().rev() {
            let key = (&attempt.repo, attempt.item.as_ref().ok_or(attempt.worker));
            groups.entry(key).or_default().push(attempt);
        }
        let row = |group: Vec<&Attempt>| {
            let last = group[0];
            let cost = group.iter().map(|attempt| attempt.cost).fold(Cost::default(), Cost::plus);
            let id = last.item.clone().unwrap_or_else(|| last.worker.to_string());
            let prefix = (self.backlogs.len() > 1).then(|| words::name(&last.repo) + ":");
            let what = if last.item.is_some() { &last.title } else { &last.task };
            let cause = last.outcome.as_ref().map_or("", |outcome| &outcome.cause);
            let cause = (last.status.tone() != Tone::Good && !cause.is_empty())
                .then(|| format!(" ({})", cut(cause, 200)));
            vec![
                Tone::Strong.on(prefix.unwrap_or_default() + &id),
                last.status.clone(),
                plain(cost.runs),
                plain(show_duration(group.iter().map(|attempt| attempt.took(self.until)).sum())),
                plain(cost.figure()),
                plain(cut(what, 80) + &cause.unwrap_or_default()),
            ]
        };
        groups.into_values().map(row)
    }
}

fn event_row(event: &Recorded, text: String) -> Vec<Span> {
    let about = event.item.clone().or(event.worker.map(String::from)).unwrap_or_default();
    let kind = events::tone(&event.kind).on(event.kind.replace('_', " "));
    vec![kind, faint(words::clock(event.at)), Tone::Strong.on(about), plain(text)]
}

/// Without its hint, which `status` gives while it applies, and with `~` for the user's home.
fn gist(message: &str) -> String {
    let message = message.split(" hint: ").next().unwrap_or(message);
    let shortened = |word: &str| match word.starts_with('/') {
        true => words::place(word.as_ref()),
        false => word.to_owned(),
    };
    cut(&message.split(' ').map(shortened).collect::<Vec<_>>().join(" "), LONGEST_GIST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incident_is_told_in_one_short_line() {
        assert_eq!(gist("timer a: no such agent hint: install it"), "timer a: no such agent");
        assert_eq!(gist(&"word ".repeat(200)).chars().count(), LONGEST_GIST);
    }
}
