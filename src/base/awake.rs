//! Keeping the machine awake while agents work, where the system offers a way.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// The inhibitor runs `cat` on a pipe from this process, so it ends when this process ends, even
/// after a crash.
#[derive(Default)]
pub struct Awake {
    wanted: bool,
    inhibitor: Option<Child>,
}

impl Awake {
    /// An inhibitor that fails is not tried again until the fleet has been idle.
    pub fn keep(&mut self, wanted: bool) {
        if std::mem::replace(&mut self.wanted, wanted) == wanted {
            return;
        }
        if let Some(mut child) = self.inhibitor.take() {
            // `wait` closes the child's input first, which ends `cat`.
            std::thread::spawn(move || child.wait());
        }
        self.inhibitor = inhibitor().filter(|_| wanted).and_then(|mut command| {
            command.arg("cat").current_dir("/").process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
        });
    }
}

fn inhibitor() -> Option<Command> {
    let has_logind = Path::new("/run/systemd/system").exists()
        || std::env::var_os("DBUS_SYSTEM_BUS_ADDRESS").is_some();
    let words: &[&str] = if cfg!(target_os = "macos") {
        &["caffeinate", "-i"]
    } else if has_logind {
        &["systemd-inhibit", "--what=sleep:idle", "--who=Tenure", "--why=Agents are at work"]
    } else {
        return None;
    };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    Some(command)
}
