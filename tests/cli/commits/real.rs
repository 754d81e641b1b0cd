//! The real hook managers, git-crypt and ssh-agent. `.ci/projects` installs them and runs these.

use super::{NOTE, files, message, project, runs};
use crate::harness::{Ran, Running, Scratch, until};

/// Runs `tenure run` after the shell commands in `before`, and checks that the user's git
/// configuration and hooks stay byte for byte the same.
fn run(s: &Scratch, before: &str) -> Ran {
    let read = || {
        let find = r#"find .git/config .git/hooks "$(git rev-parse --git-path hooks)""#;
        s.sh(&format!("{find} -printf '%p %m\\n' -type f -exec sha256sum {{}} ';'")).ok().stdout
    };
    let as_it_was = read();
    let ran = s.sh(&format!("{before}\ntenure run"));
    assert_eq!(read(), as_it_was);
    ran
}

fn commit_unchecked(s: &Scratch) {
    s.sh("git add -A; git -c core.hooksPath=/dev/null commit -qm 'chore: set up'").ok();
}

const PRE_COMMIT: &str = r#"
default_install_hook_types: [pre-commit, commit-msg]
repos:
  - repo: local
    hooks:
      - {id: trim, name: trim, language: system, entry: "sed -i 's/ *$//'", files: txt$, stages: [pre-commit]}
      - {id: lint, name: lint, language: system, entry: python-linter, files: py$, stages: [pre-commit]}
      - {id: type, name: type, language: system, entry: "grep -qE '^(feat|chore): '", stages: [commit-msg]}
"#;

#[test]
#[ignore = "needs pre-commit; .ci/projects runs it"]
fn pre_commit_fixes_files_whether_the_user_or_setup_installed_it() {
    for (by_user, work) in [("pre-commit install", ""), ("true", "setup = 'pre-commit install'")] {
        let s = project("echo 'note  ' > note.txt; echo >> todo.md; touch old.bat", work);
        s.write("old.bat", "one\r\n");
        s.write(".pre-commit-config.yaml", PRE_COMMIT);
        commit_unchecked(&s);
        s.write(".gitattributes", "*.bat text eol=crlf\n");
        s.sh(&format!("git add .gitattributes; git commit -qm 'chore: rules'; {by_user}")).ok();
        run(&s, "").ok();
        assert_eq!(s.sh("git show tenure/A-1:note.txt").stdout, "note\n");
        assert_eq!((&*files(&s), runs(&s)), ("note.txt", 1));
        assert!(message(&s).starts_with("chore: "));
    }
}

#[test]
#[ignore = "needs pre-commit; .ci/projects runs it"]
fn a_tool_that_pre_commit_lacks_costs_no_second_agent() {
    let s = project("echo pass > new.py", "");
    s.write(".pre-commit-config.yaml", PRE_COMMIT);
    commit_unchecked(&s);
    s.sh("pre-commit install").ok();
    run(&s, "").exits(1).prints("with no agent");
    run(&s, "mkdir $S/bin; ln -s /bin/true $S/bin/python-linter; PATH=$PATH:$S/bin").ok();
    assert_eq!((&*files(&s), runs(&s)), ("new.py", 1));
}

#[test]
#[ignore = "needs husky and commitlint; .ci/projects runs it"]
fn commitlint_under_husky_accepts_the_message() {
    let link = format!("ln -s {} node_modules", std::env::var("TENURE_TEST_NODE_MODULES").unwrap());
    let long = "word ".repeat(40);
    let folds = format!(
        "for n in 1 2; do echo $n > note.txt; git add note.txt; git commit -qnm \"WIP $n\" -m '{long}'; done"
    );
    for (agent, setup) in
        [(NOTE, link.clone()), (&*folds, format!("{link}; node_modules/.bin/husky"))]
    {
        let s = project(agent, &format!("setup = '{setup}'"));
        s.write("todo.md", format!("- [ ] A-1: API Notes Need {long}.\n"));
        s.write(".gitignore", "node_modules/\n");
        s.write(".commitlintrc.json", r#"{"extends": ["@commitlint/config-conventional"]}"#);
        s.write(".husky/commit-msg", r#"commitlint --edit "$1""#);
        commit_unchecked(&s);
        s.sh(&format!("{link}; node_modules/.bin/husky")).ok();
        run(&s, "").ok();
        s.sh("node_modules/.bin/commitlint --strict --from main --to tenure/A-1").ok();
        assert!(message(&s).starts_with("chore: api Notes"), "{}", message(&s));
        assert_eq!((&*files(&s), runs(&s)), ("note.txt", 1));
    }
}

#[test]
#[ignore = "needs lefthook; .ci/projects runs it"]
fn lefthook_runs_and_does_not_replace_the_users_hooks() {
    let config = r#"
pre-commit:
  commands:
    trim: {glob: "*.txt", run: "sed -i 's/ *$//' {staged_files}", stage_fixed: true}
commit-msg:
  commands:
    type: {run: "grep -q '^chore: ' {1}"}
"#;
    let own_hook = "install /bin/true .git/hooks/pre-commit";
    for (by_user, work) in [(own_hook, "setup = 'lefthook install'"), ("lefthook install", "")] {
        let s = project("echo 'note  ' > note.txt", work);
        s.write("lefthook.yml", config);
        commit_unchecked(&s);
        s.sh(by_user).ok();
        run(&s, "").ok();
        assert_eq!(s.sh("git show tenure/A-1:note.txt").stdout, "note\n");
        assert!(message(&s).starts_with("chore: ") && runs(&s) == 1);
    }
}

#[test]
#[ignore = "needs git-crypt; .ci/projects runs it"]
fn git_crypt_shows_the_agent_plain_text_and_encrypts_its_result() {
    let s = project("cp old.secret new.secret", "check = 'grep -q hidden old.secret'");
    s.sh("git-crypt init").ok();
    s.write(".gitattributes", "*.secret filter=git-crypt diff=git-crypt\n");
    s.write("old.secret", "hidden\n");
    s.commit();
    run(&s, "").ok();
    s.sh("git cat-file blob tenure/A-1:new.secret | grep -aq GITCRYPT").ok();
    assert_eq!(s.git(&["cat-file", "--filters", "tenure/A-1:new.secret"]), "hidden");
    assert_eq!(files(&s), "new.secret");
}

#[test]
#[ignore = "needs ssh-agent; .ci/projects runs it"]
fn the_result_is_signed_through_ssh_agent_once_it_has_the_key() {
    let s = project(
        &format!("test -z \"$SSH_AUTH_SOCK\" && {NOTE}; git add -A; git commit -qm Mine"),
        "",
    );
    let _agent =
        Running::start(s.command("ssh-agent").args(["-D", "-a"]).arg(s.root.join("socket")));
    until("ssh-agent listens", || s.root.join("socket").exists());
    s.sh(r#"ssh-keygen -q -t ed25519 -N '' -f $S/key; echo "* $(cat $S/key.pub)" > $S/signers
        git config commit.gpgsign true; git config gpg.format ssh
        git config user.signingkey "key::$(cat $S/key.pub)"
        git config gpg.ssh.allowedSignersFile $S/signers"#)
        .ok();
    let socket = "export SSH_AUTH_SOCK=$S/socket";
    run(&s, socket).exits(1).prints("could not be signed");
    run(&s, &format!("{socket}; ssh-add -q $S/key")).ok();
    s.git(&["verify-commit", "tenure/A-1"]);
    assert_eq!(
        (&*message(&s), runs(&s)),
        ("Mine\n\nTenure-Title: f54bd84f342399a8\nTenure-Item: A-1 1", 1)
    );
}
