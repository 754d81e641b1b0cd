//! Which items start.

use super::*;
use crate::domain::admission::Limit;
use crate::domain::refusal::{self, Refusal};

fn settled(id: &str, state: LeaseState) -> (ItemId, Lease) {
    let mut record = Record::new(id.parse().unwrap(), "r", Holder::Detached, Duration::ZERO);
    (record.state, record.renewed_at) = (state, NOW);
    (record.item.clone(), Lease::Settled(record.into()))
}

fn taken(id: &str, role: &str) -> (ItemId, Lease) {
    (id.parse().unwrap(), Lease::Taken { role: role.into(), by: String::new() })
}

fn planned(
    config: &str,
    items: &[Item],
    leases: &[(ItemId, Lease)],
    room: usize,
) -> (String, Plan) {
    let (config, leases) = (Config::sample(config), leases.iter().cloned().collect());
    let facts = Facts {
        items,
        leases: &leases,
        postponed: &HashMap::new(),
        work: &Default::default(),
        config: &config,
        now: NOW,
    };
    let limit = |left| Limit { left, then: Refusal::new(refusal::Reason::Capacity, "full", "") };
    let plan = plan(
        &facts,
        &standings(&facts),
        0,
        &Room {
            workers: limit(room),
            launches: limit(99),
            ..Room::of(&Default::default(), &Default::default())
        },
    );
    let started =
        plan.start.iter().map(|start| format!("{}:{}", items[start.index].id, start.role));
    (started.collect::<Vec<_>>().join(" ").replace(":default", ""), plan)
}

fn items(ids: &str) -> Vec<Item> {
    ids.split(' ').map(Item::sample).collect()
}

#[test]
fn the_top_items_start_until_the_jobs_or_the_host_are_full() {
    let (started, plan) = planned("work.jobs = 2", &items("A B C D"), &[taken("A", "x")], 9);
    assert_eq!((&*started, plan.reason), ("B C", Reason::Jobs(2)));
    let (started, plan) = planned("", &items("A B"), &[], 1);
    assert_eq!((&*started, &*plan.reason.to_string()), ("A", "full"));
}

#[test]
fn only_a_dependency_that_is_done_releases_its_item() {
    let mut all = items("closed landed review skipped A B C D E");
    (all[0].status, all[3].status) = (Status::Done, Status::Skipped(String::new()));
    for (item, on) in all[4..].iter_mut().zip(["closed", "landed", "review", "skipped", "unknown"])
    {
        item.depends_on = vec![on.parse().unwrap()];
    }
    let leases = [settled("landed", LeaseState::Done), settled("review", LeaseState::Review)];
    assert_eq!(planned("", &all, &leases, 9).0, "A B");
}

#[test]
fn a_full_role_is_passed_over_and_holds_up_no_other() {
    let mut all: Vec<_> =
        items("A B C").into_iter().map(|item| item.with_field("kind", "bug")).collect();
    all.push(Item::sample("D"));
    let config = "[role.rest]\n[role.fix]\nmatch = { kind = 'bug' }\nmax = 2";
    let (started, plan) = planned(config, &all, &[taken("A", "fix")], 9);
    assert_eq!((&*started, plan.start[0].spare), ("B:fix D:rest", Some(0)));
    assert_eq!(plan.reason, Reason::Role { name: "fix".into(), max: 2 });
}

#[test]
fn max_review_counts_results_on_their_way_unless_they_land_by_themselves() {
    let leases = [settled("A", LeaseState::Review), taken("B", "x")];
    let (started, plan) = planned("work.max_review = 3", &items("A B C D"), &leases, 9);
    assert_eq!((&*started, plan.reason), ("C", Reason::Review { waiting: 1, coming: 2, max: 3 }));
    let merging = "work = { max_review = 3, land = 'merge' }";
    assert_eq!(planned(merging, &items("A B C D"), &leases, 9).0, "C D");
}

#[test]
fn a_back_off_is_waited_out_and_an_unreadable_lease_is_never_free() {
    let not_before = Timestamp::from_second(30).unwrap();
    let unreadable = ("B".parse().unwrap(), Lease::Unreadable(String::new()));
    let (started, plan) = planned(
        "",
        &items("A B"),
        &[settled("A", LeaseState::Retry { not_before }), unreadable],
        9,
    );
    assert_eq!((&*started, plan.next_retry), ("", Some(Duration::from_secs(30))));
}

#[test]
fn an_open_urgent_item_goes_first_and_lowers_every_other_role() {
    let mut all = items("A B C");
    all.push(Item::sample("D").with_field("kind", "bug"));
    let config =
        |n| format!("[role.fix]\nmatch = {{ kind = 'bug' }}\nurgent = true\nothers_max = {n}");
    let (started, plan) = planned(&config(1), &all, &[], 9);
    assert_eq!(started, "D:fix A");
    assert_eq!(plan.reason, Reason::Urgent { name: "fix".into(), others_max: 1 });
    assert_eq!(planned(&config(0), &all, &[taken("D", "fix")], 9).0, "");
    assert_eq!(planned(&config(0), &all, &[settled("D", LeaseState::Parked)], 9).0, "A B C");
    all[3].depends_on = vec!["A".parse().unwrap()];
    assert_eq!(planned(&config(0), &all, &[], 9).0, "A B C");
}
