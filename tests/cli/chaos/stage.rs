//! The repositories, hosts and agents of one round.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use super::person;
use super::schedule::{Backlog, HOSTS, Item, LONGEST_TIMEOUT, Layout, Schedule};
use crate::harness::Scratch;
use crate::servers::Etcd;
use crate::witness::Project;

/// Of an agent or a check.
pub const TIMEOUT: &str = "2s";

/// Plays the next act of `$S/acts/ITEM`. Work that was interrupted is put back for the next agent,
/// so each edit looks whether it is there already.
const AGENT: &str = r#"read -r dependency edit hurdle acts < "$S/acts/$item"
set -- $acts
if [ $hurdle = Question ] && ! grep -q 'Use port 80'; then
  tenure ask 'Which port?'
  exit 1
fi
case $hurdle in Finding | Revise | Reject) ! grep -q 'Needs a fix' || is_told=1 ;; esac
{ while read -r _; do [ $# = 1 ] || shift; done; } < "$S/locks/$item"
echo >> "$S/locks/$item"
exists() { [ -e "$1" ]; }
echo "$host $item agent" >> "$S/journal"
[ $dependency = - ] || exists $dependency.* || grep -qs "^$dependency\." "$S/dropped" ||
  [ ! -e "$PWD/tenure.toml" ] || violation "$item began before $dependency had landed"
[ $1 = Idle ] || { work; rm -f spoiled; [ -z "$is_told" ] || echo > fix-$item; }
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

/// Sends back a result that lacks its fix, if that is the item's hurdle.
const REVIEWER: &str = r#"read -r _ _ hurdle _ < "$S/acts/$TENURE_ITEM"
probe="test -e fix-$TENURE_ITEM"
if [ $hurdle = Finding ] && ! $probe; then
  echo "$TENURE_ITEM finding" >> "$S/stages"
  finding='{"severity": "high", "title": "Needs a fix", "probe": "'$probe'"}'
fi
echo '{"summary": "", "findings": ['"$finding"']}'"#;

const CHECK: &str = r#"[ ! -e spoiled ] || exit 1
for file in number-*; do set -- ${file%-*-*}-*; [ $# = 1 ] || exit 1; done"#;

/// Runs the check, fails while `$S/down` exists, and says in the journal what happened. It also notes
/// the target's tip beside the work that it sees, unless git has packed that ref. It waits while
/// `$S/hold` exists.
const RECORDED_CHECK: &str = r#"result=failed
read -r tip 2>&- < "$2/refs/heads/main" && echo $1 $tip $1-* >> "$S/checked"
while [ -n "$TENURE_ITEM" -a -e "$S/hold" ]; do sleep 0.1; done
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
    /// Held by the fault that strikes it.
    pub etcd: Option<Mutex<Etcd>>,
}

impl Stage {
    pub fn set(schedule: &Schedule) -> Stage {
        let mut s = Scratch::new();
        person::make_git_wait_for_prunes(&mut s);
        s.witness(AGENT);
        s.write(s.root.join("check.sh"), CHECK);
        s.write(s.root.join("recorded-check.sh"), RECORDED_CHECK);
        s.write(s.root.join("reviewer.sh"), REVIEWER);
        s.host_config(&format!(
            "max_workers = 4\nboot_grace = '3s'\ndispatch_timeout = '2s'\nstop_grace = '500ms'\n\
             tick = '2s'\nstuck_after = '{LONGEST_TIMEOUT:?}'\nkeep_awake = false\nbudget.runs = 99999"
        ));
        s.sh(&format!("mkdir ../home/faults && cp -r ../home ../{}", HOSTS[1])).ok();
        let backlogs = &schedule.backlogs;
        let etcd = backlogs.iter().any(|it| it.layout == Layout::Etcd).then(|| Etcd::start(1));
        let projects = backlogs.iter().map(|it| project(&s, it, etcd.as_ref())).collect();
        Stage { s, projects, person: Mutex::new(()), etcd: etcd.map(Mutex::new) }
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

fn project(s: &Scratch, backlog: &Backlog, etcd: Option<&Etcd>) -> Project {
    let Backlog { name, layout, leases_expire, items, .. } = backlog;
    for Item { id, depends_on, edit, hurdle, acts } in items {
        let acts: Vec<String> = acts.iter().map(|act| format!("{act:?}")).collect();
        let line = format!(
            "{} {edit:?} {hurdle:?} {}\n",
            depends_on.as_deref().unwrap_or("-"),
            acts.join(" ")
        );
        s.write(s.root.join("acts").join(id), line);
    }
    let entry = |Item { id, depends_on, .. }: &Item| {
        let dependency = depends_on.as_deref().unwrap_or_default();
        format!("- {{id: {id}, title: Write, depends_on: [{dependency}]}}\n")
    };
    s.write("backlog.yml", items.iter().map(entry).collect::<String>());
    s.write("tenure.toml", config(s, backlog, etcd));
    s.git(&["add", "-A"]);
    s.git(&["commit", "-q", "--amend", "-m", "Begin"]);

    let at = |name: String| s.root.join(name);
    let clones: BTreeSet<PathBuf> = match layout {
        Layout::Local | Layout::Split => [at(name.to_string())].into(),
        Layout::Remote | Layout::Etcd => HOSTS.map(|host| at(format!("{name}.{host}"))).into(),
    };
    let (target, source) = match layout {
        Layout::Local => (at(name.to_string()), s.repo.clone()),
        Layout::Remote | Layout::Split | Layout::Etcd => {
            s.sh(&format!(
                "git clone -q --bare . ../{name}.git && ln -s {name}.git ../{name}.link"
            ))
            .ok();
            // A clone has only packed refs, and the check reads this one as a file.
            s.write(
                at(format!("{name}.git/refs/heads/main")),
                s.git(&["rev-parse", "main"]) + "\n",
            );
            (at(format!("{name}.git")), at(format!("{name}.link")))
        }
    };
    for clone in &clones {
        s.git(&["clone", "-q", source.to_str().unwrap(), clone.to_str().unwrap()]);
    }
    Project {
        items: items.iter().map(|item| item.id.clone()).collect(),
        target,
        is_reviewed: backlog.is_reviewed,
        clones,
        leases_expire: *leases_expire,
        check: Some(s.root.join("check.sh")),
    }
}

fn config(s: &Scratch, backlog: &Backlog, etcd: Option<&Etcd>) -> String {
    let (agent, name) = (s.root.join("agent.sh"), backlog.name);
    let land = if backlog.merges { "merge" } else { "branch" };
    let remote = if backlog.layout == Layout::Local { "" } else { "remote = 'origin'" };
    let store = match backlog.layout {
        Layout::Local | Layout::Split => "local",
        Layout::Remote => "origin",
        Layout::Etcd => &etcd.unwrap().spec(),
    };
    let bare = if backlog.layout == Layout::Local { "/.git" } else { ".git" };
    let review = match backlog.is_reviewed {
        true => &format!(
            "stack = true\n[review]\nagent = 'second'\n\
             [agents.second]\ncommand = ['sh', {:?}]\npass_env = 'S'\n",
            s.root.join("reviewer.sh")
        ),
        false => "",
    };
    let ttl = if backlog.leases_expire { format!("{LONGEST_TIMEOUT:?}") } else { "1h".into() };
    let (parallel, batch) = backlog.queue;
    let confined = std::env::var_os("CHAOS_SANDBOX").is_some();
    format!(
        "sandbox = {{ enabled = {confined}, writable = ['~/'] }}\n\
         queue = {{ parallel = {parallel}, batch = {batch} }}\n\
         agent = {{ command = ['sh', {agent:?}], pass_env = 'S' }}\n\
         lease = {{ store = '{store}', ttl = '{ttl}' }}\n\
         [work]\nland = '{land}'\n{remote}\njobs = 2\n\
         check = 'sh $S/recorded-check.sh {name} $S/{name}{bare}'\n\
         attempts = 999\nbackoff = '0s'\ntimeout = '{TIMEOUT}'\n{review}"
    )
}
