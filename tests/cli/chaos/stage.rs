//! The repositories, hosts and agents of one round.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use super::person;
use super::schedule::{Backlog, HOSTS, Item, LONGEST_TIMEOUT, Layout, Schedule};
use crate::harness::Scratch;
use crate::witness::Project;

/// Plays the next act of `$S/acts/ITEM`. Work that was interrupted is put back for the next agent,
/// so each edit looks whether it is there already.
const AGENT: &str = r#"read -r dependency edit acts < "$S/acts/$item"
set -- $acts
{ while read -r _; do [ $# = 1 ] || shift; done; } < "$S/locks/$item"
echo >> "$S/locks/$item"
exists() { [ -e "$1" ]; }
echo "$host $item agent" >> "$S/journal"
[ $dependency = - ] || exists $dependency.* || grep -qs "^$dependency\." "$S/dropped" ||
  [ ! -e "$PWD/tenure.toml" ] || violation "$item began before $dependency had landed"
[ $1 = Idle ] || work
sleep 0.$(($$ % 3))5
case $1 in
  Idle) ! exists $item.*; exit ;;
  Fail) exit 1 ;;
  Hang) exec sleep 1000 ;;
  Detach) trap '' TERM; env -i setsid sleep 1000 & exit 1 ;;
  Spoil) echo > spoiled ;;
esac
case $edit in
  Append) grep -qsx $item appended || echo $item >> appended ;;
  Number) n=1; while exists number-$n-*; do n=$((n + 1)); done
    exists number-*-$item || echo > number-$n-$item ;;
esac
[ $1 != Commit ] || { git add -A && git commit -qm "Do $item"; }"#;

const CHECK: &str = r#"[ ! -e spoiled ] || exit 1
for file in number-*; do set -- ${file%-*-*}-*; [ $# = 1 ] || exit 1; done"#;

/// Runs the check, fails while `$S/down` exists, and says in the journal what happened.
const RECORDED_CHECK: &str = r#"result=failed
(. "$S/check.sh") && { [ -e "$S/down" ] && result=down || result=passed; }
[ -n "$TENURE_ITEM" ] || TENURE_ITEM=$1
echo "${TENURE_HOME##*/} $TENURE_ITEM $result" >> "$S/journal"
[ $result = passed ]"#;

pub struct Stage {
    pub s: Scratch,
    /// In the order of the schedule's backlogs.
    pub projects: Vec<Project>,
    /// Held while the person commits. They do one such thing at a time.
    pub person: Mutex<()>,
}

impl Stage {
    pub fn set(schedule: &Schedule) -> Stage {
        let mut s = Scratch::new();
        person::make_git_wait_for_prunes(&mut s);
        s.witness(AGENT);
        s.write(s.root.join("check.sh"), CHECK);
        s.write(s.root.join("recorded-check.sh"), RECORDED_CHECK);
        s.host_config(&format!(
            "max_workers = 4\nboot_grace = '3s'\ndispatch_timeout = '2s'\nstop_grace = '500ms'\n\
             tick = '2s'\nstuck_after = '{LONGEST_TIMEOUT:?}'\nkeep_awake = false\nbudget.runs = 99999"
        ));
        s.sh(&format!("mkdir ../home/faults && cp -r ../home ../{}", HOSTS[1])).ok();
        let projects = schedule.backlogs.iter().map(|backlog| project(&s, backlog)).collect();
        Stage { s, projects, person: Mutex::new(()) }
    }

    pub fn project(&self, backlog: char) -> &Project {
        self.projects.iter().find(|it| it.items[0].starts_with(backlog)).unwrap()
    }

    /// The repositories that a host works in.
    pub fn clones(&self, host: &str) -> Vec<&str> {
        self.projects.iter().map(|project| self.clone_of(project, host)).collect()
    }

    pub fn clone_of<'a>(&self, project: &'a Project, host: &str) -> &'a str {
        let own = |clone: &&PathBuf| clone.extension().is_none_or(|owner| owner == host);
        project.clones.iter().find(own).unwrap().to_str().unwrap()
    }

    /// The link through which a backlog's remote is reached.
    pub fn link(&self, backlog: char) -> PathBuf {
        self.s.root.join(format!("{backlog}.link"))
    }
}

fn project(s: &Scratch, backlog: &Backlog) -> Project {
    let Backlog { name, layout, leases_expire, items, .. } = backlog;
    for Item { id, depends_on, edit, acts } in items {
        let acts: Vec<String> = acts.iter().map(|act| format!("{act:?}")).collect();
        let line =
            format!("{} {edit:?} {}\n", depends_on.as_deref().unwrap_or("-"), acts.join(" "));
        s.write(s.root.join("acts").join(id), line);
    }
    let entry = |Item { id, depends_on, .. }: &Item| {
        let dependency = depends_on.as_deref().unwrap_or_default();
        format!("- {{id: {id}, title: Write, depends_on: [{dependency}]}}\n")
    };
    s.write("backlog.yml", items.iter().map(entry).collect::<String>());
    s.write("tenure.toml", config(s, backlog));
    s.git(&["add", "-A"]);
    s.git(&["commit", "-q", "--amend", "-m", "Begin"]);

    let at = |name: String| s.root.join(name);
    let clones: BTreeSet<PathBuf> = match layout {
        Layout::Local | Layout::Split => [at(name.to_string())].into(),
        Layout::Remote => HOSTS.map(|host| at(format!("{name}.{host}"))).into(),
    };
    let (target, source) = match layout {
        Layout::Local => (at(name.to_string()), s.repo.clone()),
        Layout::Remote | Layout::Split => {
            s.sh(&format!(
                "git clone -q --bare . ../{name}.git && ln -s {name}.git ../{name}.link"
            ))
            .ok();
            (at(format!("{name}.git")), at(format!("{name}.link")))
        }
    };
    for clone in &clones {
        s.git(&["clone", "-q", source.to_str().unwrap(), clone.to_str().unwrap()]);
    }
    Project {
        items: items.iter().map(|item| item.id.clone()).collect(),
        target,
        clones,
        leases_expire: *leases_expire,
        check: Some(s.root.join("check.sh")),
    }
}

fn config(s: &Scratch, backlog: &Backlog) -> String {
    let (agent, name) = (s.root.join("agent.sh"), backlog.name);
    let land = if backlog.merges { "merge" } else { "branch" };
    let remote = if backlog.layout == Layout::Local { "" } else { "remote = 'origin'" };
    let store = if backlog.layout == Layout::Remote { "origin" } else { "local" };
    let ttl = if backlog.leases_expire { format!("{LONGEST_TIMEOUT:?}") } else { "1h".into() };
    let (parallel, batch) = backlog.queue;
    let confined = std::env::var_os("CHAOS_SANDBOX").is_some();
    format!(
        "sandbox = {{ enabled = {confined}, writable = ['~/'] }}\n\
         queue = {{ parallel = {parallel}, batch = {batch} }}\n\
         agent = {{ command = ['sh', {agent:?}], pass_env = 'S' }}\n\
         lease = {{ store = '{store}', ttl = '{ttl}' }}\n\
         [work]\nland = '{land}'\n{remote}\ncheck = 'sh $S/recorded-check.sh {name}'\njobs = 2\n\
         attempts = 999\nbackoff = '0s'\ntimeout = '2s'\n"
    )
}
