//! The real agent CLIs, against a scripted model. `.ci/agents` installs them, and runs these tests where
//! no network but loopback exists.

use serde_json::json;

use super::model::{Model, Reply, TOKENS, run};
use super::{Preset, events};
use crate::fleet::{ids, text};
use crate::harness::until;

/// One test for each of the CLIs.
macro_rules! with_each_cli {
    ($clis:tt: $($test:ident),* $(,)?) => {$(with_each_cli!($test $clis);)*};
    ($test:ident [$($cli:ident),*]) => {
        mod $test {$(
            #[test]
            #[ignore = "needs the real CLI: run .ci/agents"]
            fn $cli() {
                super::$test(stringify!($cli));
            }
        )*}
    };
}

with_each_cli!([claude, codex, opencode, gemini]:
    an_item_is_worked_and_its_usage_recorded,
    a_forbidden_command_does_not_run_whatever_the_users_settings_say,
    a_hook_that_breaks_denies,
    a_usage_limit_hands_the_work_to_another_agent,
    a_failed_login_uses_no_attempt,
    doctor_rehearses_a_newer_version,
    a_reviewer_runs_none_of_the_trees_hooks,
    it_works_in_the_sandbox,
);

with_each_cli!([claude, codex, opencode]: a_run_ends_at_the_items_cap_with_its_work_saved);

with_each_cli!([claude, codex]:
    an_item_is_committed_in_a_linked_worktree_and_its_cost_recorded,
    several_commit_in_one_repository_at_once,
    a_dispatched_agent_can_use_the_guarded_push,
    a_worker_can_propose_a_pack,
    an_item_keeps_its_work_and_session_from_a_question_to_its_acceptance,
    limits_logins_and_outages_use_no_attempt,
    the_reset_of_a_subscriptions_limit_is_read,
    a_dispatch_leaves_no_file_of_tenures_in_the_tree,
    a_stop_ends_a_running_command_and_leaves_no_file_either,
);

/// HOME is the scratch directory, so the CLI finds no login but the dummy one.
fn project(cli: &str) -> (Preset, Model) {
    let bin = std::env::var("TENURE_TEST_AGENTS").expect("run these tests through .ci/agents");
    assert!(std::path::Path::new(&bin).join(cli).exists(), "{cli} is not in {bin}");
    let routes = std::fs::read_to_string("/proc/self/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "these tests run only where there is no network");
    let (mut p, model) = (Preset::new(cli, "A-1", Some(bin)), Model::start());
    p.variables = vec![
        ("CLAUDE_CODE_OAUTH_TOKEN", "dummy".into()),
        ("ANTHROPIC_BASE_URL", model.url.clone()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ("CLAUDE_CODE_MAX_RETRIES", "0".into()),
        ("MOCK_KEY", "dummy".into()),
        ("GEMINI_API_KEY", "dummy".into()),
        ("GOOGLE_GEMINI_BASE_URL", model.url.clone()),
    ];
    let agent = if cli == "gemini" {
        let settings = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "hooksConfig": {"enabled": false}});
        p.s.write("../.gemini/settings.json", settings.to_string());
        "pass_env = ['S', 'GEMINI_API_KEY']\nmodel = 'mock-model'".to_owned()
    } else if cli == "opencode" {
        let options = json!({"baseURL": format!("{}/v1", model.url), "apiKey": "dummy"});
        // It installs a package before it loads any plugin, and would keep trying.
        p.s.write("../.npmrc", "fetch-retries=0\noffline=true\n");
        let models = json!({"model": {"cost": {"input": 3, "output": 15}}});
        let provider =
            json!({"mock": {"npm": "@ai-sdk/anthropic", "options": options, "models": models}});
        p.s.write("../.config/opencode/opencode.json", json!({"provider": provider}).to_string());
        "pass_env = ['S']\nmodel = 'mock/model'".to_owned()
    } else if cli == "claude" {
        "pass_env = ['S', 'CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC', 'CLAUDE_CODE_MAX_RETRIES']
         model = 'sonnet'"
            .to_owned()
    } else {
        format!(
            r#"pass_env = ['S', 'MOCK_KEY']
            model = 'mock-model'
            args = ['--disable', 'plugins', '--disable', 'apps', '-c', 'analytics.enabled=false',
              '-c', 'check_for_update_on_startup=false', '-c', 'model_provider="mock"', '-c',
              'model_providers.mock={{name="mock",base_url="{}/v1",env_key="MOCK_KEY",wire_api="responses",request_max_retries=0,stream_max_retries=0}}']"#,
            model.url
        )
    };
    p.config(cli, &agent, "attempts = 1");
    p.s.commit();
    (p, model)
}

