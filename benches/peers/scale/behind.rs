//! `status` with ten results in review, whose target has moved on by 2,000 commits.

use super::{NO_LIMITS, SAME, both, checklist, command};
use crate::harness::Scratch;
use crate::measure::{case, time};

pub fn run() {
    let repos = [2000, 1].map(behind_by);
    let name = "`status` with ten results that are 2,000 commits behind, beside one commit behind";
    both(case(name, SAME), 11, &repos, |s| command(s, "status"));
    let [far, _] = repos;
    both(
        case("The same, beside a target that has not moved", SAME),
        11,
        &[far, behind_by(0)],
        |s| command(s, "status"),
    );
}

fn behind_by(commits: usize) -> Scratch {
    let s = Scratch::new();
    s.host_config(NO_LIMITS);
    s.write("todo.md", checklist("T", 10));
    s.write("tenure.toml", "work.max_review = 10");
    s.commit();
    time(&mut s.tenure_command(&["run", "--", "sh", "-c", "echo x > $TENURE_ITEM"]));
    let now = jiff::Timestamp::now().as_second();
    let commit = |n: usize| {
        let from = if n == 0 { "from refs/heads/main^0\n" } else { "" };
        let change = format!("M 100644 inline src/{}\ndata <<E\n{n}\nE\n", n % 100);
        format!(
            "commit refs/heads/main\ncommitter T <t@example.invalid> {now} +0000\ndata <<E\nChange {n}\nE\n{from}{change}"
        )
    };
    s.write("../commits", String::from_iter((0..commits).map(commit)));
    s.sh("git fast-import --quiet < ../commits; git reset -q --hard").ok();
    s
}
