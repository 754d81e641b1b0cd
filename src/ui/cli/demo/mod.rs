//! `tenure demo`, through the ordinary commands: two dispatchers and a killed agent, and then a
//! [`morning`] with something of each kind.
//!
//! The agents keep their own list of launches, so the report does not depend on the ledger.

mod morning;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenure_lock::Owner;

use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::family;
use crate::base::home::Home;
use crate::base::watch::{Signals, Watch};
use crate::domain::outcome::Ending;
use crate::git::{Author, Git};
use crate::ops::Person;
use crate::ui::cli::options::Format;
use crate::ui::output;

const ITEMS: usize = 8;
const VICTIM: &str = "DOC-3";
const TIMEOUT: Duration = Duration::from_secs(120);

const TOPICS: [&str; ITEMS] =
    ["installing", "backlogs", "leases", "locks", "roles", "checks", "reviews", "logs"];
const FILES: [(&str, &str); 7] = [
    ("tenure.toml", include_str!("project/settings.toml")),
    ("agent.sh", include_str!("project/agent.sh")),
    ("reviewer.sh", include_str!("project/reviewer.sh")),
    ("price.sh", include_str!("project/price.sh")),
    ("tests/price_test.sh", include_str!("project/price_test.sh")),
    ("docs/README.md", "The manual.\n"),
    ("VERSION", "1.0\n"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Keep the scratch repository, to look around in
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    format: Format,
}

struct Demo {
    home: Home,
    repo: PathBuf,
    git: Git,
    dispatchers: Vec<Child>,
    interrupts: Signals,
}

pub fn run(args: Args) -> Result<Exit> {
    Person::check()?;
    let scratch =
        tempfile::Builder::new().prefix("tenure-demo-").disable_cleanup(args.keep).tempdir();
    let scratch = scratch.cannot("make a scratch directory")?;
    let mut demo = Demo::set_up(scratch.path())?;
    output::note(format_args!(
        "A scratch repository has {ITEMS} items in todo.md and a shell script for an agent.\n\
         Two `tenure run` start at the same moment.\n"
    ));
    let observed = observe(&mut demo);
    let left = demo.shut_down()?;
    let (launches, mut findings) = observed?;
    findings.push((left == 0, format!("{left} processes are left running")));
    let observations: Vec<Value> =
        findings.iter().map(|(ok, text)| json!({"ok": ok, "text": text})).collect();
    args.format.print(&json!({"launches": launches, "observed": observations}), || {
        let lines = findings
            .iter()
            .map(|(ok, text)| format!("\n  {}  {text}", if *ok { "ok " } else { "BAD" }));
        format!("\nObserved:{}", lines.collect::<String>())
    })?;
    if args.keep {
        let (repo, home) = (demo.repo.display(), demo.home.state().display());
        output::note(format_args!(
            "\nLook around with: cd {repo} && export TENURE_HOME={home}\nThen try `tenure web` or `tenure review`."
        ));
    }
    Ok(if findings.iter().all(|(ok, _)| *ok) { Exit::Done } else { Exit::Failed })
}

/// Whether something went as it should, and what was seen.
type Finding = (bool, String);

fn observe(demo: &mut Demo) -> Result<(BTreeMap<String, usize>, Vec<Finding>)> {
    let (started, again) = demo.run_dispatchers()?;
    let launches = demo.launches();
    let branches =
        demo.git.run(&["for-each-ref", "--format=%(refname:short)", "refs/heads/tenure"])?;
    let saved = demo.git.run(&[
        "for-each-ref",
        "--format=%(refname)",
        &format!("refs/tenure/attempts/{VICTIM}"),
    ])?;
    let saved_work = saved.lines().find(|name| {
        demo.git
            .run(&["show", &format!("{name}:docs/{VICTIM}.md")])
            .is_ok_and(|text| text == "unfinished")
    });
    let untouched = demo.git.run(&["status", "--porcelain"])?.is_empty();
    let once = launches.iter().filter(|(item, n)| *item != VICTIM && **n == 1).count();
    let (victim, branches) = (launches.get(VICTIM).copied().unwrap_or(0), branches.lines().count());
    let mut findings = vec![
        (
            once == ITEMS - 1,
            format!(
                "{once} items were launched exactly once; the dispatchers started {} and {} agents",
                started[0], started[1]
            ),
        ),
        (victim == 2, format!("{VICTIM}, whose agent was killed, was launched {victim} times")),
        (
            saved_work.is_some(),
            format!("the killed agent's work is at {}", saved_work.unwrap_or("no ref")),
        ),
        (branches == ITEMS, format!("{branches} branches passed the check and await review")),
        (again == 0, format!("a third run started {again} agents")),
        (
            untouched,
            format!("the working tree is {}", if untouched { "untouched" } else { "changed" }),
        ),
    ];
    findings.extend(demo.morning()?);
    Ok((launches, findings))
}

impl Demo {
    fn set_up(scratch: &Path) -> Result<Demo> {
        let (home, repo) = (Home::at(scratch.join("home")), scratch.join("repo"));
        home.dir("run")?;
        let item = |(n, topic)| format!("- [ ] DOC-{n}: Write the page on {topic}\n");
        let backlog: String = (1..).zip(TOPICS).map(item).collect();
        let own = [
            (home.config_file(), "min_free_memory = \"0MB\"\nmin_free_disk = \"0MB\"\n"),
            (repo.join("todo.md"), &backlog),
        ];
        for (path, text) in own.into_iter().chain(FILES.map(|(name, text)| (repo.join(name), text)))
        {
            let dir = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            dir.and_then(|()| std::fs::write(path, text)).cannot("fill the scratch repository")?;
        }
        let git =
            Author::fallback().applied_to(Git::at(&repo)).with("GIT_CONFIG_GLOBAL", "/dev/null");
        git.run(&["init", "-q", "-b", "main"])?;
        git.run(&["add", "-A"])?;
        git.run(&["commit", "-q", "--no-gpg-sign", "-m", "Start"])?;
        let interrupts = Signals::catch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
        Ok(Demo { home, repo, git, dispatchers: Vec::new(), interrupts })
    }

    fn tenure(&self, subcommand: &str) -> Command {
        let mut command = family::tenure(subcommand);
        command.arg("--json").current_dir(&self.repo).env("TENURE_HOME", self.home.state());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").stdin(Stdio::null()).stdout(Stdio::piped());
        // Two progress displays on one terminal would overwrite each other.
        command.env("TERM", "dumb");
        command
    }

    /// Returns how many agents each of the two runs started, and how many a third one did.
    fn run_dispatchers(&mut self) -> Result<(Vec<u64>, u64)> {
        for _ in 0..2 {
            self.dispatchers.push(self.tenure("run").spawn().cannot("start `tenure run`")?);
        }
        let pid = self.await_victim()?;
        output::note(format_args!(
            "-------- killing the agent of {VICTIM} (pid {pid}) with SIGKILL"
        ));
        let kill = || {
            Owner::of(pid)?
                .map_or(Ok(None), |agent| agent.process())?
                .map_or(Ok(()), |p| p.signal(libc::SIGKILL))
        };
        kill().cannot("kill the agent")?;
        let mut started = Vec::new();
        while let Some(dispatcher) = self.dispatchers.pop() {
            started.push(launched_by(dispatcher)?);
        }
        Ok((started, launched_by(self.tenure("run").spawn().cannot("start `tenure run`")?)?))
    }

    fn await_victim(&mut self) -> Result<u32> {
        let (file, end, mut watch) =
            (self.home.state().join("victim"), Instant::now() + TIMEOUT, Watch::new());
        watch.add(&file);
        loop {
            let written = std::fs::read_to_string(&file).unwrap_or_default();
            if let Some(pid) = written.strip_suffix('\n').and_then(|pid| pid.parse().ok()) {
                return Ok(pid);
            }
            let over = self
                .dispatchers
                .iter_mut()
                .all(|child| child.try_wait().is_ok_and(|status| status.is_some()));
            if over || Instant::now() >= end || self.interrupts.take() > 0 {
                return Err(Error::failed(format!(
                    "the demo ended before the agent of {VICTIM} started"
                )));
            }
            watch.wait(&[std::os::fd::AsFd::as_fd(&self.interrupts)], Duration::from_secs(1))?;
        }
    }

    /// Ends whatever is left, also after a failure. Returns how many processes survived that.
    fn shut_down(&mut self) -> Result<usize> {
        for mut dispatcher in self.dispatchers.drain(..) {
            let _ = dispatcher.kill().and_then(|()| dispatcher.wait());
        }
        let broker = Broker::open(&self.home)?;
        let mut left = 0;
        for row in broker.ledger.newer_than(Default::default())? {
            broker.stop(row.id, &Ending::Interrupted.because("the demo is over"))?;
            // A worker exits a moment after it has ended its row.
            if let Some(Ok(Some(process))) =
                broker.wait_for(row.id)?.process.map(|owner| owner.process())
            {
                process.wait(Some(TIMEOUT)).cannot("wait for a worker")?;
            }
            left += row.mark.members()?.len();
        }
        daemon::end(&self.home, &Default::default())?;
        Ok(left + usize::from(crate::store::service::Service::Daemon.owner(&self.home)?.is_some()))
    }

    fn launches(&self) -> BTreeMap<String, usize> {
        let mut launches = BTreeMap::new();
        for item in
            std::fs::read_to_string(self.home.state().join("launches")).unwrap_or_default().lines()
        {
            *launches.entry(item.to_owned()).or_default() += 1;
        }
        launches
    }
}

fn launched_by(dispatcher: Child) -> Result<u64> {
    let output = dispatcher.wait_with_output().cannot("wait for `tenure run`")?;
    let summary =
        serde_json::from_slice::<Value>(&output.stdout).ok().filter(|_| output.status.success());
    let launched = summary.and_then(|summary| summary["launched"].as_u64());
    launched.ok_or_else(|| Error::failed(format!("`tenure run` ended with {}", output.status)))
}
