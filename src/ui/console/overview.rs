//! A repository's overview as lines, for `status`, `report` and `top`.

use super::page::{Span, Tone, cut, faint, plain};
use super::words;
use crate::base::quote::typed;
use crate::domain::outcome::Ending;
use crate::domain::plan::show_tally;
use crate::git::repo::Repo;
use crate::ops::overview::{Need, NeedKind, Overview};

/// "~/src/site: 2 running, 5 in review".
pub fn summary(overview: &Overview) -> Span {
    let (place, counts) = (words::place(&overview.repo), show_tally(&overview.counts));
    match (&overview.error, &overview.obstacle) {
        (Some(error), _) => Tone::Warn.on(format_args!("{place}: {}", error.message)),
        (None, Some(why)) => {
            Tone::Warn.on(format_args!("{place}: {counts}; nothing starts: {why}"))
        }
        (None, None) => plain(format_args!("{place}: {counts}")),
    }
}

pub fn label(kind: NeedKind) -> Span {
    match kind {
        NeedKind::Pack => Tone::Warn.on("pack"),
        NeedKind::Blocked => Tone::Warn.on("blocked"),
        NeedKind::Parked => Tone::Bad.on("parked"),
        NeedKind::Review => Tone::Good.on("review"),
        NeedKind::Suggestion => plain("suggestion"),
    }
}

/// One row for each thing that waits, the most urgent first.
pub fn need_rows(overviews: &[Overview]) -> Vec<Vec<Span>> {
    let mut needs: Vec<(&Overview, &Need)> =
        overviews.iter().flat_map(|of| of.needs.iter().map(move |need| (of, need))).collect();
    needs.sort_by_key(|(_, need)| need.kind);
    let row = |(overview, need): (&Overview, &Need)| {
        let mut row = vec![label(need.kind), Tone::Strong.on(&need.id)];
        row.extend((overviews.len() > 1).then(|| faint(words::name(&overview.repo))));
        row.extend([plain(cut(&need.title, 40)), faint(&need.detail)]);
        row
    };
    needs.into_iter().map(row).collect()
}

/// The commands to type about the first parked item.
pub fn next_step(overviews: &[Overview]) -> Option<String> {
    let (repo, need) = overviews.iter().find_map(|Overview { repo, needs, .. }| {
        Some((repo, needs.iter().find(|need| need.kind == NeedKind::Parked)?))
    })?;
    let mut id = typed(&need.id);
    if !Repo::find(None).is_ok_and(|here| here.project_dir() == *repo) {
        id = format!("--repo {} {id}", typed(repo.to_string_lossy()));
    }
    Some(match need.ending {
        Some(Ending::Asked) => format!("`tenure answer {id} TEXT` answers the question"),
        Some(Ending::Declined) => {
            format!("`tenure reject {id}` agrees, and `tenure revise {id} -m TEXT` sends it back")
        }
        _ => format!("`tenure why {id}` explains, and `tenure retry {id}` gives new attempts"),
    })
}
