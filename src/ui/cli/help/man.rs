//! `tenure man`: manual pages, in roff.

use std::io;
use std::path::PathBuf;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::topics::{EXIT_CODES, GROUPS};
use super::{about, examples, members, public, script, visible, with_descendants};
use crate::base::error::{Context, Error, Exit, Result};
use crate::ui::output;

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write every page there, and print none
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    dir: Option<PathBuf>,
    /// Whose page to print [default: the overview]
    command: Vec<String>,
}

pub fn man(args: ManArgs) -> Result<Exit> {
    let root = public();
    let mut pages = vec![(String::new(), &root)];
    pages.extend(visible(&root).flat_map(|command| with_descendants(command.get_name(), command)));
    let Some(dir) = args.dir else {
        let typed = args.command.join(" ");
        let (path, command) = pages.iter().find(|(path, _)| *path == typed).ok_or_else(|| {
            Error::usage(format!("there is no command `{typed}`"))
                .hint("`tenure --help` lists them")
        })?;
        output::raw(&page(path, command).cannot("make the page")?)?;
        return Ok(Exit::Done);
    };
    let write = || {
        std::fs::create_dir_all(&dir)?;
        pages.iter().try_for_each(|(path, command)| {
            std::fs::write(dir.join(format!("{}.1", name(path))), page(path, command)?)
        })
    };
    write().cannot(format_args!("write to {}", dir.display()))?;
    output::note(format_args!("wrote {} pages to {}", pages.len(), dir.display()));
    Ok(Exit::Done)
}

fn name(path: &str) -> String {
    format!("tenure {path}").trim_end().replace(' ', "-")
}

fn page(path: &str, command: &Command) -> io::Result<Vec<u8>> {
    let source = concat!("tenure ", env!("CARGO_PKG_VERSION"));
    let man = Man::new(command.clone()).source(source).manual("Tenure Manual");
    let (mut page, mut rest) = (Vec::new(), Roff::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if path.is_empty() {
        overview(&mut rest, command);
    } else {
        if command.has_subcommands() {
            man.render_subcommands_section(&mut page)?;
        }
        rest.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in script(&examples(path)).lines() {
            rest.text([roman(line)]);
        }
        rest.control("fi", []).control("SH", ["SEE ALSO"]).text([bold("tenure"), roman("(1)")]);
    }
    rest.to_writer(&mut page)?;
    Ok(page)
}

fn overview(roff: &mut Roff, root: &Command) {
    roff.control("SH", ["COMMANDS"]);
    for group in GROUPS {
        roff.control("SS", [group.title]);
        for command in members(group, root) {
            roff.control("TP", []).text([bold(name(command.get_name())), roman("(1)")]);
            roff.text([roman(about(command))]);
        }
    }
    roff.control("SH", ["EXIT STATUS"]);
    for (code, meaning) in EXIT_CODES {
        roff.control("TP", []).text([bold(code.to_string())]).text([roman(meaning)]);
    }
    roff.control("SH", ["ENVIRONMENT"]).control("TP", []).text([bold("TENURE_HOME")]);
    roff.text([roman("Holds config.toml and all state, in place of the XDG directories.")]);
    roff.control("TP", []).text([bold("NO_COLOR")]).text([roman("Turns colour off.")]);
}
