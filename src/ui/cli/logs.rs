//! `tenure logs`.

use std::io::{IsTerminal, Write};

use super::lookup;
use super::options::{Format, RepoArg};
use crate::admit::broker::Broker;
use crate::base::error::{Context, Exit, Result};
use crate::base::home::Home;
use crate::base::watch::Watch;
use crate::base::{output, text};
use crate::presets::{Preset, Steps};
use crate::store::ledger::Ledger;
use crate::store::log;

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing until the worker ends
    #[arg(short, long)]
    follow: bool,
    /// Print an agent's structured stream as it came, and not as steps
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
    /// A worker, or an item for its latest worker
    id: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::find()?;
    // A broken configuration is no reason to withhold a log.
    let broker = Broker { config: Default::default(), ledger: Ledger::look(&home)? };
    let repo = args.repo.find_if_any()?;
    let worker = lookup::worker(&broker.ledger, repo.as_ref(), &args.id)?.ok_or_else(|| {
        lookup::missing(&broker.ledger, repo.as_ref(), &args.id, "its log is there")
    })?;
    let (id, preset) = (worker.id, worker.agent.as_deref().and_then(Preset::named));
    let mut steps = preset.filter(|_| !args.raw).map(Steps::new);
    let path = log::path(&home, id);
    let mut reader = log::Reader::new(path.clone());
    let mut watch = args.follow.then(Watch::new);
    watch.iter_mut().for_each(|watch| watch.add_growing(&path));
    let (terminal, mut whole) = (std::io::stdout().is_terminal(), Vec::new());
    loop {
        // Asked first, so that all that a worker wrote before it ended is still printed.
        let row = broker.ledger.known(id)?;
        let goes_on = row.counts(&crate::base::sys::Moment::now());
        let mut caught_up = false;
        while !caught_up {
            let mut piece = reader.next_piece().cannot(format_args!("read {}", path.display()))?;
            caught_up = piece.is_empty();
            if let Some(steps) = &mut steps {
                piece = steps.render(&piece, caught_up && !(args.follow && goes_on));
            }
            if args.format.json {
                whole.append(&mut piece);
                continue;
            } else if terminal {
                piece = text::harmless(&String::from_utf8_lossy(&piece)).as_bytes().to_vec();
            }
            let mut out = std::io::stdout().lock();
            match out.write_all(&piece).and_then(|()| out.flush()) {
                Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                    return Ok(Exit::Done);
                }
                written => written.cannot("write to standard output")?,
            }
        }
        match &mut watch {
            Some(watch) if goes_on => broker.sleep(watch, &[row], &[], broker.config.tick)?,
            _ if args.format.json => {
                let log = String::from_utf8_lossy(&whole);
                output::json(&serde_json::json!({
                    "worker": id, "item": row.item(), "state": row.state, "exit_code": row.exit_code,
                    "outcome": row.outcome, "usd": row.usd(),
                    "tokens": row.usage.map(|usage| usage.tokens), "path": path, "log": log,
                }))?;
                return Ok(Exit::Done);
            }
            _ => return Ok(Exit::Done),
        }
    }
}
