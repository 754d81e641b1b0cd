//! What has to go on working in the sandbox.

use crate::fleet::text;
use crate::harness::{Scratch, until};

confined! {
    fn the_agents_commands_work_from_inside() {
        let script = r#"set -e
case $TENURE_ITEM in
  A-1) tenure ask 'Which colour?' ;;
  A-2) tenure suggest 'Paint it'
    printf '%s\n' '--- /dev/null' '+++ b/policy.txt' '@@ -0,0 +1 @@' +new | tenure pack propose
    hook() { echo '{"tool_name": "Bash", "tool_input": {"command": "'"$1"'"}}' | tenure guard hook; }
    hook ls; hook 'git push' || tenure status 2> $S/out/status || touch a ;;
esac"#;
        let s = Scratch::sandboxed("A-1 A-2", script, "attempts = 1", "network = []");
        s.run().ok();
        let waiting = s.tenure(&["review", "--json"]).json();
        let mut kinds = Vec::from_iter(waiting.as_array().unwrap().iter().map(|it| text(&it["kind"])));
        kinds.sort();
        assert_eq!(kinds, ["pack", "question", "result", "suggestion"]);
        s.tenure(&["events"]).prints("push: ");
        assert!(s.read("out/status").contains("the sandbox hides Tenure's state"));
    }

    fn a_dispatched_agent_pushes_through_its_worker() {
        let s = Scratch::sandboxed("", "echo more >> README && git commit -qam More && tenure push", "", "");
        s.sh("git clone -q --bare . ../remote && git remote add origin $S/remote && git switch -qc topic").ok();
        s.sh("git config user.name T && git config user.email t@example.invalid").ok();
        s.tenure(&["dispatch", "--wait", "--prompt", "Work"]).ok();
        assert_eq!(s.git(&["-C", "../remote", "log", "-1", "--format=%s", "topic"]), "More");
    }

    fn a_named_lock_excludes_across_the_sandbox() {
        let script = r#"await() { until [ -e $S/out/$1 ]; do sleep 0.02; done; }
tenure lock run --wait 0s db -- true; echo $? > $S/out/busy
tenure lock run db -- sh -c 'kill -9 $PPID; echo held > $S/out/held; until [ -e $S/out/free ]; do sleep 0.02; done' &
await free; tenure lock run db -- true && tenure lock run --wait 0s db -- touch a"#;
        let s = Scratch::sandboxed("A-1", script, "attempts = 1", "");
        let mut outside = s.spawn(&["lock", "run", "db", "--", "sh", "-c", "echo held; until [ -e $S/go ]; do sleep 0.02; done"]);
        assert_eq!(outside.line(), "held");
        let run = s.spawn(&["run"]);
        assert_eq!(s.lines("out/busy", 1), ["75"]);
        s.write("../go", "");
        s.lines("out/held", 1);
        s.tenure(&["lock", "run", "--wait", "300ms", "db", "--", "true"]).exits(75).says("kill -9");
        s.write("../out/free", "");
        run.wait().ok();
    }

    fn a_stopped_agent_gets_its_grace_and_reports_its_cost() {
        let mut s = Scratch::sandboxed("A-1", "", "", "");
        s.put_on_path("claude", r#"trap 'echo "{\"type\":\"result\",\"is_error\":true,\"total_cost_usd\":0.25}"; exit 1' INT
touch $S/out/began; while :; do sleep 0.02; done"#);
        s.write("tenure.toml", "agent = {use = 'claude', pass_env = 'S'}\nsandbox = {enabled = true, writable = ['~/out']}");
        let stop = |id: &str, command: &[&str]| {
            s.tenure(&[&["dispatch", "--prompt", "Work"], command].concat()).ok();
            until("the agent runs", || std::fs::remove_file(s.root.join("out/began")).is_ok());
            s.tenure(&["stop", id]).ok();
        };
        stop("w-1", &[]);
        assert_eq!(s.tenure(&["logs", "--json", "w-1"]).json()["usd"], 0.25);
        stop("w-2", &["--", "sh", "-c", "trap 'sleep 0.2; echo tidy > $S/out/did; exit' TERM; touch $S/out/began; while :; do sleep 0.02; done"]);
        assert_eq!(s.read("out/did"), "tidy\n");
    }

    fn a_step_that_was_denied_something_is_told_the_setting() {
        let check = "check = 'mkdir -p ~/.tool/cache && cat ~/.aws/config'";
        let s = Scratch::sandboxed("A-1", "touch a", check, "");
        s.write("../.aws/config", "");
        s.tenure(&["doctor"]).exits(1).prints("add \"~/.tool\" to `writable` under [sandbox]");
        s.sandbox(true, check, "writable = ['~/.tool']");
        s.tenure(&["doctor"]).exits(1).prints("add \"~/.aws/config\" to `readable` under [sandbox]");
        s.sandbox(true, check, "writable = ['~/.tool']\nreadable = ['~/.aws/config']");
        s.run().ok();
    }

    fn init_turns_the_sandbox_on_only_if_the_project_works_in_it() {
        for (recipe, line) in [("cat a.c", "\nenabled = true"), ("mkdir -p ~/.tool; cat a.c ~/.tool/../.aws/config", "\n# enabled = true ")] {
            let s = Scratch::new();
            s.write("../.aws/config", "");
            s.write("a.c", "");
            s.write("Makefile", format!("test:\n\t{recipe}\n"));
            s.commit();
            s.tenure(&["init", "--rehearse"]).ok();
            let written = s.read("repo/tenure.toml");
            assert!(written.contains(line) && written.contains("\ncheck = "), "{written}");
            assert_eq!(written.contains("under [sandbox]"), line.contains('#'), "{written}");
        }
    }

    fn submodules_large_files_and_partial_clones_need_no_network_inside() {
        let script = "cat lib/README old.png far > new.png";
        let s = Scratch::sandboxed("A-1", script, "land = 'merge'\nremote = 'origin'\ncheck = 'cat *.png lib/README'", "network = []");
        s.sh("git config --global protocol.file.allow always; git clone -q . ../lib; git submodule -q add $S/lib lib").ok();
        s.sh("git lfs install && git lfs track '*.png' && echo old > old.png").ok();
        s.commit();
        s.sh("git clone -q --bare . ../origin.git && git -C ../origin.git config uploadpack.allowFilter true
              git remote add origin file://$S/origin.git && git lfs push --all origin
              git clone -q --recursive --filter=blob:none file://$S/origin.git ../clone; rm -rf ../lib").ok();
        // The clone has neither of these.
        s.sh("echo newer > old.png; echo far > far").ok();
        s.commit();
        s.sh("git push -q origin main; cd ../clone; tenure run").ok();
        s.sh("git clone -q file://$S/origin.git ../fresh").ok();
        assert_eq!(s.read("fresh/new.png"), "scratch\nnewer\nfar\n");
    }
}
