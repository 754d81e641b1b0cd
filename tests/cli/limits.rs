//! Large diffs and output, and templates that would never end.

use crate::fleet::WRITES;
use crate::harness::Scratch;

#[test]
fn a_large_log_that_a_failed_attempt_leaves_does_not_fill_the_next_workers_memory() {
    let script = format!(
        "if mkdir $S/once; then echo small > notes; yes $(seq 1000) | head -c 40000000 | tee build.log; exit 1; fi
        cat > $S/prompt; {WRITES}"
    );
    let check = "check = 'grep VmHWM /proc/$PPID/status > $S/peak'\ncheck_base = false";
    let s = Scratch::project("A-1", &script, check);
    s.run().ok();
    let kilobytes: u32 = s.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kilobytes < 60_000, "the worker used {kilobytes} kB");
    let prompt = s.read("prompt");
    assert!(
        prompt.contains("+small") && prompt.contains("[not shown: build.log, 40MB]"),
        "{prompt}"
    );
    assert_eq!(
        s.sh("git cat-file -s $(git rev-parse --glob=refs/tenure/attempts/A-1/w-1-*):build.log")
            .stdout,
        "40000000\n"
    );
}

#[test]
fn a_template_that_is_too_long_or_would_not_end_is_refused() {
    let chain = format!("{{{{ attempt{} }}}}", "+1".repeat(100_000));
    let loops = "{% for a in range(9999) %}".repeat(3) + &"{% endfor %}".repeat(3);
    let s = Scratch::project("A-1", WRITES, "");
    for (template, limit) in [(chain, "20000 terms"), (loops, "200000 steps")] {
        for setting in ["[role.writer]\nprompt", "commit_subject"] {
            s.config(&format!("{setting} = '{template}'"));
            let refused = s.run().exits(2).says(limit);
            assert!(refused.stderr.len() < 2000, "it printed {} bytes", refused.stderr.len());
        }
    }
    assert_eq!(s.launches(), "");
}
