//! `tenure unit`: a systemd user unit for this binary and this home.

use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::ops::unit::{self, Unit};
use crate::ui::output;

pub fn run() -> Result<Exit> {
    let Unit { program, environment: variables } = unit::describe(&Home::find()?)?;
    // systemd expands `$` in command lines, but not in `Environment=`.
    let program = quoted(&program.to_string_lossy())?.replace('$', "$$");
    let mut environment = String::new();
    for (name, value) in variables {
        environment += &format!("Environment={}\n", quoted(&format!("{name}={value}"))?);
    }
    output::say(format_args!(
        "\
# Save this as ~/.config/systemd/user/tenure.service, then:
#   systemctl --user enable --now tenure
#   loginctl enable-linger                      # to go on after you log out
#   systemctl --user import-environment NAME    # for a key that agents need, before the start
[Unit]
Description=Tenure: coding agents on the remembered repositories

[Service]
ExecStart={program} up --foreground
ExecStop={program} down
# Workers outlive a stop or a restart, and the next keeper adopts them.
KillMode=process
# An agent that runs out of memory is one failed attempt, not the end of the service.
OOMPolicy=continue
Restart=on-failure
RestartSec=10
{environment}
[Install]
WantedBy=default.target"
    ))?;
    Ok(Exit::Done)
}

/// Quotes the text as one word, by the rules of systemd.syntax(7).
fn quoted(text: &str) -> Result<String> {
    if text.contains(char::is_control) {
        return Err(Error::usage(format!("a unit cannot hold {text:?}"))
            .hint("use a path without control characters"));
    }
    Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%")))
}
