//! The report as one page, with no script and nothing to fetch.

use jiff::Timestamp;

use super::{Attempt, Report};
use crate::base::text::{count, one_line};
use crate::base::units::show_duration;
use crate::ui::console::markup::escape;
use crate::ui::console::page::{Page, Tone};
use crate::ui::console::words;

const MOST_BARS: usize = 2000;
const MOST_ROWS: usize = 300;
const TICKS: u32 = 6;

impl Report {
    pub fn html(&self) -> String {
        let (mut standing, mut sections) = (Page::default(), Page::default());
        self.standing(&mut standing);
        self.sections(&mut sections, MOST_ROWS);
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tenure report, {period}</title>
<style>{style}</style>
<main>
<header><h1>Tenure report</h1><p class="faint">{period}</p></header>
<div class="cards">{cards}</div>
{standing}{timeline}{sections}</main>
</html>
"#,
            period = self.period(),
            style = include_str!("page.css"),
            cards = self.cards(),
            standing = standing.html(),
            timeline = self.timeline(),
            sections = sections.html(),
        )
    }

    fn cards(&self) -> String {
        let toned = |tone| self.attempts.iter().filter(|at| at.status.tone() == tone).count();
        let needs: usize = self.backlogs.iter().map(|outlook| outlook.needs.len()).sum();
        let unread = self.backlogs.iter().any(|outlook| outlook.error.is_some());
        let waiting =
            if unread { "a backlog could not be read" } else { "results, parked items and packs" };
        let attempts =
            format!("of {}; {} failed", count(self.attempts.len(), "attempt"), toned(Tone::Bad));
        let cards = [
            ("Succeeded", toned(Tone::Good).to_string(), attempts),
            (
                "Waiting for you",
                format!("{needs}{}", if unread { "+" } else { "" }),
                waiting.into(),
            ),
            ("Cost", self.cost.figure(), self.cost.basis()),
            ("Denied", self.denials.len().to_string(), "tool calls that the guard refused".into()),
        ];
        let card = |(name, figure, note): (&str, String, String)| {
            format!("<div><span>{name}</span><b>{}</b><small>{note}</small></div>", escape(&figure))
        };
        cards.map(card).concat()
    }

    fn timeline(&self) -> String {
        let shown = &self.attempts[self.attempts.len().saturating_sub(MOST_BARS)..];
        let end_of = |attempt: &Attempt| attempt.ended_at.unwrap_or(self.until);
        let first = shown.iter().map(|attempt| attempt.started_at.max(self.since)).min();
        let (Some(start), Some(end)) = (first, shown.iter().map(end_of).max()) else {
            return String::new();
        };
        let length = end.duration_since(start).unsigned_abs();
        let percent = |at: Timestamp| {
            let part = at.duration_since(start).as_secs_f64() / length.as_secs_f64().max(0.001);
            100.0 * part.clamp(0.0, 1.0)
        };
        let mut slots = std::collections::BTreeMap::<usize, String>::new();
        for attempt in shown {
            let Attempt { worker, task, title, status, cost, .. } = attempt;
            let (left, took) =
                (percent(attempt.started_at), show_duration(attempt.took(self.until)));
            let width = percent(end_of(attempt)) - left;
            let (fate_text, cost) = (status.text(), cost.figure());
            let tip = format!("{task} {title} · {worker}: {fate_text} after {took}, cost {cost}");
            slots.entry(attempt.slot).or_default().push_str(&format!(
                r#"<i class="{}" style="left:{left:.3}%;width:{width:.3}%" title="{}">{}</i>"#,
                status.tone().class(),
                escape(&one_line(&tip, 400)),
                if width > 3.0 { escape(task) } else { String::new() },
            ));
        }
        let row = |(slot, bars)| format!("<span>{slot}</span><div class=\"slot\">{bars}</div>\n");
        let rows: String = slots.into_iter().map(row).collect();
        let format = match length.as_secs() {
            0..900 => "%T",
            900..86_400 => "%H:%M",
            _ => "%-d %b %H:%M",
        };
        let tick = |n: u32| {
            let at = start.checked_add(length / TICKS * n).unwrap_or(end);
            format!("<time>{}</time>", words::local(at, format))
        };
        let ticks: String = (0..=TICKS).map(tick).collect();
        let key = |(status, n): (&crate::ui::console::page::Span, usize)| {
            format!(
                r#"<li class="{}"><span>{n} {}</span></li>"#,
                status.tone().class(),
                status.text()
            )
        };
        let legend: String = self.review_statuses().into_iter().map(key).collect();
        let cut = (shown.len() < self.attempts.len()).then(|| format!(" (the last {MOST_BARS})"));
        format!(
            "<h2>Attempts by slot{}</h2>\n<figure><div class=\"timeline\">{rows}\
             <span></span><div class=\"ticks\">{ticks}</div></div><ul>{legend}</ul></figure>\n",
            cut.unwrap_or_default()
        )
    }
}