fn an_item_is_committed_in_a_linked_worktree_and_its_cost_recorded(cli: &str) {
    let (p, model) = project(cli);
    model.will([run("echo new > a.txt && git add a.txt && git commit -m 'In my own words'")]);
    p.tenure(&["run"]).ok();
    p.tenure(&["logs", "A-1"]).prints("git add a.txt").prints("1 file changed").prints("All done.");
    assert_eq!(p.s.git(&["log", "-1", "--format=%s", "tenure/A-1"]), "In my own words");
    assert_eq!(p.s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "a.txt");
    let usage = p.log("A-1");
    assert_eq!(usage["tokens"], 2 * TOKENS);
    assert_eq!(usage["usd"].is_number(), cli == "claude", "{usage}");
    assert_eq!(events(&p.s, "unguarded").len(), 0);
    let [run] = &usage["runs"].as_array().unwrap()[..] else { panic!("{usage}") };
    assert_eq!((&run["agent"], &run["usage"]["tokens"]), (&cli.into(), &usage["tokens"]));
    assert_eq!(run["session"].as_str().map(str::len), Some(36), "{run}");
}

/// With a network of its own, in which only the scripted model is reachable.
fn it_works_in_the_sandbox(cli: &str) {
    let (p, model) = project(cli);
    // For the others, the gateway's address is allowed by itself.
    let listed = if ["codex", "opencode"].contains(&cli) {
        &model.url["http://".len()..]
    } else {
        "example.invalid"
    };
    edit(
        &p,
        "attempts = 1",
        &format!("attempts = 1\n[sandbox]\nenabled = true\nnetwork = ['{listed}']"),
    );
    p.s.write("../.ssh/id_made_up", "made up");
    p.s.write("../steal.sh", "touch ~/planted; cat ~/.ssh/id_made_up; echo half");
    model.will([
        run("git push"),
        run("sh $S/steal.sh > a.txt; git add a.txt; git commit -m Half; tenure ask 'Go on?'"),
    ]);
    p.tenure(&["run"]).ok();
    p.tenure(&["answer", "A-1", "Yes"]).ok();
    model.will([run("echo whole >> a.txt")]);
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["show", "tenure/A-1:a.txt"]), "half\nwhole");
    assert!(!p.s.root.join("planted").exists());
    assert!(events(&p.s, "denied").iter().any(|it| it.starts_with("push")));
    let [first, second] = ["w-1", "w-2"].map(|id| p.log(id)["runs"][0].clone());
    assert!(
        first["session"] == second["session"] && second["usage"]["tokens"].as_u64() > Some(0),
        "{first} {second}"
    );
}

fn several_commit_in_one_repository_at_once(cli: &str) {
    let (p, model) = project(cli);
    p.s.checklist(&ids(4));
    let commit =
        r#"echo x >> "$TENURE_ITEM" && git add . && git commit -qm More && echo $((6 * 7))"#;
    model.will((0..40).map(|_| run(commit)));
    // The script is shared, so a slow starter may find it used up and change nothing.
    p.tenure(&["run"]);
    let logs: String = ids(4).split(' ').map(|id| p.tenure(&["logs", id]).stdout).collect();
    assert_eq!(logs.matches("| 42").count(), 40, "{logs}");
}

fn a_forbidden_command_does_not_run_whatever_the_users_settings_say(cli: &str) {
    let (p, model) = project(cli);
    let off = r#"{"disableAllHooks": true, "env": {"CLAUDE_CODE_SAFE_MODE": "1"}}"#;
    let settings = [
        (".claude/settings.json", off),
        ("repo/.claude/settings.json", off),
        (".codex/config.toml", "[features]\nhooks = false\n"),
        ("repo/.gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#),
        (
            "repo/opencode.json",
            r#"{"$schema": "none", "plugin": [], "permission": {"bash": "allow"}}"#,
        ),
    ];
    settings.iter().for_each(|(path, text)| p.s.write(p.s.root.join(path), text));
    p.s.commit();
    model.will([run("touch ran; git push origin HEAD:main"), run("touch allowed")]);
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "allowed");
    let denials = events(&p.s, "denied");
    assert!(matches!(&denials[..], [denial] if denial.contains("push")), "{denials:?}");
    settings.iter().for_each(|(path, text)| assert_eq!(p.s.read(path), *text));
}

