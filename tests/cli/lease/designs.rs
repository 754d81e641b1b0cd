//! The promises as scenarios, each run on Tenure and on a design that is known to break it.

use super::{intercepting, overtaken, sleeper, token};
use crate::harness::{Running, Scratch, Signal, alive, ran, until};

/// A small lease tool with Tenure's arguments. It keeps every promise but for the flaw in `$1`.
const MODEL: &str = r#"
flaw=$1 ref=refs/lease/X
old=$(git rev-parse -q --verify $ref)
if [ "$flaw" = separate-logbook ]; then record=$(cat "$S/book"); else record=$(git cat-file blob "$old"); fi
if [ "$2" = release ]; then
    [ "$flaw" = release-by-path ] && exec git update-ref -d $ref
    [ "${record#* }" = "$4" ] && git update-ref -d $ref "$old" || exit 75
    exit 0
fi
if [ -n "$old" ]; then
    [ -n "$record" ] || exit 75
    # The scenarios give a TTL of zero, so to this flaw every lease is old.
    [ "$flaw" != steal-by-age ] && grep -qs '^State:.[^Z]' "/proc/${record% *}/status" && exit 75
    [ "$flaw" = judge-then-unlink ] && git update-ref -d $ref && old=
fi
new=$(echo "$6 $$" | git hash-object -w --stdin)
git update-ref $ref "$new" "$old" || exit 75
echo "$6 $$" >"$S/book"
printf 'X\t%s\n' $$
"#;

fn claim(tool: &str, owner: &Running) -> String {
    format!("{tool} claim --ttl 0s --owner {} X", owner.pid())
}

/// Leaves it unreaped.
fn kill(process: &Running) {
    process.signal(Signal::KILL);
    until("the holder is dead", || !alive(process.pid()));
}

/// The scenario says whether the promise was kept. The sound model shows that it is the flaw, and
/// nothing else about the model, that the scenario catches.
fn tells_apart(flaw: &str, scenario: fn(&Scratch, &str) -> bool) {
    let model = |flaw| format!("sh \"$S/model\" {flaw}");
    for (tool, keeps) in
        [("tenure lease".into(), true), (model("none"), true), (model(flaw), false)]
    {
        let s = Scratch::new();
        s.write(s.root.join("model"), MODEL);
        assert_eq!(scenario(&s, &tool), keeps, "{tool}");
    }
}

#[test]
fn a_live_holder_is_never_robbed_even_while_suspended() {
    tells_apart("steal-by-age", |s, tool| {
        let (holder, rival) = (sleeper(s), sleeper(s));
        s.sh(&claim(tool, &holder)).ok();
        holder.signal(Signal::STOP);
        s.sh(&claim(tool, &rival)).code == 75
    });
}

#[test]
fn a_dead_holder_even_an_unreaped_one_is_replaced_at_once_by_exactly_one() {
    tells_apart("judge-then-unlink", |s, tool| {
        let (holder, slow, quick) = (sleeper(s), sleeper(s), sleeper(s));
        s.sh(&claim(tool, &holder)).ok();
        kill(&holder);
        let overtake = || drop(s.sh(&claim(tool, &quick)).ok());
        overtaken(s, "update-ref", &claim(tool, &slow), overtake).code == 75
    });
}

#[test]
fn a_release_cannot_remove_a_successors_claim() {
    tells_apart("release-by-path", |s, tool| {
        let (holder, successor) = (sleeper(s), sleeper(s));
        let release =
            format!("{tool} release --token {} X", token(&s.sh(&claim(tool, &holder)).ok()));
        let during = overtaken(s, "update-ref", &release, || {
            kill(&holder);
            s.sh(&claim(tool, &successor)).ok();
        });
        let after = s.sh(&release);
        (during.code, after.code) == (75, 75) && !s.git(&["for-each-ref", "refs/lease"]).is_empty()
    });
}

#[test]
fn a_kill_just_after_the_ref_is_written_strands_nothing() {
    tells_apart("separate-logbook", |s, tool| {
        let (holder, successor) = (sleeper(s), sleeper(s));
        let crash = r#"git "$@"; kill -KILL $PPID"#;
        ran(&mut intercepting(s, "update-ref", crash, &claim(tool, &holder))).exits(137);
        s.git(&["rev-parse", "--verify", "refs/lease/X"]);
        kill(&holder);
        s.sh(&claim(tool, &successor)).code == 0
    });
}
