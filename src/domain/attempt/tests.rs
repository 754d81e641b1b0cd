use super::*;
use crate::base::error::Error;
use crate::domain::queue::{Entry, Line};
use crate::domain::worker::Checkout;

fn oid(digit: char) -> Oid {
    Oid::new(&digit.to_string().repeat(40))
}

fn result() -> Saved {
    Saved::new("refs/result".into(), oid('a'), oid('0'))
}

fn published() -> Published {
    let (commit, base) = (oid('a'), oid('0'));
    Published { branch: "tenure/A".into(), commit, base, pull: None, patch: None }
}

fn turn_alone(place: &Place, tip: Oid) -> Event {
    let entry = Entry::sample("A", place.clone());
    Event::Turn { turn: Line::of(&tip, [&entry]).turn_of(&entry), tip }
}

fn pack() -> PackId {
    PackId::of(&oid('b'))
}

fn rules(settings: &str) -> Rules {
    let target = Target { branch: "main".into(), remote: None };
    Rules::of(&Config::sample(settings), &target)
}

fn error() -> Event {
    Event::Failed(Error::failed("the disk is full").into())
}

/// The answer to an action when all goes well.
fn usual(action: &Action) -> Event {
    match action {
        Action::FindEarlierResult | Action::ReadTarget { .. } => {
            Event::Found { tip: oid('0'), earlier: None }
        }
        Action::AwaitTurn { place, .. } => turn_alone(place, oid('0')),
        Action::TakeUp { result, .. } => Event::Resumed(result.clone(), Vec::new()),
        Action::RunAgent(_) => Event::Packs(Vec::new()),
        Action::PrepareTree(_) | Action::RestoreWork { .. } => Event::Prepared(Vec::new()),
        Action::Collect { .. } => Event::Collected(result()),
        Action::FindProtected(_) => Event::Protected(None),
        Action::Scan(_) => Event::Scanned(Scan::default()),
        Action::MakePack { .. } => Event::Packed(pack()),
        Action::PrepareBranch(_) => Event::ForBranch(published(), None),
        Action::SetBranchAside => Event::Branch(Some(oid('d'))),
        Action::OpenPullRequest(_) => Event::PullRequest("pull/1".into()),
        Action::BuildCandidate { .. } => Event::Candidate(oid('c')),
        Action::LockCheckout { from, to } => Event::Checkout(Some(Checkout {
            tree: "/tree".into(),
            from: from.clone(),
            to: to.clone(),
        })),
        Action::FindInTarget(_) => Event::InTarget(true),
        Action::MoveWithLease(..) | Action::MoveBranch(_) => Event::Moved(true),
        Action::ReadStopRequest => Event::StopRequest(None),
        _ => Event::Done,
    }
}

struct Run {
    actions: Vec<Action>,
    outcome: Outcome,
}

/// Drives an attempt to its end. `unusual` gets each action's number and may answer it.
fn run(
    rules: &Rules,
    saved: Option<Saved>,
    mut unusual: impl FnMut(usize, &Action) -> Option<Event>,
) -> Run {
    let (mut stage, mut action) = begin(saved);
    let mut actions = Vec::new();
    loop {
        if let Action::End(outcome) = action {
            return Run { actions, outcome };
        }
        assert!(actions.len() < 1000, "it does not end");
        let event = unusual(actions.len(), &action).unwrap_or_else(|| usual(&action));
        actions.push(action);
        (stage, action) = next(rules, stage, event);
    }
}

/// Drives an attempt in which each action of this name gets `event`.
fn run_with(settings: &str, action: &str, event: Event) -> Run {
    run(&rules(settings), None, |_, it| (name(it) == action).then(|| event.clone()))
}

