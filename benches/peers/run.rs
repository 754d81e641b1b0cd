//! What Tenure adds to each item, beside a shell loop that does the same with git alone.

use crate::harness::Scratch;
use crate::measure::{case, time};

const ITEMS: u32 = 40;

pub fn run() {
    let scratch = || {
        let s = Scratch::new();
        s.write("todo.md", (1..=ITEMS).map(|n| format!("- [ ] T-{n}: Item\n")).collect::<String>());
        s.write("tenure.toml", "work.max_review = 1000");
        s.git(&["config", "user.name", "Test"]);
        s.git(&["config", "user.email", "test@example.invalid"]);
        s.commit();
        s
    };
    let write = "echo done > file";
    let by_hand = format!(
        "set -e; for n in $(seq {ITEMS}); do git worktree add -q -b item-$n ../tree
         (cd ../tree; sh -c '{write}'; git add -A; git commit -qm item); git worktree remove ../tree; done"
    );
    case(
        "An item, beside a shell loop of `worktree add`, a write, a commit and `worktree remove`",
        3.0,
    )
    .times(
        5,
        || {
            let s = scratch();
            let took = time(&mut s.tenure_command(&["run", "-j", "1", "--", "sh", "-c", write]));
            assert_eq!(s.git(&["branch", "--list", "tenure/*"]).lines().count(), ITEMS as usize);
            took / ITEMS
        },
        || time(scratch().command("sh").args(["-c", &by_hand])) / ITEMS,
    );
}
