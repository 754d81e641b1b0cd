//! Reading a worker's log: in pieces, following it, whole, or only its end.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tenure_lease::ItemId;

use super::lookup;
use super::workers::WorkerSummary;
use crate::admit::broker::Broker;
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::secrets;
use crate::base::sys::Moment;
use crate::base::watch::Watch;
use crate::domain::agent_run::AgentRun;
use crate::domain::outcome::Outcome;
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::git::repo::Repo;
use crate::presets::{Preset, Steps};
use crate::store::ledger::Ledger;
use crate::store::log;

const TAIL_BYTES: u64 = 64 * 1024;

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Keep reading until the worker ends.
    pub follow: bool,
    /// Leave an agent's structured stream as it came, instead of turning it into readable steps.
    pub raw: bool,
}

/// A whole log, with the worker as it was when the log had been read.
#[derive(Debug, Serialize)]
pub struct WholeLog {
    pub worker: WorkerId,
    pub item: Option<ItemId>,
    pub state: WorkerState,
    pub exit_code: Option<u8>,
    pub outcome: Option<Outcome>,
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    pub runs: Vec<AgentRun>,
    /// What was not included in its result, and which hooks did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub path: PathBuf,
    pub log: String,
}

/// Yields a log in pieces of bounded size. When it follows a quiet worker, it yields an empty piece
/// after each wait, so that a caller can notice that its own reader has gone.
pub struct Reader {
    broker: Broker,
    /// As it was just before the last read.
    worker: Worker,
    path: PathBuf,
    file: log::Reader,
    steps: Option<Steps>,
    /// Set when following.
    watch: Option<Watch>,
    position: Position,
}

#[derive(Clone, Copy)]
enum Position {
    /// The worker's row has to be read before the log.
    Start,
    /// `follows`: the worker was running when its row was read, and the reader will wait for more.
    Reading {
        follows: bool,
    },
    CaughtUp,
    End,
}

/// `id` names a worker, or an item for its latest worker.
pub fn open(home: &Home, repo: Option<&Repo>, id: &str, options: Options) -> Result<Reader> {
    // The host's configuration is not read, so that a log can be read while it is broken.
    let broker = Broker { config: Default::default(), ledger: Ledger::open_read_only(home)? };
    let worker = lookup::worker(&broker.ledger, repo, id, "its log is there")?;
    let path = log::path(home, worker.id);
    let mut watch = options.follow.then(Watch::new);
    watch.iter_mut().for_each(|watch| watch.add_growing(&path));
    let (file, steps) = (log::Reader::new(path.clone()), steps(&worker).filter(|_| !options.raw));
    Ok(Reader { broker, worker, path, file, steps, watch, position: Position::Start })
}

fn steps(worker: &Worker) -> Option<Steps> {
    worker.preset.or(worker.agent.as_deref().and_then(Preset::named)).map(Steps::new)
}

impl Reader {
    pub fn read_whole(mut self) -> Result<WholeLog> {
        let mut bytes = Vec::new();
        for piece in &mut self {
            bytes.append(&mut piece?);
        }
        let Reader { broker, worker, path, .. } = self;
        Ok(WholeLog {
            runs: broker.ledger.runs_of(&worker)?,
            notes: worker.progress.notes(),
            worker: worker.id,
            item: worker.item().cloned(),
            state: worker.state,
            exit_code: worker.exit_code,
            usd: worker.usd(),
            tokens: worker.usage.map(|usage| usage.tokens),
            outcome: worker.outcome,
            path,
            log: String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        match (self.position, &mut self.watch) {
            (Position::Start, watch) => {
                // The row is read first, so that all that a worker wrote before it ended is returned.
                self.worker = self.broker.ledger.known(self.worker.id)?;
                let follows = watch.is_some() && self.worker.counts(&Moment::now());
                self.position = Position::Reading { follows };
                self.next_piece()
            }
            (Position::Reading { follows }, _) => {
                let piece =
                    self.file.next_piece().cannot(format_args!("read {}", self.path.display()))?;
                if piece.is_empty() {
                    self.position = if follows { Position::CaughtUp } else { Position::End };
                }
                let is_last = piece.is_empty() && !follows;
                let piece = match &mut self.steps {
                    Some(steps) => steps.render(&piece, is_last),
                    None => piece,
                };
                let text = String::from_utf8_lossy(&piece);
                Ok(Some(if secrets::find(&text).is_empty() {
                    piece
                } else {
                    secrets::hide(&text).as_bytes().into()
                }))
            }
            (Position::CaughtUp, Some(watch)) => {
                let worker = std::slice::from_ref(&self.worker);
                self.broker.sleep(watch, worker, &[], self.broker.config.tick)?;
                self.position = Position::Start;
                self.next_piece()
            }
            (Position::CaughtUp, None) | (Position::End, _) => Ok(None),
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().inspect_err(|_| self.position = Position::End).transpose()
    }
}

/// The end of a log, as readable steps. The text is empty if the log cannot be read.
#[derive(Debug)]
pub struct Tail {
    pub worker: WorkerSummary,
    pub text: String,
    /// Where the text begins in the file. Given as `before`, it yields the part in front.
    pub start: u64,
}

pub fn tail_of_worker(home: &Home, id: WorkerId, before: Option<u64>) -> Result<Option<Tail>> {
    Ok(Ledger::open_read_only(home)?.worker(id)?.map(|worker| tail(home, &worker, before)))
}

/// Of the item's latest worker that started.
pub fn tail_of_item(home: &Home, repo: Option<&Repo>, item: &ItemId) -> Result<Option<Tail>> {
    let workers = Ledger::open_read_only(home)?.attempts(item, repo)?;
    Ok(workers
        .iter()
        .rfind(|worker| worker.process.is_some())
        .map(|worker| tail(home, worker, None)))
}

fn tail(home: &Home, worker: &Worker, before: Option<u64>) -> Tail {
    let (start, mut bytes) = last_lines(&log::path(home, worker.id), before).unwrap_or_default();
    if let Some(mut steps) = steps(worker) {
        bytes = steps.render(&bytes, !worker.state.is_live());
    }
    Tail {
        worker: WorkerSummary::of(worker),
        text: secrets::hide(&String::from_utf8_lossy(&bytes)).into_owned(),
        start,
    }
}

fn last_lines(path: &Path, before: Option<u64>) -> io::Result<(u64, Vec<u8>)> {
    let mut file = std::fs::File::open(path)?;
    let end = before.unwrap_or(u64::MAX).min(file.metadata()?.len());
    let (from, mut bytes) = (end.saturating_sub(TAIL_BYTES), Vec::new());
    file.seek(SeekFrom::Start(from))?;
    file.take(end - from).read_to_end(&mut bytes)?;
    let partial = bytes.iter().position(|byte| *byte == b'\n');
    if let Some(partial) = partial.filter(|at| from > 0 && at + 1 < bytes.len()) {
        bytes.drain(..=partial);
    }
    Ok((end - bytes.len() as u64, bytes))
}
