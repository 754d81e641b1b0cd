//! `tenure top`, and colour, in a real terminal.

use crate::fleet::WAITS;
use crate::harness::{Scratch, ran, until};

/// A tmux server of the test's own, which ends with the scratch directory.
struct Terminal<'a>(&'a Scratch);

impl Terminal<'_> {
    fn open<'a>(s: &'a Scratch, script: &str) -> Terminal<'a> {
        let script = format!("{script}; echo exited $?; exec cat");
        Terminal(s).tmux(&["new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", &script]);
        Terminal(s)
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        ran(tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root.join("tmux")).args(args))
            .ok()
            .stdout
    }

    #[track_caller]
    fn after(&self, key: &str, text: &str) {
        self.tmux(&["send-keys", key]);
        self.shows(text);
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        until(text, || self.tmux(&["capture-pane", "-p"]).contains(text));
    }
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_top_pauses_stops_retries_resizes_and_tidies_up() {
    let s = Scratch::project("A-1", &format!("printf 'hello \\033[2J\\n'; {WAITS}"), "");
    let _run = s.spawn(&["run"]);
    s.started(1);
    let top = Terminal::open(&s, r#"stty -g > "$S/before"; tenure top && stty -g > "$S/after""#);
    top.shows(r"hello \u{1b}[2J");
    top.after("p", "paused since");
    for (columns, rows) in [("1", "1"), ("9", "3"), ("40", "6"), ("100", "30")] {
        top.tmux(&["resize-window", "-x", columns, "-y", rows]);
        top.after("j", if columns == "1" { "q" } else { "tenure" });
    }
    top.after("s", "Stop w-1 on A-1? y/n");
    top.after("y", "> A-1  parked");
    top.after("r", "> A-1  ready");
    top.after("p", "Resumed.");
    top.after("q", "exited 0");
    assert_eq!(s.read("before"), s.read("after"));
    assert_eq!(top.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_there_is_colour_unless_it_is_declined() {
    for (variable, coloured) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        let s = Scratch::new();
        let terminal = Terminal::open(&s, &format!("tenure pause; {variable} tenure status"));
        terminal.shows("exited 0");
        assert_eq!(terminal.tmux(&["capture-pane", "-pe"]).contains('\x1b'), coloured);
    }
}

#[test]
fn without_a_terminal_top_names_what_scripts_can_use() {
    Scratch::new().tenure(&["top"]).exits(2).says("tenure status --json");
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_review_and_top_have_a_key_for_each_decision() {
    let agent = r#"cat > $S/prompt-$TENURE_ITEM; echo new > $TENURE_ITEM.txt; printf 'Said \033[2J\n'
        [ $TENURE_ITEM != Q ] || tenure ask 'Which port?'"#;
    let s = Scratch::lettered("A B C D E Q", agent, "");
    s.run().ok();
    let screen = Terminal::open(&s, "tenure review; tenure top");
    screen.shows("Which port?");
    screen.after("w", "Answer Q");
    screen.after("8080", "8080_");
    screen.after("Enter", "Q is answered");
    screen.shows(r"Said \u{1b}[2J");
    assert!(screen.tmux(&["capture-pane", "-pe"]).contains("m+new"), "the diff has no colour");
    screen.after("a", "result  B");
    screen.after("s", "result  C");
    screen.after("e", "Revise C");
    screen.after("Enter", "the message is empty");
    screen.after("e", "Revise C");
    // As keys, the second line would skip one result and accept the next.
    screen.tmux(&["set-buffer", "Shorter.\nAlso add tests."]);
    screen.tmux(&["paste-buffer", "-p"]);
    screen.shows("Shorter. Also add tests._");
    screen.after("Enter", "result  D");
    screen.after("x", "Reject D");
    screen.after("Enter", "result  E");
    screen.after("q", "Queue (5)");
    assert_eq!(s.states(), "A:done B:review C:ready D:parked E:review Q:ready");
    screen.after("NPage", "The agent's last message on E");
    screen.after("a", "Accept E? y/n");
    screen.after("y", "E landed");
    screen.after("q", "exited 0");
}
