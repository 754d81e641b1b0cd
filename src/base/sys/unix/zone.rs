//! This host's time zone, at little cost.

use jiff::tz::TimeZone;

/// Like [`TimeZone::system`], but without the zone's name, which jiff finds by listing every zone
/// on the machine.
pub fn local_zone() -> TimeZone {
    let file = std::env::var_os("TZ").is_none().then(|| std::fs::read("/etc/localtime").ok());
    let zone = file.flatten().and_then(|bytes| TimeZone::tzif("localtime", &bytes).ok());
    zone.unwrap_or_else(TimeZone::system)
}