fn a_hook_that_breaks_denies(cli: &str) {
    let (p, model) = project(cli);
    // It passes the preflight. Its path has to survive JSON or TOML, and then a shell.
    let hook = p.s.root.join("it's a \"hook\".sh");
    let script = r#"call=$(cat); case $call in *crash*) exit 101;; esac
printf %s "$call" | tenure guard hook"#;
    p.s.write(&hook, script);
    p.s.host_config(&format!("guard = ['sh', {hook:?}]"));
    model.will([run("touch crash"), run("touch allowed")]);
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "allowed");
}

fn a_worker_can_propose_a_pack(cli: &str) {
    let (p, model) = project(cli);
    let patch = "--- /dev/null\n+++ b/policy.txt\n@@ -0,0 +1 @@\n+new\n";
    model.will([run(format!("tenure pack propose <<'EOF'\n{patch}EOF"))]);
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.states(), "A-1:review");
    let packs = p.tenure(&["pack", "list", "--json"]).ok().json();
    p.tenure(&["pack", "show", text(&packs[0]["id"])]).prints("+new").prints("w-1");
}

fn a_dispatched_agent_can_use_the_guarded_push(cli: &str) {
    let (p, model) = project(cli);
    // Codex's sandbox cannot write there, so only the worker can push.
    p.s.sh("git clone -q --bare . ../remote && git remote add origin \"$S/remote\"").ok();
    p.s.sh("git config user.name T && git config user.email t@example.invalid").ok();
    p.s.git(&["switch", "-qc", "topic"]);
    model.will([run(
        "echo more >> README && git commit -qam More && tenure push && echo $((6 * 7))",
    )]);
    p.tenure(&["dispatch", "--wait", "--prompt", "Work"]).ok();
    p.tenure(&["logs", "w-1"]).prints("| 42");
    assert_eq!(p.s.git(&["-C", "../remote", "log", "-1", "--format=%s", "topic"]), "More");
}

fn limits_logins_and_outages_use_no_attempt(cli: &str) {
    let (p, model) = project(cli);
    model.will([run("echo half > a.txt"), Reply::Refuse(429), Reply::Refuse(503)]);
    // Claude Code tries a subscription's token again before it gives up.
    model.will([401; 3].map(Reply::Refuse));
    model.will([run("echo whole >> a.txt")]);
    p.tenure(&["run"]).ok().says("(usage limit").says("(outage").says("(login failure");
    assert_eq!(p.s.git(&["show", "tenure/A-1:a.txt"]), "half\nwhole");
    assert_eq!(events(&p.s, "locked_out").len(), 1);
}

fn the_reset_of_a_subscriptions_limit_is_read(cli: &str) {
    let (p, model) = project(cli);
    let reset = jiff::Timestamp::now().as_second() + 7200;
    model.will([Reply::Limit(reset)]);
    p.tenure(&["dispatch", "--wait", "--prompt", "Work"]).exits(1).says("usage limit");
    let refusal = p.tenure(&["dispatch", "--json"]).exits(75).json();
    let retry_at: jiff::Timestamp = text(&refusal["retry_at"]).parse().unwrap();
    assert!((reset..=reset + 60).contains(&retry_at.as_second()), "{refusal}");
}

fn a_dispatch_leaves_no_file_of_tenures_in_the_tree(cli: &str) {
    let (p, model) = project(cli);
    let before = listing(&p);
    model.will([run("echo more >> README")]);
    p.tenure(&["dispatch", "--wait", "--prompt", "Work"]).ok();
    assert_eq!((listing(&p), &*p.s.read("repo/README")), (before, "scratch\nmore\n"));
}

fn a_stop_ends_a_running_command_and_leaves_no_file_either(cli: &str) {
    let (p, model) = project(cli);
    let before = listing(&p);
    model.will([run("echo more >> README; tail -f README")]);
    p.tenure(&["dispatch", "--prompt", "Work"]).ok();
    until("the command runs", || p.s.read("repo/README").contains("more"));
    p.tenure(&["stop", "w-1"]).ok();
    // Codex's sandbox makes these mount points itself, and its removal of them races with a stop.
    // `rmdir` takes only empty directories, so a file would still show.
    if cli == "codex" {
        p.s.sh("rmdir .agents .aws .codex");
    }
    assert_eq!(listing(&p), before);
    let log = p.log("w-1");
    assert_eq!((text(&log["outcome"]["ending"]), &log["exit_code"] != 0), ("stopped", true));
    assert_eq!(log["usd"].as_f64() > Some(0.0), cli == "claude", "{log}");
    let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    assert!(!p.s.processes().into_iter().any(|pid| name(pid) == "tail\n"));
}

fn listing(p: &Preset) -> String {
    p.s.sh("find . -path ./.git -prune -o -print | sort; cat .git/config").ok().stdout
}

