//! What `land = "merge"` adds to an item, beside the git commands that a landing consists of.

use std::time::Duration;

use crate::harness::Scratch;
use crate::measure::{case, figure, milliseconds, shown, time};

const ITEMS: u32 = 25;

/// For each prepared commit: read the target, look for the trailer, try the checkout, record the
/// intent, move target and lease together, update the tree, read the target, record done.
const BY_HAND: &str = r#"set -e; empty=$(git mktree < /dev/null)
for new in $(git rev-list --reverse main..results); do
  old=$(git rev-parse main); git log --format=%H --fixed-strings --grep=Tenure-Item -1 main
  git read-tree -n -m -u $old $new
  git update-ref refs/lease/item $(git commit-tree -m landing $empty)
  printf 'update refs/lease/item %s\nupdate refs/heads/main %s %s\n' $(git commit-tree -m fence $empty) $new $old | git update-ref --stdin
  git read-tree -m -u $old $new
  git merge-base --is-ancestor $new main
  git update-ref refs/lease/item $(git commit-tree -m done $empty)
done"#;

const UNFENCED: &str = "set -e; for new in $(git rev-list --reverse main..results); do git merge -q --ff-only $new; done";

pub fn run() {
    let worked = |land: &str| {
        let s = Scratch::new();
        s.write("todo.md", (1..=ITEMS).map(|n| format!("- [ ] T-{n}: Item\n")).collect::<String>());
        s.write("tenure.toml", format!("work = {{ land = '{land}', max_review = 1000 }}"));
        s.commit();
        time(&mut s.tenure_command(&["run", "-j", "1", "--", "sh", "-c", "echo x > $TENURE_ITEM"]))
    };
    let by_hand = |script: &str| {
        let s = Scratch::new();
        s.sh(&format!(
            "git config user.name T; git config user.email t@t; git switch -qc results
             for n in $(seq {ITEMS}); do echo x > $n; git add $n; git commit -qm $n; done; git switch -q main"
        ))
        .ok();
        time(s.command("sh").args(["-c", script])) / ITEMS
    };
    let added = || -> Duration { worked("merge").saturating_sub(worked("branch")) / ITEMS };
    case("What `land = \"merge\"` adds to an item, beside its steps in bare git", 2.0).times(
        5,
        added,
        || by_hand(BY_HAND),
    );
    let unfenced = shown(milliseconds(by_hand(UNFENCED)), "ms");
    figure("For scale, a `git merge --ff-only` with no lease and no fence", &unfenced);
}
