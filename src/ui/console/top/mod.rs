//! `tenure top`: what it knows, and what its keys do. A key that acts runs the command that a person
//! would type, so `top` itself only looks.

mod draw;

use std::io::{Read, Seek, SeekFrom};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;

use super::outlook::{self, Entry, Outlook};
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::watch::Signals;
use crate::domain::admission::Pause;
use crate::domain::plan::State;
use crate::domain::worker::Worker;
use crate::fleet::keeper::remembered;
use crate::git::repo::Repo;
use crate::presets::{Preset, Steps};
use crate::store::ledger::Ledger;

const FRAME: Duration = Duration::from_millis(250);
const LOG_TAIL: u64 = 64 * 1024;

enum News {
    Outlook(Outlook),
    Answer(String),
}

struct Top {
    home: Home,
    repo: Option<Repo>,
    pause: Option<Pause>,
    workers: Vec<Worker>,
    outlook: Option<Outlook>,
    /// The items that are neither running nor done.
    queue: Vec<Entry>,
    /// Of the workers and of the queue.
    cursors: [TableState; 2],
    in_queue: bool,
    /// The worker whose log is shown, and the end of that log.
    log: Option<(Worker, String)>,
    /// The worker that the next `y` stops.
    doomed: Option<Worker>,
    message: String,
    tell: Sender<News>,
    /// Asks for the queue ahead of time.
    hurry: Sender<()>,
}

pub fn run(home: Home, repo: Option<Repo>) -> Result<()> {
    let kept = remembered::read(&Ledger::look(&home)?)?.into_iter().next();
    let repo = repo.or(kept.map(|entry| entry.repo));
    let ((tell, news), (hurry, hurried)) = (mpsc::channel(), mpsc::channel());
    if let Some(repo) = repo.clone() {
        let (home, tell) = (home.clone(), tell.clone());
        std::thread::spawn(move || gather(&home, &repo, &tell, &hurried));
    }
    let (pause, workers, outlook, queue, cursors, in_queue, log, doomed, message) =
        Default::default();
    let mut top = Top {
        home,
        repo,
        pause,
        workers,
        outlook,
        queue,
        cursors,
        in_queue,
        log,
        doomed,
        message,
        tell,
        hurry,
    };
    let signals = Signals::catch(&[libc::SIGTERM, libc::SIGINT])?;
    let terminal = ratatui::try_init().cannot("take over the terminal");
    let shown = terminal.and_then(|mut terminal| top.show(&mut terminal, &news, &signals));
    let _ = ratatui::try_restore();
    outlook::abandon();
    shown
}

/// A backlog that is slow to read, as a tracker's is, is read that much less often.
fn gather(home: &Home, repo: &Repo, tell: &Sender<News>, hurried: &Receiver<()>) {
    loop {
        let begun = Instant::now();
        if tell.send(News::Outlook(Outlook::of(home, repo))).is_err() {
            return;
        }
        let rest = (begun.elapsed() * 30).clamp(Duration::from_secs(2), Duration::from_secs(60));
        let _ = hurried.recv_timeout(rest);
        hurried.try_iter().for_each(drop);
    }
}

/// Keeps a cursor on its row while rows come and go.
fn follow<T>(cursor: &mut TableState, old: &[T], new: &[T], same: impl Fn(&T, &T) -> bool) {
    let at = cursor.selected().unwrap_or(0);
    let moved = old.get(at).and_then(|row| new.iter().position(|other| same(row, other)));
    cursor.select(moved.or(new.len().checked_sub(1).map(|last| at.min(last))));
}

