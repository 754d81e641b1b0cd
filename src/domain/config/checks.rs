//! What holds for any configuration, and for single values in it. See `crate::checks`.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Config, HostConfig, Schedule, file};
use crate::base::error::Exit;
use crate::base::pattern::Pattern;
use crate::base::units::{parse_duration, parse_size, show_duration, show_size};
use crate::guard::Policy;

const NAME: &str = "/nowhere/config.toml";

/// The input is read as each of the three files, and its first lines as single values.
pub fn config(input: &[u8]) {
    let Some(text) = &file::decode(input) else { return };
    if let Some(config) = read_or_refused::<Config>(text) {
        reaches_a_worker(&config);
    }
    if let Some(host) = read_or_refused::<HostConfig>(text) {
        reaches_a_worker(&host);
        assert!(
            !host.heartbeat_interval().is_zero() && host.heartbeat_interval() < host.stuck_after()
        );
        for error in host.timer.iter().flat_map(|it| it.validate(&host.timer, NAME.as_ref()).err())
        {
            assert!(error.message.starts_with(NAME) && error.hint.is_some(), "{error}");
        }
    }
    if let Some(policy) = read_or_refused::<Policy>(text) {
        assert!(policy.writable.iter().all(|dir| dir.0.is_absolute()));
    }
    for line in text.lines().take(4) {
        units(line);
        pattern(line, Path::new(text.lines().last().unwrap_or_default()));
        schedule(line);
    }
}

fn read_or_refused<T: DeserializeOwned>(text: &str) -> Option<T> {
    let outcome = file::parse(NAME.as_ref(), text);
    if let Err(error) = &outcome {
        let line = error.message.split(':').nth(1).and_then(|line| line.parse().ok());
        assert!((1..=text.split('\n').count()).contains(&line.unwrap_or(0)), "{error}");
        assert!(error.exit() == Exit::Usage && error.hint.is_some(), "{error}");
    }
    outcome.ok()
}

/// A worker is sent its settings as JSON.
fn reaches_a_worker<T: Serialize + DeserializeOwned>(settings: &T) {
    let sent = serde_json::to_value(settings).expect("settings can be sent");
    let received = T::deserialize(&sent).expect("settings can be received");
    assert_eq!(serde_json::to_value(received).ok(), Some(sent));
}

/// A formatted value can be parsed again, and is close to the original.
fn units(text: &str) {
    if let Ok(duration) = parse_duration(text) {
        let shown = parse_duration(&show_duration(duration)).expect("it can be typed");
        assert!(shown <= duration && shown.as_millis() >= duration.as_millis() / 2);
    }
    if let Ok(size) = parse_size(text) {
        let shown = parse_size(&show_size(size)).expect("it can be typed");
        assert!(shown.abs_diff(size) <= size / 19, "{size} is shown as {shown}");
    }
}

fn pattern(text: &str, path: &Path) {
    assert!(Pattern::literal(path).covers(path));
    let Ok(pattern) = Pattern::try_from(text.to_owned()) else { return };
    // As in git, each `**` can double the time of a match.
    if text.matches("**").count() > 8 {
        return;
    }
    let shouted = path.as_os_str().to_ascii_uppercase();
    let same = pattern.covers(path) == pattern.covers(shouted.as_ref());
    assert!(same || crate::base::pattern::has_negated_class(text), "letter case matters");
    assert!(!pattern.covers(path) || pattern.covers(&path.join("below")));
    assert!(text.contains('[') || pattern.covers(text.as_ref()), "it misses its own spelling");
}

fn schedule(text: &str) {
    if let Ok(Schedule::Cron(cron, zone)) = Schedule::cron(text, TimeZone::UTC) {
        let now = Timestamp::constant(1_800_000_000, 0).to_zoned_datetime(zone);
        assert!(cron.find_next_occurrence(&now, false).ok().is_none_or(|next| next > now));
    }
}
