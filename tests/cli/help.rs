//! Help, completions and manual pages, through the binary.

use crate::harness::{Scratch, ran};

#[test]
fn a_newcomer_sees_one_screen_and_help_describes_the_rest() {
    let s = Scratch::new();
    let bare = s.tenure(&[]).exits(2).says("Start here:").says("lock, lease");
    assert!(
        bare.stderr.lines().count() <= 24 && !bare.stderr.contains("one at a time"),
        "{bare:?}"
    );
    assert_eq!(s.tenure(&["-h"]).ok().stdout, bare.stderr);
    for all in ["--help", "help"] {
        s.tenure(&[all]).ok().prints("Start here:").prints("one at a time");
    }
}

#[test]
fn each_way_to_ask_shows_just_that_commands_examples() {
    let s = Scratch::new();
    for ask in [["lock", "status", "-h"], ["lock", "status", "--help"], ["help", "lock", "status"]]
    {
        let help = s.tenure(&ask).ok().prints("Examples:").prints("  tenure lock status deploy");
        assert!(!help.stdout.contains("tenure lock run"));
    }
    s.tenure(&["stauts"]).exits(2).says("'status'");
}

#[test]
fn help_is_styled_only_where_that_is_wanted() {
    let s = Scratch::new();
    let styled = |variables: &[&str]| {
        let mut command = s.tenure_command(&["--help"]);
        ran(command.envs(variables.iter().map(|name| (name, "1")))).ok().stdout.contains('\x1b')
    };
    assert!(styled(&["CLICOLOR_FORCE"]));
    assert!(!styled(&[]) && !styled(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let s = Scratch::new();
    for args in [&["--help"][..], &["completions", "zsh"], &["man"], &["init", "--print"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = s.bare_command(args).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
}

#[test]
fn bash_completes_commands_and_options_but_not_tenures_own_processes() {
    let s = Scratch::new();
    let complete = |words: &str| {
        let script = format!(
            r#"source <(tenure completions bash); COMP_WORDS=({words})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _tenure tenure "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[*]}}""#
        );
        ran(s.command("bash").args(["-c", &script])).ok().stdout
    };
    assert_eq!(complete("tenure dis"), "dispatch\n");
    assert_eq!(complete("tenure lease claim --ow"), "--owner\n");
    assert_eq!(complete("tenure dae"), "\n");
}

#[test]
fn every_command_has_a_manual_page_with_its_examples() {
    let s = Scratch::new();
    s.tenure(&["man", "--dir", "../man1"]).ok();
    let page = s.read("man1/tenure-lease-claim.1");
    assert!(page.contains(r"\-\-owner") && page.contains(".SH EXAMPLES"), "{page}");
    assert_eq!(s.tenure(&["man", "lease", "claim"]).ok().stdout, page);
    assert!(s.read("man1/tenure.1").contains(r"tenure\-init"));
    assert_eq!(s.read("man1/tenure-worker.1"), "");
    s.tenure(&["man", "nothing"]).exits(2).says("no command `nothing`");
}