impl Top {
    fn show(
        &mut self,
        terminal: &mut DefaultTerminal,
        news: &Receiver<News>,
        signals: &Signals,
    ) -> Result<()> {
        while signals.take() == 0 {
            news.try_iter().for_each(|news| self.hear(news));
            if let Err(error) = self.look() {
                self.message = error.message;
            }
            terminal.draw(|frame| self.draw(frame)).cannot("draw")?;
            if event::poll(FRAME).cannot("read the terminal")?
                && let Event::Key(key) = event::read().cannot("read the terminal")?
                && !self.press(key)
            {
                break;
            }
        }
        Ok(())
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Outlook(outlook) => {
                let queued = |item: &&Entry| !matches!(item.state, State::Running | State::Done);
                let mut queue: Vec<Entry> = outlook.items.iter().filter(queued).cloned().collect();
                queue.sort_by_key(|item| (item.state != State::Parked, item.state));
                follow(&mut self.cursors[1], &self.queue, &queue, |a, b| a.id == b.id);
                (self.queue, self.outlook) = (queue, Some(outlook));
            }
            News::Answer(answer) => {
                self.message = answer;
                let _ = self.hurry.send(());
            }
        }
    }

    fn look(&mut self) -> Result<()> {
        let ledger = Ledger::look(&self.home)?;
        let workers = super::status::shown_workers(&ledger)?;
        if !workers.iter().map(|w| w.id).eq(self.workers.iter().map(|w| w.id)) {
            let _ = self.hurry.send(());
        }
        follow(&mut self.cursors[0], &self.workers, &workers, |a, b| a.id == b.id);
        // The first worker to appear is what a person is waiting to see.
        self.in_queue &= !self.workers.is_empty() || workers.is_empty();
        (self.workers, self.pause) = (workers, ledger.pause()?);
        self.in_queue = !self.queue.is_empty() && (self.in_queue || self.workers.is_empty());
        let worker = match self.item() {
            Some(item) => {
                let attempts = ledger.attempts(&item.id, self.repo.as_ref())?;
                attempts.into_iter().rfind(|worker| worker.process.is_some())
            }
            None => self.worker().cloned(),
        };
        self.log = worker.map(|worker| {
            let tail = tail(&self.home, &worker).unwrap_or_default();
            (worker, tail)
        });
        Ok(())
    }

    fn worker(&self) -> Option<&Worker> {
        self.workers.get(self.cursors[0].selected()?).filter(|_| !self.in_queue)
    }

    fn item(&self) -> Option<&Entry> {
        self.queue.get(self.cursors[1].selected()?).filter(|_| self.in_queue)
    }

    /// `false` to quit.
    fn press(&mut self, key: KeyEvent) -> bool {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return key.code != KeyCode::Char('c');
        }
        if let Some(worker) = self.doomed.take() {
            if key.code == KeyCode::Char('y') {
                self.act("stop", &[&worker.id.to_string()]);
            }
            return true;
        }
        let cursor = &mut self.cursors[usize::from(self.in_queue)];
        let last =
            if self.in_queue { self.queue.len() } else { self.workers.len() }.saturating_sub(1);
        let mut step = |by: isize| {
            cursor.select(cursor.selected().map(|at| at.saturating_add_signed(by).min(last)));
        };
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::Char('k') => step(-1),
            KeyCode::Down | KeyCode::Char('j') => step(1),
            KeyCode::PageUp => step(-10),
            KeyCode::PageDown => step(10),
            KeyCode::Tab | KeyCode::BackTab => self.in_queue = !self.in_queue,
            KeyCode::Char('p') if self.pause.is_some() => self.act("resume", &[]),
            KeyCode::Char('p') => self.act("pause", &["--why", "from `tenure top`"]),
            KeyCode::Char('s') if self.worker().is_some() => self.doomed = self.worker().cloned(),
            KeyCode::Char('s') => self.message = "Select a worker to stop.".into(),
            KeyCode::Char('r') => match self.item().map(|item| item.id.to_string()) {
                Some(id) => self.act("retry", &["--", &id]),
                None => self.message = "Select an item in the queue to retry.".into(),
            },
            _ => {}
        }
        true
    }

    fn act(&mut self, verb: &str, args: &[&str]) {
        let (mut command, tell) = (crate::base::family::tenure(verb), self.tell.clone());
        self.home.pass_on(command.args(args));
        if let Some(repo) = &self.repo {
            command.current_dir(&repo.root);
        }
        self.message = format!("tenure {verb} …");
        std::thread::spawn(move || {
            let answer = match command.output() {
                Ok(ran) => String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned(),
                Err(cause) => format!("cannot run tenure: {cause}"),
            };
            let _ = tell.send(News::Answer(answer));
        });
    }
}

fn tail(home: &Home, worker: &Worker) -> std::io::Result<String> {
    let mut file = std::fs::File::open(crate::store::log::path(home, worker.id))?;
    let (from, mut bytes) = (file.metadata()?.len().saturating_sub(LOG_TAIL), Vec::new());
    file.seek(SeekFrom::Start(from))?;
    file.take(LOG_TAIL).read_to_end(&mut bytes)?;
    if let Some(partial) = bytes.iter().position(|byte| *byte == b'\n').filter(|_| from > 0) {
        bytes.drain(..=partial);
    }
    if let Some(preset) = worker.agent.as_deref().and_then(Preset::named) {
        bytes = Steps::new(preset).render(&bytes, !worker.state.is_live());
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
