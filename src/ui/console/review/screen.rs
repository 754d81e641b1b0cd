//! `tenure review` on a terminal: one entry at a time, with its diff.
//!
//! Results land in the background, so the person goes on to the next entry at once.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use ratatui::{DefaultTerminal, Frame};

use super::keys::{Choice, Decision, HELP, Typed};
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::text::one_line;
use crate::base::watch::Signals;
use crate::ops::BacklogRef;
use crate::ops::review::{self, Decided, Entry, EntryKind, Subject};
use crate::ui::console::page::{Screen, Span, Tone, faint, plain};
use crate::ui::console::terminal::{full_screen, styled};
use crate::ui::output;

const FRAME: Duration = Duration::from_millis(200);

struct Walk<'a> {
    home: &'a Home,
    backlog: &'a BacklogRef,
    /// Those that have yet to be decided on.
    entries: Vec<Entry>,
    at: usize,
    lines: Vec<Vec<Span>>,
    scroll: usize,
    height: usize,
    typing: Option<Decision>,
    message: String,
    decided: Vec<Decided>,
    landings: Vec<JoinHandle<()>>,
    landed: (Sender<Vec<Decided>>, Receiver<Vec<Decided>>),
}

/// Returns what was decided, once all that was accepted has landed or failed.
pub fn run(home: &Home, backlog: &BacklogRef, entries: Vec<Entry>) -> Result<Vec<Decided>> {
    let (at, lines, scroll, height, typing, message, decided, landings) = Default::default();
    let landed = mpsc::channel();
    let mut walk = Walk {
        home,
        backlog,
        entries,
        at,
        lines,
        scroll,
        height,
        typing,
        message,
        decided,
        landings,
        landed,
    };
    walk.open(0);
    let signals = Signals::catch(&[libc::SIGTERM, libc::SIGINT])?;
    let shown = full_screen(|terminal| walk.show(terminal, &signals));
    if walk.landings.iter().any(|landing| !landing.is_finished()) {
        output::note("Waiting for the accepted results to land …");
    }
    walk.landings.drain(..).for_each(|landing| drop(landing.join()));
    walk.decided.extend(walk.landed.1.try_iter().flatten());
    shown.map(|()| walk.decided)
}

impl Walk<'_> {
    fn show(&mut self, terminal: &mut DefaultTerminal, signals: &Signals) -> Result<()> {
        while signals.take() == 0 && !self.entries.is_empty() {
            if let Ok(decided) = self.landed.1.try_recv() {
                self.note(decided);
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

    /// It is read afresh, and a decision is then about exactly what this shows.
    fn open(&mut self, at: usize) {
        (self.at, self.scroll) = (at.checked_rem(self.entries.len()).unwrap_or(0), 0);
        let Some(entry) = self.entries.get_mut(self.at) else { return };
        self.lines = match review::show(self.home, self.backlog, &entry.id) {
            Ok(detail) => {
                *entry = detail.entry.clone();
                super::detail(&detail, false).into_lines()
            }
            Err(error) => vec![vec![Tone::Bad.on(output::labelled(&error))]],
        };
    }

    /// Returns `false` to quit.
    fn press(&mut self, key: KeyEvent) -> bool {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return key.code != KeyCode::Char('c');
        }
        if let Some(decision) = self.typing.take() {
            match decision.press(key.code) {
                Typed::More(decision) => self.typing = Some(decision),
                Typed::Done(decision) => self.decide(decision),
                Typed::Cancelled => {}
            }
            return true;
        }
        let (entry, page) = (&self.entries[self.at], self.height.max(2) as isize - 1);
        let subject = Subject::as_shown(entry, &[]);
        let last = self.lines.len().saturating_sub(1);
        let scrolled = |by: isize| self.scroll.saturating_add_signed(by).min(last);
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::Char('k') => self.scroll = scrolled(-1),
            KeyCode::Down | KeyCode::Char('j') => self.scroll = scrolled(1),
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll = scrolled(-page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll = scrolled(page),
            KeyCode::Right | KeyCode::Char('s' | 'n') => self.open(self.at + 1),
            KeyCode::Left | KeyCode::Char('p') => self.open(self.at + self.entries.len() - 1),
            code => match Decision::begin(code, subject) {
                Some(decision) if decision.choice == Choice::Accept => self.decide(decision),
                typing => self.typing = typing,
            },
        }
        true
    }

    fn decide(&mut self, decision: Decision) {
        if (decision.choice, self.entries[self.at].kind) == (Choice::Accept, EntryKind::Result) {
            let (home, backlog, landed) =
                (self.home.clone(), self.backlog.clone(), self.landed.0.clone());
            self.message = format!("{} is landing …", decision.subject.id);
            self.landings.push(std::thread::spawn(move || {
                let failed = |error| vec![Decided::failed(&decision.subject.id, error)];
                let _ = landed.send(decision.perform(&home, &backlog).unwrap_or_else(failed));
            }));
        } else {
            match decision.perform(self.home, self.backlog) {
                Ok(decided) => self.note(decided),
                Err(error) => {
                    self.message = output::labelled(&error);
                    return self.open(self.at);
                }
            }
        }
        self.entries.remove(self.at);
        self.open(self.at);
        // Keys that were typed before the next entry is on the screen are not meant for it.
        while event::poll(Duration::ZERO).unwrap_or(false) && event::read().is_ok() {}
    }

    /// A landing may end at any moment, and must not hide the answer to the last key.
    fn note(&mut self, decided: Vec<Decided>) {
        self.message = format!("{} {}", self.message, super::replies(&decided));
        self.decided.extend(decided);
    }

    fn draw(&mut self, frame: &mut Frame<'_>) {
        let colour = Screen::of_stdout().colour;
        let line = |spans: &[Span]| Line::from_iter(spans.iter().map(|span| styled(span, colour)));
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [head, body, foot] = Layout::vertical(rows).areas(frame.area());
        self.height = body.height.into();
        let place =
            format!("{} of {}  {}", self.at + 1, self.entries.len(), one_line(&self.message, 400));
        frame.render_widget(line(&[Tone::Strong.on("tenure review  "), plain(place)]), head);
        let shown = Vec::from_iter(
            self.lines.iter().skip(self.scroll).take(self.height).map(|it| line(it)),
        );
        frame.render_widget(Paragraph::new(shown).wrap(Wrap { trim: false }), body);
        let footing = match &self.typing {
            Some(decision) => Tone::Warn.on(decision.prompt(foot.width.into())),
            None => faint(format_args!("{HELP}  s skip  ↑↓ space scroll  q quit")),
        };
        frame.render_widget(line(&[footing]), foot);
    }
}
