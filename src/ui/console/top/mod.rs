//! `tenure top`: its state, and what its keys do.

mod draw;

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use tenure_lease::ItemId;

use super::replies;
use super::review::keys::{Decision, Typed};
use super::terminal::full_screen;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::watch::Signals;
use crate::domain::admission::Pause;
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::ops::items::ItemSummary;
use crate::ops::logs::{self, Tail};
use crate::ops::overview::{Monitor, Overview};
use crate::ops::retry::{Selection, retry};
use crate::ops::review::Subject;
use crate::ops::workers::{self, Activity, WorkerSummary};
use crate::ops::{BacklogRef, Person, control};
use crate::ui::output;

const FRAME: Duration = Duration::from_millis(250);

struct Top {
    home: Home,
    /// Reads the queue in the background. `None` if there is no repository to show.
    monitor: Option<Monitor>,
    pause: Option<Pause>,
    workers: Vec<WorkerSummary>,
    overview: Option<Overview>,
    queue: Vec<ItemSummary>,
    /// The cursor in the workers, and the one in the queue.
    cursors: [TableState; 2],
    in_queue: bool,
    /// The log of the selected row.
    log: Option<Tail>,
    /// The worker that is stopped if the next key is `y`.
    to_stop: Option<WorkerSummary>,
    /// The decision about the selected item that is being typed.
    typing: Option<Decision>,
    message: String,
    /// Actions run on other threads, and send their replies here.
    replies: Sender<String>,
}

#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Action {
    Pause,
    Resume,
    Stop(WorkerId),
    Retry(Repo, ItemId),
    #[strum(to_string = "deciding")]
    Decide(Repo, Decision),
}

impl Action {
    /// Returns the reply to show, followed by any warnings.
    fn perform(self, home: &Home) -> Result<String> {
        let (reply, warnings) = match self {
            Action::Pause => {
                let paused = control::pause(home, Some("from `tenure top`".into()))?;
                (replies::paused(&paused), paused.warnings)
            }
            Action::Resume => {
                let resumed = control::resume(Person::check()?, home)?;
                (replies::resumed(&resumed), resumed.warnings)
            }
            Action::Stop(worker) => {
                let stopped = control::stop(Person::check()?, home, None, &worker.to_string())?;
                (replies::stopped(&stopped), stopped.warnings)
            }
            Action::Decide(repo, decision) => (
                super::review::replies(&decision.perform(home, &BacklogRef::of(repo))?),
                Vec::new(),
            ),
            Action::Retry(repo, item) => {
                let selection = Selection::Items { ids: vec![item], again: false };
                let retried = retry(Person::check()?, home, &BacklogRef::of(repo), &selection)?;
                (replies::retried(&retried), Vec::new())
            }
        };
        let warning = |warning: &Error| format!("\nwarning: {warning}");
        Ok(reply + &warnings.iter().map(warning).collect::<String>())
    }
}

pub fn run(home: Home, repo: Option<Repo>) -> Result<()> {
    let (sender, replies) = mpsc::channel();
    let mut top = Top {
        monitor: Monitor::start(&home, repo)?,
        home,
        pause: None,
        workers: Vec::new(),
        overview: None,
        queue: Vec::new(),
        cursors: Default::default(),
        in_queue: false,
        log: None,
        to_stop: None,
        typing: None,
        message: String::new(),
        replies: sender,
    };
    let signals = Signals::catch(&[libc::SIGTERM, libc::SIGINT])?;
    full_screen(|terminal| top.show(terminal, &replies, &signals))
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
        replies: &Receiver<String>,
        signals: &Signals,
    ) -> Result<()> {
        while signals.take() == 0 {
            if let Some(reply) = replies.try_iter().last() {
                self.message = reply;
                self.monitor.iter().for_each(Monitor::refresh);
            }
            if let Err(error) = self.update() {
                self.message = error.message;
            }
            terminal.draw(|frame| self.draw(frame)).cannot("draw")?;
            if event::poll(FRAME).cannot("read the terminal")? {
                match event::read().cannot("read the terminal")? {
                    Event::Key(key) if !self.press(key) => break,
                    Event::Paste(text) => self.typing.iter_mut().for_each(|it| it.paste(&text)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        if let Some(overview) = self.monitor.as_ref().and_then(Monitor::take) {
            let queue = overview.queue();
            follow(&mut self.cursors[1], &self.queue, &queue, |a, b| a.id == b.id);
            (self.queue, self.overview) = (queue, Some(overview));
        }
        let Activity { pause, workers } = workers::activity(&self.home)?;
        if !workers.iter().map(|w| w.id).eq(self.workers.iter().map(|w| w.id)) {
            self.monitor.iter().for_each(Monitor::refresh);
        }
        follow(&mut self.cursors[0], &self.workers, &workers, |a, b| a.id == b.id);
        // When the first worker appears, the cursor moves to it.
        self.in_queue &= !self.workers.is_empty() || workers.is_empty();
        (self.workers, self.pause) = (workers, pause);
        self.in_queue = !self.queue.is_empty() && (self.in_queue || self.workers.is_empty());
        self.log = match (self.item(), self.worker()) {
            (Some(item), _) => logs::tail_of_item(&self.home, self.repo(), &item.id)?,
            (None, Some(worker)) => logs::tail_of_worker(&self.home, worker.id, None)?,
            (None, None) => None,
        };
        Ok(())
    }

    fn repo(&self) -> Option<&Repo> {
        self.monitor.as_ref().map(Monitor::repo)
    }

    fn worker(&self) -> Option<&WorkerSummary> {
        self.workers.get(self.cursors[0].selected()?).filter(|_| !self.in_queue)
    }

    fn item(&self) -> Option<&ItemSummary> {
        self.queue.get(self.cursors[1].selected()?).filter(|_| self.in_queue)
    }

    /// Returns `false` to quit.
    fn press(&mut self, key: KeyEvent) -> bool {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return key.code != KeyCode::Char('c');
        }
        if let Some((decision, repo)) = self.typing.take().zip(self.repo().cloned()) {
            match decision.press(key.code) {
                Typed::More(decision) => self.typing = Some(decision),
                Typed::Done(decision) => self.start(Action::Decide(repo, decision)),
                Typed::Cancelled => {}
            }
            return true;
        }
        if let Some(worker) = self.to_stop.take() {
            if key.code == KeyCode::Char('y') {
                self.start(Action::Stop(worker.id));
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
            KeyCode::Char('p') if self.pause.is_some() => self.start(Action::Resume),
            KeyCode::Char('p') => self.start(Action::Pause),
            KeyCode::Char('s') if self.worker().is_some() => self.to_stop = self.worker().cloned(),
            KeyCode::Char('s') => self.message = "Select a worker to stop.".into(),
            KeyCode::Char('r') => match self.repo().zip(self.item()) {
                Some((repo, item)) => self.start(Action::Retry(repo.clone(), item.id.clone())),
                None => self.message = "Select an item in the queue to retry.".into(),
            },
            code => {
                let subject = self.item().map(|item| Subject::named(&item.id));
                self.typing = subject.and_then(|subject| Decision::begin(code, subject));
            }
        }
        true
    }

    /// Runs the action on another thread, because stopping a worker waits until it has ended.
    fn start(&mut self, action: Action) {
        self.message = format!("{action} …");
        let (home, replies) = (self.home.clone(), self.replies.clone());
        std::thread::spawn(move || {
            replies.send(action.perform(&home).unwrap_or_else(|error| output::labelled(&error)))
        });
    }
}
