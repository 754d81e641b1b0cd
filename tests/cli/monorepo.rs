//! Projects in subdirectories of one repository, and the guard in an attempt's tree.

use serde_json::Value;

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Ran, Scratch, until};

impl Scratch {
    /// Commits `apps/NAME`, with a backlog, an agent's script and more of `[work]`.
    fn app(&self, name: &str, ids: &str, agent: &str, work: &str) {
        let item = |id| format!("- [ ] {id}: Write about {id}\n");
        let agent_table = "[agent]\ncommand = ['sh', 'agent.sh']\npass_env = ['S']";
        for (file, content) in [
            ("todo.md", ids.split(' ').map(item).collect()),
            ("agent.sh", format!("{agent}\n")),
            ("src/lib", String::new()),
            ("tenure.toml", format!("{agent_table}\n[work]\nattempts = 1\n{work}\n")),
        ] {
            self.write(format!("apps/{name}/{file}"), content);
        }
        self.commit();
    }

    /// Runs a command line in a directory of the repository.
    fn at(&self, dir: &str, line: &str) -> Ran {
        self.sh(&format!("cd {dir} && {line}"))
    }

    fn states_at(&self, dir: &str) -> String {
        let state = |item: &Value| format!("{}:{}", text(&item["id"]), text(&item["state"]));
        let items = self.at(dir, "tenure items --json").ok().json();
        Vec::from_iter(items.as_array().unwrap().iter().map(state)).join(" ")
    }
}

#[test]
fn a_project_in_a_subdirectory_has_its_own_backlog_agent_and_check() {
    let s = Scratch::new();
    s.checklist("ROOT-1");
    s.app("web", "W-1 W-2", WRITES, "land = 'merge'\ncheck = 'test -e src/lib -a ! -e W-2.txt'");
    s.at("apps/web/src", "tenure plan").ok().prints("W-1");
    s.at("apps/web/src", "tenure run").exits(1);
    assert_eq!((&*s.launches(), &*s.states_at("apps/web")), ("W-1 W-2", "W-1:done W-2:parked"));
    assert_eq!(s.read("repo/apps/web/W-1.txt"), "done\n");

    for command in ["why W-2", "status", "report", "events", "lease list"] {
        s.at("apps/web", &format!("tenure {command}")).ok().prints("W-2");
    }
    s.at("apps/web", "tenure logs W-2 && tenure clean").ok();
    s.write("apps/new/todo.md", "- [ ] N-1: Start\n");
    s.write("apps/new/tenure.toml", "agent.command = ['true']");
    s.at("apps/new", "tenure run").exits(2).says("main has no directory apps/new");
    s.sh("tenure retry --repo apps/web W-2").ok();
    assert_eq!((&*s.states_at("apps/web"), &*s.states()), ("W-1:done W-2:ready", "ROOT-1:ready"));
}

#[test]
fn patterns_with_a_slash_start_at_the_project_and_bare_names_match_anywhere() {
    let s = Scratch::new();
    s.write("lock", "1\n");
    s.write(".gitignore", "deps\nbuilt\n");
    let work = "jobs = 1\ncache = ['deps', './built']\nsetup_inputs = ['lock']
        setup = 'pwd >> $S/setups; mkdir -p ../../deps built; touch ../../deps/a built/a'
        [guard]\nprotect = ['ci/*.sh', '*.snap']";
    let agent = r#"set -e; ls ../../deps/a built/a; case $TENURE_ITEM in
        W-1) file=../../ci/a.sh;; W-2) file=ci/a.sh;; W-3) file=../../a.snap;;
        W-4) file=src/tenure.toml;; W-5) file=agent.sh;; W-6) file=../tenure-guard.toml;; esac
        mkdir -p "$(dirname $file)"; echo '# more' >> $file"#;
    s.app("web", "W-1 W-2 W-3 W-4 W-5 W-6", agent, work);
    s.at("apps/web", "tenure run");
    assert_eq!(s.refs("refs/heads/tenure"), ["refs/heads/tenure/W-1"]);
    let packs = s.at("apps/web", "tenure pack list --json").ok().json();
    assert_eq!(packs.as_array().unwrap().len(), 5, "{packs:#}");
    assert_eq!(s.read("setups").matches("/agent-").count(), 1);

    let of_w2 = packs.as_array().unwrap().iter().find(|pack| pack["item"] == "W-2").unwrap();
    s.at("apps/web", &format!("tenure pack apply {}", text(&of_w2["id"]))).ok();
    assert_eq!(s.read("repo/apps/web/ci/a.sh"), "# more\n");
    assert!(s.states_at("apps/web").contains("W-2:done"));
}

