//! Named points between two durable writes, where a test can kill or suspend the real process.
//! Release builds have none.

/// A test arms a point by writing a signal's number to `faults/<name>` in `TENURE_HOME`. The first
/// process to get there takes the file, writes its pid to `faults/<name>.hit`, and signals itself.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    let Some(home) = std::env::var_os("TENURE_HOME") else { return };
    let armed = std::path::Path::new(&home).join("faults").join(name);
    let signal = std::fs::read_to_string(&armed).ok().and_then(|text| text.parse().ok());
    if let Some(signal) = signal
        && std::fs::remove_file(&armed).is_ok()
    {
        let _ = std::fs::write(armed.with_extension("hit"), format!("{}\n", std::process::id()));
        // The signal goes to this thread. If it went to the process, another thread might take it
        // while this one ran on.
        let _ = signal_hook::low_level::raise(signal);
    }
}

#[cfg(not(debug_assertions))]
pub fn point(_: &str) {}
