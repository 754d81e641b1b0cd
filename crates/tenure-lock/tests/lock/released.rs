//! A program that was written against the first release. It has only to compile, so it may grow
//! and is never changed.

#![allow(clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_lock::{Error, Guard, Holder, Lock, Owner, Process, Verdict};

const _: fn(PathBuf) -> Lock = Lock::new;
const _: fn(Lock, Duration) -> Lock = Lock::debris_after;
const _: fn(Lock) -> Lock = Lock::unrecorded;
const _: fn(&Lock) -> &Path = Lock::path;
const _: fn(&Lock) -> Result<Guard, Error> = Lock::acquire;
const _: fn(&Lock) -> Result<Result<Guard, Holder>, Error> = Lock::try_acquire;
const _: fn(&Lock, Duration) -> Result<Result<Guard, Holder>, Error> = Lock::acquire_within;
const _: fn(&Lock) -> Result<Option<Holder>, Error> = Lock::holder;
const _: fn(&Lock) -> Option<&'static str> = Lock::network_filesystem;
const _: fn(&Guard, &Owner, &str) -> Result<(), Error> = Guard::bind;

const _: fn(&Holder) -> Option<&Owner> = Holder::owner;
const _: fn(&Holder) -> Option<&str> = Holder::command;
const _: fn(&Holder) -> Option<SystemTime> = Holder::since;
const _: fn(&Holder) -> Option<Duration> = Holder::debris_in;

const _: fn() -> io::Result<Owner> = Owner::current;
const _: fn(u32) -> io::Result<Option<Owner>> = Owner::of;
const _: fn(&Owner) -> u32 = Owner::pid;
const _: fn(&Owner) -> &str = Owner::host;
const _: fn(&Owner) -> Verdict = Owner::verdict;
const _: fn(&Owner) -> Verdict = Owner::local_verdict;
const _: fn(&Owner) -> io::Result<Option<Process>> = Owner::process;
const _: fn(&Process, i32) -> io::Result<()> = Process::signal;
const _: fn(&Process, Option<Duration>) -> io::Result<bool> = Process::wait;

const _: fn(Verdict) = |(Verdict::Alive | Verdict::Dead | Verdict::Unknown)| ();
const _: fn(Error) -> Option<PathBuf> = |error| match error {
    Error::Io { path, .. } | Error::Unsupported { path, .. } | Error::NewerFormat { path, .. } => {
        Some(path)
    }
    _ => None,
};

const _: () = {
    const fn value<T: Clone + Debug + Send + Sync>() {}
    const fn shown<T: Display + Eq>() {}
    const fn stored<T: Hash + Serialize + DeserializeOwned>() {}
    const fn handle<T: AsFd + Debug + Send + Sync>() {}
    const fn error<T: std::error::Error + Send + Sync + 'static>() {}
    let _ = (value::<Lock>, value::<Holder>, value::<Owner>, value::<Verdict>);
    let _ = (shown::<Holder>, shown::<Owner>, shown::<Verdict>, stored::<Owner>, stored::<Verdict>);
    let _ = (handle::<Guard>, handle::<Process>, error::<Error>);
};
