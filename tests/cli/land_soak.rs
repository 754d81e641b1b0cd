//! Fifty items with chains of dependencies and deliberate conflicts, merged under random SIGKILL.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::harness::{Scratch, Signal, signal};

const ITEMS: usize = 50;

/// An item adds a line to its chain's file, and every third one to a file that all of those share.
const AGENT: &str = r#"n=${TENURE_ITEM#T}; sleep 0.$((n % 4 + 1))
echo $n >> chain-$((n % 10)); [ $((n % 3)) != 0 ] || echo $n >> shared"#;

/// Each chain counts up in tens from its start, and no line of the shared file comes twice.
const CHECK: &str = r#"for f in chain-*; do [ ! -e $f ] || awk '$1 != n % 10 + 10 * (NR - 1) { exit 1 }' n=${f#chain-} $f || exit 1; done
[ ! -e shared ] || [ -z "$(sort shared | uniq -d)" ]"#;

#[test]
#[ignore = "a soak of a minute or two"]
fn every_item_lands_exactly_once_under_random_kills() {
    let work = "land = 'merge'\njobs = 8\nattempts = 99\nbackoff = '0s'\ncheck = 'sh $S/check.sh'";
    let s = Scratch::project("", AGENT, work);
    s.host_config("boot_grace = '3s'\n[budget]\nruns = 9999");
    s.write(s.root.join("check.sh"), CHECK);
    let item = |n: usize| {
        format!(
            "- {{id: T{n}, title: t, depends_on: [{}]}}\n",
            n.checked_sub(10).map(|m| format!("T{m}")).unwrap_or_default()
        )
    };
    s.write("backlog.yml", (0..ITEMS).map(item).collect::<String>());
    s.sh("git rm -q todo.md").ok();
    s.commit();

    let (mut run, mut kills) = (s.spawn(&["run"]), 0);
    for round in 0..3000 {
        if s.landed(".git").split(", ").count() >= ITEMS {
            break;
        }
        std::thread::sleep(Duration::from_millis(250));
        // Not git: the lock file that it would leave is the stated exception.
        let is_ours = |pid: &u32| {
            std::fs::read(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name == b"tenure\n" || name == b"sh\n")
        };
        let victims: Vec<u32> = s.processes().into_iter().filter(is_ours).collect();
        let mut dice = DefaultHasher::new();
        (round, &victims).hash(&mut dice);
        if let Some(pid) = victims.get(dice.finish() as usize % victims.len().max(1)) {
            signal(*pid, Signal::KILL);
            kills += 1;
        }
        if run.child.try_wait().unwrap().is_some() || round % 50 == 49 {
            // Also so that nobody has to read its output.
            run = s.spawn(&["run"]);
        }
    }
    drop(run);
    s.run().ok().prints("50 done");

    let mut landed: Vec<String> = s.landed(".git").split(", ").map(String::from).collect();
    let mut expected: Vec<String> = (0..ITEMS).map(|n| format!("T{n} 1")).collect();
    landed.sort();
    expected.sort();
    assert_eq!(landed, expected);
    assert_eq!(
        s.sh("cat chain-* | sort -n; sort -n shared").stdout,
        s.sh("seq 0 49; seq 0 3 49").stdout
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "");
    s.await_no_workers();
    s.assert_tidy();
    s.sh("for c in $(git rev-list main); do git checkout -q $c && sh ../check.sh || exit 1; done")
        .ok();
    let conflicts =
        s.sh("grep -l 'conflict:' ../home/logs/* | wc -l; ls ../home/logs | wc -l").stdout;
    println!("{kills} kills; conflicts and workers: {}", conflicts.replace('\n', " "));
}
