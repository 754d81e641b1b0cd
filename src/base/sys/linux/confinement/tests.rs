use super::*;

type Change = fn(&mut Confinement);

fn plain() -> Confinement {
    let namespaces = ["mnt", "net"].map(|kind| (kind.to_owned(), "1".to_owned()));
    Confinement {
        namespaces: Some(namespaces.into()),
        groups: ["100".to_owned()].into(),
        capabilities: [0, u64::MAX, 0, 0],
        labels: vec!["unconfined".into()],
        ..Confinement::default()
    }
}

fn with(change: Change) -> Confinement {
    let mut confinement = plain();
    change(&mut confinement);
    confinement
}

fn enter(confinement: &mut Confinement, kind: &str) {
    confinement.namespaces.as_mut().unwrap().insert(kind.into(), "2".into());
}

#[test]
fn a_sandbox_is_missed_only_by_the_process_that_is_outside_it() {
    let changes: [Change; 5] = [
        |it| it.first_mount = "another".into(),
        |it| it.seccomp_filters = 1,
        |it| it.no_new_privileges = true,
        |it| it.capabilities[1] = 0,
        |it| it.labels = vec!["firejail-default (enforce)".into()],
    ];
    for (inside, outside) in changes.map(|change| (with(change), plain())) {
        assert!(!inside.is_like(plain(), || None) && !outside.is_like(inside.clone(), || None));
        let missing = inside.missing_in(&outside, Some(&outside));
        assert!(matches!(missing, Some(Sandbox(_))), "{inside:?}");
        assert_eq!(outside.missing_in(&inside, Some(&outside)), None, "{inside:?}");
    }
}

#[test]
fn a_process_in_other_namespaces_or_with_hidden_ones_counts_as_outside() {
    let changes: [Change; 3] =
        [|it| it.namespaces = None, |it| enter(it, "net"), |it| it.user_map = "0 1000 1".into()];
    for other in changes.map(with) {
        assert!(matches!(plain().missing_in(&other, None), Some(Sandbox(_))), "{other:?}");
        assert!(!plain().is_like(other, || None));
    }
}

#[test]
fn what_ordinary_terminals_differ_in_is_no_sandbox() {
    let changes: [Change; 7] = [
        |it| it.cgroups = "0::/user.slice/session-2.scope".into(),
        |it| it.labels = vec!["vscode (unconfined)".into()],
        |it| it.scheduling = vec!["200".into()],
        |it| it.groups.clear(),
        |it| it.conditions.umask = 0o77,
        |it| it.conditions.limits = [("limit on processes", 100)].into(),
        |it| it.capabilities[2] = WAKE_ALARM,
    ];
    for other in changes.map(with) {
        for missing in [plain().missing_in(&other, None), other.missing_in(&plain(), None)] {
            assert!(!matches!(missing, Some(Sandbox(_))), "{other:?}");
        }
    }
    let local_login = with(|it| (it.capabilities[0], it.namespaces) = (WAKE_ALARM, None));
    assert_eq!(plain().missing_in(&local_login, None), None);
    let after_newgrp = with(|it| (it.primary_groups, it.namespaces) = ("7".into(), None));
    assert_eq!(plain().missing_in(&after_newgrp, None), Some(Limit("set of groups")));
}

#[test]
fn another_cgroup_is_not_alike_and_another_umask_is() {
    assert!(!plain().is_like(with(|it| it.cgroups = "0::/other".into()), || None));
    assert!(plain().is_like(with(|it| it.conditions.umask = 0o77), || None));
}

#[test]
fn seccomp_filters_count_as_the_same_only_if_the_whole_container_has_them() {
    let filtered = with(|it| it.seccomp_filters = 1);
    assert!(filtered.is_like(filtered.clone(), || Some(filtered.clone())));
    assert!(!filtered.is_like(filtered.clone(), || Some(plain())));
    let uncounted = with(|it| it.seccomp_filters = u64::MAX);
    assert!(!uncounted.is_like(uncounted.clone(), || Some(uncounted.clone())));
}