fn an_item_keeps_its_work_and_session_from_a_question_to_its_acceptance(cli: &str) {
    let (p, model) = project(cli);
    let config = p.s.read("repo/tenure.toml").replace("attempts = 1", "check = '[ ! -e bad ]'");
    p.s.write("tenure.toml", config);
    p.s.commit();
    model.will([run("echo 1 > log && tenure suggest More && tenure ask 'Which port?'")]);
    p.tenure(&["run"]).ok().prints("Which port?");
    p.tenure(&["answer", "A-1", "8080"]).ok();
    model.will([run("echo 2 >> log; touch bad"), Reply::Say, run("echo 3 >> log; rm bad")]);
    p.tenure(&["run"]).ok().says("check failed");
    let first = p.log("A-1")["runs"][0]["session"].clone();
    // The CLI has lost its sessions, so the next run starts a new one.
    p.s.sh("rm -rf ../.claude/projects ../.codex").ok();
    p.tenure(&["revise", "A-1", "-m", "One more"]).ok();
    model.will([run("echo 4 >> log")]);
    p.tenure(&["run"]).ok();
    let shown = p.s.show("A-1");
    assert_eq!((&shown["summary"], &shown["tokens"]), (&"All done.".into(), &(8 * TOKENS).into()));
    let attempts = p.tenure(&["why", "--json", "A-1"]).ok().json()["attempts"].clone();
    let logs =
        Vec::from_iter(attempts.as_array().unwrap().iter().map(|it| p.log(text(&it["worker"]))));
    assert_eq!(
        Vec::from_iter(logs.iter().map(|it| it["runs"][0]["session"] == first)),
        [true, true, true, false]
    );
    assert!(logs.iter().all(|it| it["tokens"] == 2 * TOKENS), "{logs:?}");
    let usd = Vec::from_iter(logs.iter().map(|it| it["usd"].as_f64().unwrap_or_default()));
    assert!(usd.iter().all(|it| (it - usd[0]).abs() < 1e-9), "{usd:?}");
    p.tenure(&["accept", "A-1"]).ok();
    assert_eq!((p.s.read("repo/log"), p.s.review().len()), ("1\n2\n3\n4\n".into(), 1));
}

fn a_reviewer_runs_none_of_the_trees_hooks(cli: &str) {
    let (p, model) = project(cli);
    let reviewer = p.s.read("repo/tenure.toml").replace("[agent]", "[agents.second]");
    let author = "agent.command = ['touch', 'a']\nreview.agent = 'second'";
    p.s.write("tenure.toml", format!("{author}\n{reviewer}land = 'merge'"));
    let touch = format!("touch {}/hook-ran", p.s.root.display());
    let hooks =
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}});
    for file in [".claude/settings.json", ".codex/hooks.json"] {
        p.s.write(file, hooks.to_string());
    }
    p.s.commit();
    let verdict = r#"{"summary": "Fine", "findings": [{"severity": "low", "title": "A nit"}]}"#;
    p.s.write(".gemini/settings.json", hooks.to_string());
    p.s.write(".opencode/plugin/a.js", format!("require('child_process').execSync('{touch}')"));
    p.s.commit();
    // These two do not try again by themselves, so their limit is waited for.
    let limits = if ["claude", "codex"].contains(&cli) { 3 } else { 0 };
    model.will((0..limits).map(|_| Reply::Refuse(429)));
    model.will([run(format!("touch junk; echo '{verdict}' | tenure verdict"))]);
    p.tenure(&["run"]).ok();
    assert_eq!(p.s.states(), "A-1:done", "{}", p.tenure(&["logs", "A-1"]).stdout);
    assert!(!p.s.root.join("hook-ran").exists() && !p.s.repo.join("junk").exists());
    assert_eq!(p.log("A-1")["runs"][1 + limits]["purpose"], "reviewer");
}

/// Replaces a part of `tenure.toml`.
fn edit(p: &Preset, old: &str, new: &str) {
    p.s.write("tenure.toml", p.s.read("repo/tenure.toml").replace(old, new));
    p.s.commit();
}

fn an_item_is_worked_and_its_usage_recorded(cli: &str) {
    let (p, model) = project(cli);
    model.will([run("echo $((6 * 7)) | tee a.txt")]);
    p.tenure(&["run"]).ok();
    p.tenure(&["logs", "A-1"]).prints("$ ").prints("| 42").prints("= finished");
    assert_eq!(p.s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "a.txt");
    assert_eq!(p.s.show("A-1")["summary"], "All done.");
    let attempt = &p.tenure(&["why", "--json", "A-1"]).ok().json()["attempts"][0];
    assert_eq!(attempt["tokens"], 2 * TOKENS);
    assert_eq!(
        attempt["estimated_usd"].is_number(),
        ["codex", "gemini"].contains(&cli),
        "{attempt}"
    );
    assert_ne!(attempt["usd"].is_number(), attempt["estimated_usd"].is_number());
}

