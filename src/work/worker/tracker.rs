//! Finds out whether an agent closed its own item, in a tracker that it shares with the user.
//!
//! The evidence is in the worker's log, so recovery can read it too. A preset's output names each
//! command. For any other agent, and for scripts, the trackers' programs are wrapped.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::backlog::Settings;
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::quote;
use crate::domain::own_closing;
use crate::domain::worker::Worker;
use crate::presets::{Event, Lines, Preset};
use crate::store::log;

const PROGRAMS: [&str; 3] = ["bd", "br", "gh"];
const NOTE: &str = "[tenure] the agent ran: ";

/// Returns a directory to put first on the agent's `path`, unless that has no tracker's program.
/// It goes away with the worker's channel.
pub fn wrap_programs(home: &Home, row: &Worker, path: &OsStr) -> Result<Option<PathBuf>> {
    let dir = row.mark.channel_dir(home).join("trackers");
    let log = quote::word(&log::path(home, row.id).to_string_lossy());
    let is_program = |file: &PathBuf| {
        let is_executable = |it: std::fs::Metadata| it.permissions().mode() & 0o111 != 0;
        file.is_absolute() && file.is_file() && file.metadata().is_ok_and(is_executable)
    };
    let mut wrapped = false;
    for name in PROGRAMS {
        let mut places = std::env::split_paths(path).map(|dir| dir.join(name));
        let Some(real) = places.find(is_program) else { continue };
        let real = quote::word(&real.to_string_lossy());
        // Arguments of several words are left out: they are text, and may be long or private. In a
        // sandbox the log cannot be written, but a plain command's standard error goes there.
        let script = format!(
            r#"#!/bin/sh
case "$*" in *close* | *done*)
  words={name}
  for word; do case $word in *[!-_.=/:[:alnum:]#]*) ;; *) words="$words '$word'" ;; esac; done
  note() {{ printf '\n%s\n' "{NOTE}$words"; }}
  {{ note >> {log}; }} 2> /dev/null || note >&2
esac
exec {real} "$@"
"#
        );
        write_program(&dir.join(name), &script).cannot(format_args!("wrap `{name}`"))?;
        wrapped = true;
    }
    Ok(wrapped.then_some(dir))
}

fn write_program(file: &Path, script: &str) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(file, script)?;
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o700))
}

pub fn agent_closed_item(home: &Home, row: &Worker, backlog: &Settings) -> Result<bool> {
    let Some(item) = row.item().filter(|_| row.progress.launched) else { return Ok(false) };
    if !backlog.is_shared_with_agents(&row.repo.project_dir()) {
        return Ok(false);
    }
    let preset = row.preset.or(row.agent.as_deref().and_then(Preset::named));
    let closes = |event: &Event| match event {
        Event::Call { tool, subject } if tool == "Bash" => own_closing::is_in_script(subject, item),
        Event::Call { tool, subject } => own_closing::is_tool_call(tool, subject, item),
        _ => false,
    };
    let (mut reader, mut lines) = (log::Reader::new(log::path(home, row.id)), Lines::default());
    let mut closed = false;
    loop {
        let piece = reader.next_piece().cannot("read the worker's log")?;
        if piece.is_empty() || closed {
            return Ok(closed);
        }
        lines.feed(&piece, &mut |line: &[u8]| {
            closed |= match line.strip_prefix(NOTE.as_bytes()) {
                Some(script) => own_closing::is_in_script(&String::from_utf8_lossy(script), item),
                None => preset.and_then(|it| it.read(line)).is_some_and(|it| it.iter().any(closes)),
            };
        });
    }
}
