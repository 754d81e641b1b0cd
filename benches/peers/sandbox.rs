//! What the sandbox adds to a step and to an item.

use std::time::Duration;

use crate::harness::Scratch;
use crate::measure::{case, time};

const ITEMS: u32 = 20;
const BARE: [&str; 12] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--new-session",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "true",
];

pub fn run() {
    let scratch = |enabled: bool| {
        let s = Scratch::new();
        s.write("todo.md", (1..=ITEMS).map(|n| format!("- [ ] T-{n}: Item\n")).collect::<String>());
        s.write("tenure.toml", format!("work.max_review = 1000\nsandbox.enabled = {enabled}"));
        [".ssh/id", ".aws/config"].iter().for_each(|file| s.write(s.root.join(file), "made up"));
        s.commit();
        s
    };
    // A dispatch is one step, and runs no git in its tree. Its trial start counts as a second step.
    let step = |s: &Scratch| {
        time(&mut s.tenure_command(&["dispatch", "--wait", "--prompt", "Go", "--", "true"]))
    };
    let [on, off] = [true, false].map(scratch);
    case("What the sandbox adds to a step, beside `bwrap true`", 2.0).needs("bwrap").times(
        41,
        || step(&on).saturating_sub(step(&off)) / 2,
        || time(on.command("bwrap").args(BARE)),
    );
    let item = |enabled| -> Duration {
        let args = ["run", "-j", "1", "--", "sh", "-c", "echo done > file"];
        time(&mut scratch(enabled).tenure_command(&args)) / ITEMS
    };
    case("An item with an instant agent in the sandbox, beside one outside", 1.5)
        .needs("bwrap")
        .times(5, || item(true), || item(false));
}
