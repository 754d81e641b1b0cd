//! `hours`: the part of each day in which items start.

use std::fmt;

use jiff::civil::Time;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hours {
    from: Time,
    to: Time,
}

impl Hours {
    /// When they next begin. `None` during them.
    pub fn next_start(self, now: &ZonedDateTime) -> Option<Timestamp> {
        let (Hours { from, to }, time) = (self, now.time());
        if if from < to { from <= time && time < to } else { from <= time || time < to } {
            return None;
        }
        let day = if time < from { now.date() } else { now.date().tomorrow().ok()? };
        Some(day.to_datetime(from).to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
    }
}

impl TryFrom<String> for Hours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Hours, Self::Error> {
        let time = |text: &str| Time::strptime("%H:%M", text.trim().replace("24:00", "00:00")).ok();
        let ends = text.split_once(['-', '–']).and_then(|(from, to)| time(from).zip(time(to)));
        ends.map(|(from, to)| Hours { from, to })
            .ok_or("this must be two times of day, such as \"22:00-07:00\"")
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.from.strftime("%H:%M"), self.to.strftime("%H:%M"))
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> String {
        hours.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_may_span_midnight_or_the_whole_day() {
        for (hours, now, next) in [
            ("22:00-07:00", "23:00", None),
            ("22:00-07:00", "06:59", None),
            ("22:00-07:00", "07:00", Some("01T22:00")),
            ("9:00 - 17:00", "17:00", Some("02T09:00")),
            ("00:00-24:00", "12:00", None),
        ] {
            let now = format!("2027-01-01T{now}[UTC]").parse().unwrap();
            let next = next.map(|it| format!("2027-01-{it}Z").parse().unwrap());
            assert_eq!(
                Hours::try_from(hours.to_owned()).unwrap().next_start(&now),
                next,
                "{hours}"
            );
        }
        assert!(Hours::try_from("22-7".to_owned()).is_err());
    }
}
