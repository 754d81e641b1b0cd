//! The built-in rules, and what a denied agent is told.

use std::fmt;

use serde::Serialize;

use crate::base::error::Error;

pub type Verdict<T = ()> = Result<T, Denial>;

#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Rule {
    Push,
    Hooks,
    Lease,
    Branch,
    Stash,
    Outside,
    Kill,
    Key,
    Hidden,
    Operator,
    /// Release 1 printed and stored it under this name.
    #[strum(to_string = "judge")]
    Protected,
    Unparsed,
    Limit,
    Broken,
}

impl Rule {
    /// What the agent should do instead.
    fn hint(self) -> &'static str {
        match self {
            Rule::Push => {
                "commit your work. Tenure publishes an item's result itself; in a dispatch or a timer, run `tenure push`"
            }
            Rule::Hooks => "let the hooks run, and fix what they report",
            Rule::Lease => "leave leases to Tenure; `tenure lease list` shows them",
            Rule::Branch => {
                "commit where you are. To look at another branch, use `git show BRANCH:PATH` or `git switch --detach BRANCH`"
            }
            Rule::Stash => {
                "set work aside in a commit, or with `git diff > FILE` and `git apply -R FILE`"
            }
            Rule::Outside => {
                "work inside your tree or a directory from `mktemp -d`, and spell out the paths that you remove"
            }
            Rule::Kill => "end only what you started, by its id: `CMD & pid=$!`, then `kill $pid`",
            Rule::Key => "use `tenure status` and `tenure logs` to look at the fleet",
            Rule::Hidden => "do without it, or say with `tenure ask` what you need it for",
            Rule::Operator => {
                "say in your result what a person should do; `tenure status` shows the fleet"
            }
            Rule::Protected => {
                "propose the change for a person to apply: `tenure pack propose --why TEXT < PATCH`"
            }
            Rule::Unparsed => "correct the syntax, or split it into simpler commands",
            Rule::Limit => "split it into smaller and flatter steps",
            Rule::Broken => "stop, and report this in your result; a person must repair it",
        }
    }

    pub fn because(self, why: impl fmt::Display) -> Denial {
        let message =
            crate::base::text::one_line(&why.to_string().replace(['\0', '\x01', '\x03'], "…"), 600);
        Denial { rule: self.to_string(), message, hint: self.hint().into() }
    }

    pub fn denies<T>(self, why: impl fmt::Display) -> Verdict<T> {
        Err(self.because(why))
    }

    pub fn denies_if(self, broken: bool, why: impl fmt::Display) -> Verdict {
        if broken { self.denies(why) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Denial {
    pub rule: String,
    pub message: String,
    /// What the agent should do instead.
    pub hint: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "denied ({}): {}\nhint: {}", self.rule, self.message, self.hint)
    }
}

/// If the guard cannot read its rules, it denies the call.
impl From<Error> for Denial {
    fn from(error: Error) -> Denial {
        let hint = error.hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
        Rule::Broken.because(error.message + &hint)
    }
}
