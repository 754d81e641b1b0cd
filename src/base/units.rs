//! Durations, times and sizes as people type and read them: `1h30m`, `22:00`, `50MB`.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Far enough to mean "never", and small enough that no clock overflows when it is added.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().to_ascii_lowercase().parse::<jiff::Span>().ok();
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = span.and_then(|span| span.to_duration(days).ok());
    match signed.and_then(|signed| Duration::try_from(signed).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("`{text}` is longer than 100 years")),
        None => Err(format!("`{text}` is not a duration such as 500ms, 90s, 60m, 6h or 7d")),
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.0).map_err(|_| format!("`{text}` is not a size such as 512KB or 50MB"))
}

/// The two largest units: `350ms`, `12s`, `3m20s`, `2h5m`, `3d4h`.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |big: u64, big_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{big}{big_unit}"),
        _ => format!("{big}{big_unit}{small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

pub fn show_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string().replace(' ', "").replace(".0", "")
}

/// Parses a duration such as `12h` (that long ago), a time such as `22:00` (its latest occurrence),
/// or a local date with an optional time.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let at =
        |time: jiff::civil::DateTime| Some(time.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    let time_of_day = || {
        let today = now.to_zoned_datetime(zone.clone()).date();
        let time = jiff::civil::Time::strptime("%H:%M", text).ok()?;
        at(today.to_datetime(time))
            .filter(|time| *time <= now)
            .or_else(|| at(today.yesterday().ok()?.to_datetime(time)))
    };
    let ago = || now.checked_sub(parse_duration(text).ok()?).ok();
    let time = time_of_day().or_else(ago).or_else(|| text.parse().ok());
    time.or_else(|| at(text.parse().ok()?)).ok_or_else(|| {
        format!("`{text}` is neither a duration such as 12h nor a time such as 22:00 or 2030-01-31")
    })
}

pub fn show_dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.005 { "<$0.01".into() } else { format!("${usd:.2}") }
}

pub fn show_tokens(tokens: u64) -> String {
    match tokens {
        0..1000 => format!("{tokens} tokens"),
        1000..999_500 => format!("{:.0}k tokens", tokens as f64 / 1e3),
        _ => format!("{:.1}M tokens", tokens as f64 / 1e6),
    }
}

/// The price, or else the tokens, or else `unknown`.
pub fn show_usage(usage: super::usage::Usage) -> String {
    match usage.tokens {
        _ if usage.usd > 0.0 => show_dollars(usage.usd),
        0 => "unknown".into(),
        tokens => show_tokens(tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        let typed = [("500ms", 500), ("0s", 0), ("1h30m", 5_400_000), (" 2 Min", 120_000)];
        for (text, millis) in typed.into_iter().chain([("1d", 86_400_000), ("1.5s", 1500)]) {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "-5s", "soon", "1 month", "99999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_are_shown_as_they_are_typed() {
        assert_eq!(show_duration(Duration::from_secs(200)), "3m20s");
        assert_eq!(parse_size("50MB").map(show_size).as_deref(), Ok("50MB"));
    }
}