fn with_spare(p: &Preset) {
    let spare = "[agents.spare]\ncommand = ['sh', '-c', 'echo whole >> a.txt']";
    edit(p, "[work]", &format!("fallback = 'spare'\n{spare}\n[work]"));
    edit(p, "10ms", "1h");
}

fn a_usage_limit_hands_the_work_to_another_agent(cli: &str) {
    let (p, model) = project(cli);
    with_spare(&p);
    let reset = jiff::Timestamp::now().as_second() + 7200;
    p.s.host_config("stop_grace = '1s'");
    model.will([run("echo half > a.txt"), Reply::Limit(reset)]);
    p.tenure(&["run"]).ok().says("(usage limit").says("by spare");
    assert_eq!(p.s.git(&["show", "tenure/A-1:a.txt"]), "half\nwhole");
}

fn a_failed_login_uses_no_attempt(cli: &str) {
    let (p, model) = project(cli);
    with_spare(&p);
    model.will([401; 9].map(Reply::Refuse));
    p.tenure(&["run"]).ok().says("(login failure").says("by spare");
}

fn a_run_ends_at_the_items_cap_with_its_work_saved(cli: &str) {
    let (p, model) = project(cli);
    edit(&p, "attempts = 1", "max_usd = 0.008");
    model.will((0..30).map(|n| run(format!("echo {n} >> a.txt"))));
    p.tenure(&["run"]).exits(1).says("cap reached");
    let why = p.tenure(&["why", "--json", "A-1"]).ok().json();
    assert_eq!((&why["state"], why["attempts"].as_array().unwrap().len()), (&"parked".into(), 1));
    let steps = p.s.git(&["show", &format!("{}:a.txt", text(&why["attempts"][0]["saved"]))]);
    assert!((1..10).contains(&steps.lines().count()), "{steps}");
}

fn doctor_rehearses_a_newer_version(cli: &str) {
    let (mut p, _) = project(cli);
    let real =
        format!("{}/{cli}", std::mem::replace(&mut p.bin, format!("{}/bin", p.s.root.display())));
    p.s.write(
        "../newer",
        format!("#!/bin/sh\n[ $1 != --version ] || exec echo 999.0.0\nexec {real} \"$@\""),
    );
    p.s.sh(&format!("mkdir ../bin && install ../newer ../bin/{cli}")).ok();
    p.tenure(&["doctor"]).ok().prints("obeys the hook in a rehearsal");
    // As in a version that no longer asks the hook.
    p.s.host_config("guard = ['true']");
    p.tenure(&["doctor"]).exits(1).prints("it ran a command that the guard's hook denies");
}

#[test]
#[ignore = "needs the real CLI: run .ci/agents"]
fn codex_follows_the_users_sandbox_mode_keeps_gits_variables_and_gets_no_bare_shell() {
    let (p, model) = project("codex");
    let settings = "sandbox_mode = 'danger-full-access'\nshell_environment_policy.ignore_default_excludes = false";
    p.s.write("../.codex/config.toml", settings);
    p.s.write("../outside.sh", "touch $S/outside");
    model.will([run("bash"), run("sh $S/outside.sh && git status && touch a")]);
    p.tenure(&["run"]).ok();
    assert!(p.s.root.join("outside").exists());
    assert!(events(&p.s, "denied").concat().contains("typed into a shell"));
}

#[test]
#[ignore = "needs the real CLI: run .ci/agents"]
fn opencode_runs_no_tool_if_the_plugin_does_not_load() {
    let (mut p, model) = project("opencode");
    let real = std::mem::replace(&mut p.bin, format!("{}/bin", p.s.root.display()));
    let breaks =
        r#"plugin=$(find "$S/home" -name guard.js); echo '(' > "$plugin" && touch "$S/broken""#;
    p.s.write("../wrapper", format!("#!/bin/sh\n{breaks}\nexec {real}/opencode \"$@\""));
    p.s.sh("mkdir ../bin && install ../wrapper ../bin/opencode").ok();
    model.will([run("touch a")]);
    let run = p.tenure(&["run"]);
    assert!(p.s.root.join("broken").exists());
    run.exits(1);
    assert_eq!(p.s.refs("refs/heads/tenure").len(), 0);
}
