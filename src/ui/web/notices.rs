//! What became of the person's decisions, and how far those that take long have got.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use serde::Serialize;

const KEPT: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Busy,
    Good,
    Bad,
}

#[derive(Debug, Clone, Serialize)]
pub struct Notice {
    pub number: usize,
    pub progress: Progress,
    pub text: String,
    /// The drafts with this key were sent, so the browser can drop them.
    pub sent: Option<String>,
    /// It stays on every page until it is dismissed, because it ended after its page was left.
    pub stays: bool,
}

#[derive(Default)]
pub struct Notices {
    all: Mutex<Vec<Notice>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Notices {
    pub fn add(&self, progress: Progress, text: String, sent: Option<String>) -> usize {
        let mut all = locked(&self.all);
        let number = all.last().map_or(1, |last| last.number + 1);
        all.retain(|it| it.stays || it.number + KEPT > number);
        all.push(Notice { number, progress, text, sent, stays: progress == Progress::Busy });
        number
    }

    /// Runs `work` on a thread. It gets a way to say how far it is, and returns how it ended.
    pub fn follow(
        self: &Arc<Self>,
        text: String,
        work: impl FnOnce(&dyn Fn(String)) -> (Progress, String) + Send + 'static,
    ) {
        let (notices, number) = (self.clone(), self.add(Progress::Busy, text, None));
        let thread = std::thread::spawn(move || {
            let (progress, text) = work(&|text| notices.change(number, |it| it.text = text));
            // Only the latest success stays, so that twenty do not hide the page.
            locked(&notices.all)
                .iter_mut()
                .for_each(|it| it.stays &= it.progress != Progress::Good);
            notices.change(number, |it| (it.progress, it.text) = (progress, text));
        });
        let mut threads = locked(&self.threads);
        threads.retain(|it| !it.is_finished());
        threads.push(thread);
    }

    /// Leaves those that are still under way.
    pub fn dismiss(&self) {
        locked(&self.all).iter_mut().for_each(|it| it.stays &= it.progress == Progress::Busy);
    }

    /// Those that stay, and the one that answers the last request.
    pub fn shown(&self, reply: Option<usize>) -> Vec<Notice> {
        locked(&self.all)
            .iter()
            .filter(|it| it.stays || Some(it.number) == reply)
            .cloned()
            .collect()
    }

    pub fn await_work(&self, on_waiting: impl FnOnce()) {
        let threads = std::mem::take(&mut *locked(&self.threads));
        if threads.iter().any(|thread| !thread.is_finished()) {
            on_waiting();
        }
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn change(&self, number: usize, change: impl FnOnce(&mut Notice)) {
        locked(&self.all).iter_mut().find(|it| it.number == number).map(change);
    }
}