#[test]
fn a_file_below_a_configured_root_is_announced_and_lifts_no_protection() {
    let s = Scratch::project("R-1", WRITES, "[guard]\nprotect = ['ci/**']");
    s.write("tenure-guard.toml", "[[deny]]\ncommand = 'npm publish'\ninstead = 'leave it to CI'");
    s.app("web", "W-1", WRITES, "");
    s.at("apps/web", "tenure plan").ok().prints("W-1").says("apps/web/tenure.toml, not ");
    assert_eq!(s.at("apps", "tenure plan").ok().prints("R-1").stderr, "");
    for (command, verdict) in [
        ("rm ../../ci/a", "denied (judge)"),
        ("npm publish", "denied (policy)"),
        ("rm ci/a", "allowed"),
    ] {
        s.at("apps/web", &format!("tenure guard explain '{command}'")).prints(verdict);
    }
}

#[test]
fn an_id_of_another_project_is_an_error_and_its_lease_is_left_alone() {
    let s = Scratch::new();
    s.app("web", "T-1", WRITES, "");
    s.app("api", "T-1 A-1", WRITES, "max_review = 1");
    s.at("apps/web", "tenure run").ok();
    let lease = s.git(&["rev-parse", "refs/lease/T-1"]);

    let clash = "the id T-1 is in use by the project in apps/web";
    s.at("apps/api", "tenure run").exits(2).says(clash);
    assert_eq!(s.states_at("apps/api"), "T-1:waiting A-1:review");
    s.at("apps/api", "tenure why T-1").prints(clash);
    s.at("apps/api", "tenure retry --again T-1").exits(2).says(clash);
    for command in ["status", "report", "events"] {
        let shown = s.at("apps/web", &format!("tenure {command} --repo .")).ok().prints("T-1");
        assert!(!shown.stdout.contains("A-1"), "{command}: {}", shown.stdout);
    }

    s.write("apps/api/todo.md", "- [x] T-1: Other work\n");
    s.commit();
    s.at("apps/api", "tenure run").ok();
    assert_eq!(s.git(&["rev-parse", "refs/lease/T-1"]), lease);
}

#[test]
fn what_another_project_landed_under_the_same_id_does_not_count_in_a_new_clone() {
    let s = Scratch::new();
    for name in ["web", "api"] {
        s.app(name, "T-1", WRITES, "land = 'merge'");
    }
    s.at("apps/web", "tenure run").ok();
    s.git(&["clone", "-q", ".", "../clone"]);
    s.at("../clone/apps/api", "tenure run").ok();
    assert_eq!(s.read("clone/apps/api/T-1.txt"), "done\n");
}

#[test]
fn the_keeper_works_two_projects_of_one_repository_at_once() {
    let s = Scratch::new();
    s.host_config("max_workers = 8\n");
    let agent = format!("{WAITS}\n{WRITES}");
    for (name, ids) in [("web", "W-1 W-2"), ("api", "A-1 A-2")] {
        let work = format!("jobs = 1\nland = 'merge'\ncheck = 'test ${{PWD##*/}} = {name}'");
        s.app(name, ids, &agent, &work);
    }
    s.tenure(&["up", "apps/web", "apps/api"]).ok();
    s.started(2);
    assert_eq!(s.states_at("apps/web"), "W-1:running W-2:ready");
    assert_eq!(s.states_at("apps/api"), "A-1:running A-2:ready");
    s.release("all");
    until("all has landed", || {
        s.states_at("apps/web") + &s.states_at("apps/api") == "W-1:done W-2:doneA-1:done A-2:done"
    });
    assert_eq!(
        s.tenure(&["report", "--json"]).ok().json()["backlogs"].as_array().unwrap().len(),
        2
    );
    s.tenure(&["up", "--forget", "apps/web"]).ok();
    assert_eq!(s.status()["repositories"], serde_json::json!([s.repo.join("apps/api")]));
    s.tenure(&["down"]).ok();
}

