//! The verdict on promise 17, from `$S/journal`: what the agents and the checks wrote, in order.
//!
//! | Line | Meaning |
//! |---|---|
//! | `HOST ITEM agent` | An agent started |
//! | `HOST ITEM passed`, `failed` | The check ran on the item's result |
//! | `HOST ITEM down` | The check failed because its database was down |
//!
//! For a base check, `ITEM` is the backlog's name.

/// Why an agent ran for an item whose last result was sound.
#[derive(Debug, PartialEq)]
pub enum Rerun {
    /// The result was on a host that had been silent for a TTL. This is a stated exception.
    OnAnotherHost,
    /// The check was repaired just between the result's failure and the base check. Tenure cannot
    /// tell that from a faulty result.
    BasePassedAtOnce,
    Unexcused,
}

/// For an item whose work can conflict with no other.
pub fn of(journal: &str, item: &str) -> Vec<Rerun> {
    let backlog = item.split('-').next().unwrap();
    let (mut reruns, mut sound_result) = (Vec::new(), None);
    for line in journal.lines() {
        let &[host, subject, event] = &Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        match (event, &mut sound_result) {
            ("agent", result) if subject == item => {
                reruns.extend(result.take().map(|(made_on, state)| match state {
                    State::Blamed => Rerun::BasePassedAtOnce,
                    _ if made_on != host => Rerun::OnAnotherHost,
                    State::Down | State::Sound => Rerun::Unexcused,
                }));
            }
            ("passed", result) if subject == item => *result = Some((host, State::Sound)),
            ("down", result) if subject == item => *result = Some((host, State::Down)),
            ("failed", result) if subject == item => *result = None,
            (_, Some((made_on, state @ State::Down))) if (host, subject) == (made_on, backlog) => {
                *state = if event == "passed" { State::Blamed } else { State::Sound };
            }
            _ => {}
        }
    }
    reruns
}

enum State {
    Sound,
    /// Its check met the outage, and no base check has followed.
    Down,
    Blamed,
}

#[test]
fn only_a_failed_check_excuses_another_agent_on_the_same_host() {
    let reruns = |events: &str| of(&events.replace(", ", "\n"), "A-1");
    assert_eq!(reruns("h A-1 agent, h A-1 failed, h A passed, h A-1 agent"), []);
    assert_eq!(reruns("h A-1 passed, h A-2 agent"), []);
    assert_eq!(reruns("h A-1 passed, h A-1 agent"), [Rerun::Unexcused]);
    assert_eq!(reruns("h A-1 down, h A-1 agent"), [Rerun::Unexcused]);
    assert_eq!(reruns("h A-1 down, h A down, h A passed, h A-1 agent"), [Rerun::Unexcused]);
    assert_eq!(reruns("h A-1 down, h A passed, h A-1 agent"), [Rerun::BasePassedAtOnce]);
    assert_eq!(reruns("h A-1 passed, r A-1 agent"), [Rerun::OnAnotherHost]);
}
