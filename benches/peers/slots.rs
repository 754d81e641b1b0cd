//! What a slot's cache saves: runs of `setup`, and checkouts of a large repository.

use crate::harness::Scratch;
use crate::measure::{case, time};

const CACHED: &str = "[work]\nmax_review = 1000\ncache = ['deps']\nsetup_inputs = ['README']\n";
const FILES: u32 = 50_000;
/// In each round on the large repository.
const ITEMS: u32 = 5;

pub fn run() {
    count_setups();
    large_repository();
}

fn backlog(items: u32) -> String {
    (1..=items).map(|n| format!("- [ ] T-{n}: Item\n")).collect()
}

fn count_setups() {
    let s = Scratch::new();
    s.write("todo.md", backlog(20));
    let steps = r#"setup = 'echo >> "$HOME/setups"; mkdir -p deps'"#;
    s.write("tenure.toml", format!("{CACHED}{steps}\ncheck = 'test -d deps'\n"));
    s.commit();
    s.tenure(&["run", "-j", "2", "--", "sh", "-c", "echo done > file"]).ok();
    assert_eq!(s.git(&["branch", "--list", "tenure/*"]).lines().count(), 20);
    case("Runs of `setup` for 20 items on two jobs, with `cache`", 9.0)
        .alone("", s.read("setups").lines().count() as f64);
}

fn large_repository() {
    let s = Scratch::new();
    for n in 0..FILES {
        s.write(format!("src/{}/{n}.txt", n / 100), format!("file {n}\n"));
    }
    s.write("tenure.toml", CACHED);
    s.write(".gitignore", "todo.md\n");
    s.git(&["config", "gc.auto", "0"]);
    s.commit();
    s.git(&["gc", "-q"]);
    let mut items = 0;
    let mut round = || {
        items += ITEMS;
        s.write("todo.md", backlog(items));
        let took =
            time(&mut s.tenure_command(&["run", "-j", "1", "--", "sh", "-c", "echo done > file"]));
        assert_eq!(s.git(&["branch", "--list", "tenure/*"]).lines().count(), items as usize);
        took / ITEMS
    };
    // This fills the slot.
    round();
    let fresh = "git worktree add -q --detach ../tree && git worktree remove ../tree";
    case("An item in a warm slot among 50,000 files, beside `worktree add` and `remove`", 0.5)
        .times(3, round, || time(s.command("sh").args(["-c", fresh])));
}