/// The variant's name. For a write to the lease, that of the change.
fn name(action: &Action) -> String {
    let text = match action {
        Action::WriteLease(change) => format!("Lease{change:?}"),
        action => format!("{action:?}"),
    };
    text.chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Run {
    fn names(&self) -> String {
        Vec::from_iter(self.actions.iter().map(name)).join(" ")
    }

    fn count(&self, action: &str) -> usize {
        self.actions.iter().filter(|it| name(it) == action).count()
    }
}

const MERGE: &str = "work = { land = 'merge', check = 'test' }";
const AUTHOR: &str =
    "FindEarlierResult PrepareTree RunAgent Collect ConfirmSettings FindProtected Scan";
const CLEANUP: &str = "ReadStopRequest SaveWork LeaseRelease RemoveTree";

#[test]
fn each_way_of_landing_has_its_order() {
    let merge = "JoinQueue AwaitTurn ConfirmSettings BuildCandidate AwaitTurn AwaitTurn TryCheckout \
                 Check AwaitTurn ConfirmWanted LockCheckout LeaseLanding RecordCheckout UploadLargeFiles";
    let publish = "ConfirmWanted PrepareBranch UploadLargeFiles MoveWithLease";
    let landed = "ReleaseCheckout FindInTarget LeaseDone";
    for (settings, middle, ending) in [
        ("", publish.to_owned(), Ending::Review),
        ("work.check = 'test'", format!("Check {publish}"), Ending::Review),
        ("work.land = 'pr'", format!("{publish} OpenPullRequest LeaseReview"), Ending::Review),
        (MERGE, format!("{merge} MoveWithLease {landed}"), Ending::Landed),
        (
            &format!("{MERGE}\nlease.store = 'other'"),
            format!("{merge} LeaseRenew MoveBranch LeaseRenew {landed}"),
            Ending::Landed,
        ),
    ] {
        let run = run(&rules(settings), None, |_, _| None);
        assert_eq!(
            (run.names(), run.outcome.ending),
            (format!("{AUTHOR} {middle} {CLEANUP}"), ending)
        );
    }
}

#[test]
fn without_a_transaction_the_lease_is_proven_just_before_the_branch_moves() {
    for (settings, ending) in [("", Ending::Review), (MERGE, Ending::Landed)] {
        let run = run_with(settings, "MoveWithLease", Event::NoTransaction);
        assert!(
            run.names().contains("MoveWithLease LeaseRenew MoveBranch Lease"),
            "{}",
            run.names()
        );
        assert_eq!(run.outcome.ending, ending);
    }
}

#[test]
fn no_agent_runs_for_a_result_that_exists() {
    for (settings, earlier, middle) in [
        (MERGE, Earlier::Landed(oid('c')), "CompleteCheckouts LeaseDone"),
        ("", Earlier::Published(published()), "Scan LeaseReview"),
        ("work.land = 'pr'", Earlier::Published(published()), "Scan OpenPullRequest LeaseReview"),
    ] {
        let found = Event::Found { tip: oid('0'), earlier: Some(earlier) };
        let run = run_with(settings, "FindEarlierResult", found);
        assert_eq!(run.names(), format!("FindEarlierResult {middle} {CLEANUP}"));
    }
    let saved = run(&rules(MERGE), Some(result()), |_, _| None);
    assert_eq!(
        (saved.count("RunAgent"), saved.count("Check"), saved.outcome.ending),
        (0, 1, Ending::Landed)
    );
}

#[test]
fn whichever_action_fails_the_work_is_saved_before_its_tree_goes_and_the_lease_is_released() {
    for settings in ["", "work.land = 'pr'", MERGE, &format!("{MERGE}\nlease.store = 'other'")] {
        let rules = rules(settings);
        for (at, failing) in run(&rules, None, |_, _| None).actions.iter().enumerate() {
            // The second is an answer that fits no action.
            for event in [
                error(),
                Event::Found { tip: oid('0'), earlier: Some(Earlier::Published(published())) },
            ] {
                let run = run(&rules, None, |number, _| (number == at).then(|| event.clone()));
                let cleanup = match failing {
                    Action::SaveWork => CLEANUP.trim_end_matches(" RemoveTree"),
                    _ => CLEANUP,
                };
                assert!(run.names().ends_with(cleanup), "{failing:?}: {}", run.names());
                assert_eq!(run.count("LeaseRelease"), 1);
            }
        }
    }
}

#[test]
fn an_error_means_what_its_stage_says() {
    for (action, ending) in [
        ("FindEarlierResult", Ending::NotStarted),
        ("PrepareTree", Ending::NotStarted),
        ("RunAgent", Ending::Error),
        ("Collect", Ending::CommitFailed),
        ("Check", Ending::Undelivered),
        ("MoveWithLease", Ending::Undelivered),
        ("LeaseRelease", Ending::Landed),
    ] {
        assert_eq!(run_with(MERGE, action, error()).outcome.ending, ending, "{action}");
    }
}

/// A person pushes during each check, until the target is at `last`.
fn run_on_a_moving_target(last: char) -> Run {
    let mut tip = '1';
    run(&rules(MERGE), None, |_, action| match action {
        Action::AwaitTurn { place, .. } => Some(turn_alone(place, oid(tip))),
        Action::BuildCandidate { base, .. } => {
            Some(Event::Candidate(Oid::new(&base.as_str().replacen(|_| true, "c", 1))))
        }
        Action::Check(_) if tip < last => {
            tip = char::from(tip as u8 + 1);
            None
        }
        Action::MoveWithLease(update, _) => Some(Event::Moved(update.old == Some(oid(tip)))),
        _ => None,
    })
}

#[test]
fn a_target_that_moves_under_every_check_is_backed_off_from_and_then_left_for_later() {
    let run = run_on_a_moving_target('9');
    assert_eq!((run.count("Check"), run.count("BackOff")), (usize::from(merge::OVERTAKEN), 3));
    assert_eq!(run.outcome.ending, Ending::Undelivered);
    assert!(run.outcome.cause.contains("faster than results can be checked"));
}

#[test]
fn the_target_moves_only_to_the_commit_that_was_just_checked() {
    let run = run_on_a_moving_target('3');
    let mut checked = None;
    for action in &run.actions {
        match action {
            Action::Check(commit) => checked = Some(commit),
            Action::MoveWithLease(update, _) => assert_eq!(checked.take(), Some(&update.new)),
            _ => {}
        }
    }
    assert_eq!((run.count("Check"), run.outcome.ending), (3, Ending::Landed));
}

#[test]
fn a_failed_check_moves_nothing() {
    for settings in [MERGE, "work.check = 'test'"] {
        let run = run_with(settings, "Check", Event::Failed(Ending::CheckFailed.because("1")));
        assert!(run.names().ends_with(&format!("CheckBase {CLEANUP}")));
        assert_eq!(run.outcome.ending, Ending::CheckFailed);
    }
}

/// Drives an attempt whose checks, of the result or the base, fail this often and then pass.
fn run_with_failures(settings: &str, mut failures: usize, tip: char) -> Run {
    run(&rules(settings), None, |_, action| match action {
        Action::Check(_) | Action::CheckBase(_) => {
            failures = failures.checked_sub(1)?;
            Some(Event::Failed(Ending::CheckFailed.because("1")))
        }
        Action::ReadTarget { .. } => Some(Event::Found { tip: oid(tip), earlier: None }),
        Action::Rebase { base, .. } => {
            Some(Event::Collected(Saved { base: base.clone(), ..result() }))
        }
        _ => None,
    })
}

#[test]
fn a_result_is_blamed_only_after_its_reruns_and_a_base_that_passes() {
    use Ending::{CheckFailed, Landed, Review, Undelivered};
    for (more, failures, tip, steps, ending) in [
        ("check_base = false", 1, '0', "Check ReadStopRequest", CheckFailed),
        ("check_reruns = 2", 2, '0', "Check Check Check AddFlags ConfirmWanted", Review),
        ("check_reruns = 1", 2, '0', "Check Check CheckBase ReadStopRequest", CheckFailed),
        ("land = 'merge'", 2, '0', "Check AwaitTurn CheckBase ReadStopRequest", Undelivered),
        ("land = 'merge', check_reruns = 1", 1, '0', "Check Check AddFlags", Landed),
        ("jobs = 1", 2, '0', "Check CheckBase ReadTarget ReadStopRequest", Undelivered),
        ("jobs = 1", 2, '1', "Check CheckBase ReadTarget Rebase Scan Check ConfirmWanted", Review),
        ("jobs = 1", 9, '1', "Rebase Scan Check CheckBase ReadStopRequest", Undelivered),
    ] {
        let run = run_with_failures(&format!("work = {{ check = 'test', {more} }}"), failures, tip);
        assert!(run.names().contains(steps), "{more}: {}", run.names());
        assert_eq!(run.outcome.ending, ending, "{more}");
    }
}

#[test]
fn the_users_tree_follows_even_if_moving_the_target_seemed_to_fail() {
    let run = run_with(MERGE, "MoveWithLease", error());
    assert!(run.names().ends_with(&format!("MoveWithLease ReleaseCheckout {CLEANUP}")));
}

#[test]
fn a_push_that_the_target_does_not_show_is_not_done() {
    let run = run_with(MERGE, "FindInTarget", Event::InTarget(false));
    assert_eq!((run.count("LeaseDone"), run.outcome.ending), (0, Ending::Undelivered));
    assert_eq!(run.count("MoveWithLease"), usize::from(merge::MOVES));
}

#[test]
fn a_branch_is_set_aside_before_it_is_replaced_and_not_for_ever() {
    let run = run_with("", "MoveWithLease", Event::Moved(false));
    let old = |action: &Action| match action {
        Action::MoveWithLease(update, _) => Some(update.old.clone()),
        _ => None,
    };
    assert_eq!(
        Vec::from_iter(run.actions.iter().filter_map(old)),
        [None, Some(oid('d')), Some(oid('d'))]
    );
    assert_eq!(run.outcome.ending, Ending::Undelivered);
}

#[test]
fn packs_send_an_item_to_a_person_whatever_the_way_of_landing() {
    let protected = run_with(MERGE, "FindProtected", Event::Protected(Some("tenure.toml".into())));
    assert_eq!(
        protected.names(),
        format!("{AUTHOR} LeaseReview {CLEANUP}").replace("Scan", "MakePack")
    );

    let beside = run_with(MERGE, "RunAgent", Event::Packs(vec![pack()]));
    assert_eq!(beside.outcome, Ending::Review.because(format!("tenure/A, pack {}", pack())));

    let alone = run(&rules(MERGE), None, |_, action| match action {
        Action::RunAgent(_) => Some(Event::Packs(vec![pack()])),
        Action::Collect { .. } => Some(Event::Failed(Ending::NoChange.because(""))),
        _ => None,
    });
    assert_eq!(alone.outcome, Ending::Review.because(format!("pack {}", pack())));
}

#[test]
fn a_request_to_stop_is_the_outcome_unless_the_item_got_finished() {
    let stop = Ending::Stopped.because("by a person");
    assert_eq!(
        run_with(MERGE, "ReadStopRequest", Event::StopRequest(Some(stop.clone()))).outcome.ending,
        Ending::Landed
    );
    let run = run(&rules(MERGE), None, |_, action| match action {
        Action::RunAgent(_) => Some(Event::Failed(Ending::Killed.because("a signal"))),
        Action::ReadStopRequest => Some(Event::StopRequest(Some(stop.clone()))),
        _ => None,
    });
    assert!(run.actions.contains(&Action::WriteLease(LeaseChange::Release(stop))));
}

#[test]
fn uncommitted_work_is_committed_with_no_agent_and_is_never_delivered_as_it_is() {
    let work = || Some(Saved { commit: oid('e'), uncommitted: true, ..result() });
    let resumed = run(&rules(MERGE), work(), |_, _| None);
    assert!(
        resumed.names().starts_with("FindEarlierResult TakeUp RestoreWork Collect ConfirmSettings")
    );
    assert!(resumed.actions.contains(&Action::FindProtected(result())));
    assert_eq!((resumed.count("RunAgent"), resumed.outcome.ending), (0, Ending::Landed));
    for (failing, ending) in
        [("RestoreWork", Ending::NotStarted), ("Collect", Ending::CommitFailed)]
    {
        let run = run(&rules(MERGE), work(), |_, it| (name(it) == failing).then(error));
        assert!(run.names().ends_with(&format!("{failing} {CLEANUP}")));
        assert_eq!(run.outcome.ending, ending);
    }
}