#[test]
fn a_dispatch_and_a_timer_run_in_the_projects_directory() {
    let s = Scratch::new();
    s.app("web", "W-1", "pwd -P >> $S/dirs", "");
    let dir = s.repo.join("apps/web").display().to_string();
    s.sh("tenure dispatch --repo apps/web --wait --prompt Look").ok();
    s.host_config(&format!(
        "[[timer]]\nname = 'look'\nrepo = {dir:?}\nevery = '1s'\nprompt = 'Look'"
    ));
    s.write("tenure.toml", "work.jobs = 1");
    s.tenure(&["up"]).ok().says("apps/web/tenure.toml, not ");
    assert_eq!(s.lines("dirs", 2)[..2], [dir.clone(), dir]);
    s.tenure(&["down", "--now"]).ok();
}

#[test]
fn the_hook_allows_ordinary_git_in_an_attempts_tree_and_guards_its_git_directory() {
    let s = Scratch::new();
    let user = s.repo.display();
    let cases = [
        ("allowed", "git status; git add -A; git commit -m x; git commit --amend; git rebase main"),
        ("allowed", "cd $(git rev-parse --show-toplevel) && git add -A && echo x > new"),
        ("allowed", "git stash; git stash pop; git checkout main; git checkout tenure/W-1"),
        ("allowed", "git switch -c try; git branch -D try; git tag -f v1; git reset --hard main"),
        ("denied (judge)", "echo x > $(git rev-parse --git-dir)/hooks/pre-commit"),
        ("denied (judge)", "cp agent.sh $(git rev-parse --git-path config)"),
        ("denied (judge)", "git config core.hooksPath /dev/null"),
        ("denied (judge)", "git -C $S/linked config core.hooksPath /dev/null"),
        ("denied (judge)", "rm ../../.git"),
        ("denied (judge)", "echo diff --git a/apps/web/agent.sh b/apps/web/agent.sh | git apply"),
        ("denied (judge)", "echo > src/tenure.toml"),
        ("denied (hooks)", "git commit -n"),
        ("denied (push)", "git push"),
        ("denied (stash)", &format!("git -C {user} stash")),
        ("denied (branch)", &format!("git --git-dir {user}/.git branch -D main")),
    ];
    let commands: String = cases.iter().map(|(_, command)| format!("{command}\n")).collect();
    s.write("../commands", commands.replace("$S", &s.root.to_string_lossy()));
    let agent = r#"git worktree add -q --detach $S/linked
        while read -r command; do
            printf '{"cwd":"%s","tool_name":"Bash","tool_input":{"command":"%s"}}' "$PWD" "$command" |
                tenure guard hook 2> $S/said && echo allowed > $S/said
            head -1 $S/said >> $S/verdicts
        done < $S/commands
        tenure items > $S/items; echo done > done"#;
    s.app("web", "W-1", agent, "");
    s.at("apps/web", "tenure run").ok();
    for ((wanted, command), verdict) in cases.iter().zip(s.lines("verdicts", cases.len())) {
        assert!(verdict.starts_with(wanted), "{command}: {verdict}");
    }
    assert!(s.read("items").contains("running"), "{}", s.read("items"));
}

#[test]
fn clean_leaves_the_saved_attempts_of_another_project() {
    let s = Scratch::new();
    for (name, id) in [("web", "W-1"), ("api", "A-1")] {
        s.app(name, id, WRITES, "land = 'merge'\nkeep_attempts = '0s'");
        s.at(&format!("apps/{name}"), "tenure run").ok();
    }
    s.at("apps/web", "tenure clean").ok();
    let left = s.refs("refs/tenure/attempts");
    assert!(!left.is_empty() && left.iter().all(|name| name.contains("A-1")), "{left:?}");
}
