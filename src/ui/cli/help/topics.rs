//! Each command's group and examples. A new command needs an entry here, which a test checks.

/// A line for a shell, and what it is for.
pub type Example = (&'static str, &'static str);

pub struct Group {
    pub title: &'static str,
    pub commands: &'static [(&'static str, &'static [Example])],
}

pub const EXIT_CODES: [(u8, &str); 4] = [
    (0, "Done, won or accepted"),
    (1, "An error, an unknown outcome, or work that failed"),
    (2, "Wrong usage, configuration or backlog; for the guard's hook, a denial"),
    (75, "Someone else holds it, or admission refused. Nothing is wrong; try later"),
];

/// The short help describes only the first group, and lists the others by name.
#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { title: "Start here", commands: &[
        ("demo", &[
            ("tenure demo", "See it work, with no agent and at no cost"),
            ("tenure demo --keep", "Keep the repository and its branches afterwards"),
        ]),
        ("init", &[
            ("tenure init", "Set up the repository that you are in"),
            ("tenure init --rehearse", "Try the settings first, and write those that work"),
            ("tenure init --backlog plans/q3.csv --print", "Only show the file, for a backlog of your choice"),
        ]),
        ("doctor", &[
            ("tenure doctor", "Before a first night, and after any change to the set-up"),
            ("tenure doctor --no-rehearsal", "Only the quick probes, without setup and the check"),
            ("tenure doctor --store origin", "Try a remote as the store before you configure it"),
        ]),
        ("run", &[
            ("tenure run", "Run agents as tenure.toml says"),
            ("tenure run --backlog todo.md -j 2 -- my-agent", "With no configuration at all"),
        ]),
        ("status", &[
            ("tenure status", "See what runs, and what waits for you"),
            ("tenure status --json | jq '.workers | length'", "Count the workers in a script"),
        ]),
        ("review", &[
            ("tenure review", "Go through the night's work, with a key for each decision"),
            ("tenure review --json", "List it for a script"),
        ]),
        ("web", &[
            ("tenure web", "Review the night in a browser, at the address that it prints"),
            ("tenure web --port 8080", "On another port, here for `ssh -L 8080:127.0.0.1:8080`"),
        ]),
        ("report", &[
            ("tenure report", "Read what happened, what it cost and what needs you"),
            ("tenure report --since 7d --html week.html", "Write the week as one page"),
        ]),
    ]},
    Group { title: "Inspect", commands: &[
        ("items", &[
            ("tenure items", "List the backlog as Tenure reads it"),
            ("tenure items --backlog export.csv --json", "See how another file would be read"),
        ]),
        ("plan", &[
            ("tenure plan", "See what would start, without starting it"),
            ("tenure plan -j 8", "See what eight agents would take"),
        ]),
        ("top", &[("tenure top", "Watch the workers, the queue and a log")]),
        ("logs", &[
            ("tenure logs -f DOC-20", "Follow an item's latest worker"),
            ("tenure logs --raw w-41", "Print a worker's stream as it came"),
        ]),
        ("why", &[("tenure why DOC-20", "Ask why an item is, or is not, running")]),
        ("events", &[
            ("tenure events", "List what happened lately"),
            ("tenure events --follow --json", "Feed each new event to another program"),
        ]),
    ]},
    Group { title: "Run unattended", commands: &[
        ("up", &[
            ("tenure up ~/src/site ~/src/api", "Work on two repositories, even after you log out"),
            ("tenure up --forget ~/src/api", "Stop working on one"),
        ]),
        ("down", &[
            ("tenure down", "Start nothing more, and let the workers finish"),
            ("tenure down --now", "Stop the workers too, and save their work"),
        ]),
        ("keeper", &[("tenure keeper", "Run it in this terminal, with no watchdog")]),
        ("unit", &[
            ("tenure unit > ~/.config/systemd/user/tenure.service", "Let systemd start Tenure"),
        ]),
    ]},
    Group { title: "Control", commands: &[
        ("pause", &[("tenure pause --why 'release day'", "Start nothing new, and let the workers finish")]),
        ("resume", &[("tenure resume", "Let work start again")]),
        ("stop", &[
            ("tenure stop w-41", "End a worker, and save what it has done"),
            ("tenure stop DOC-20", "Name the worker by its item"),
        ]),
        ("retry", &[
            ("tenure retry DOC-20", "After you have fixed what parked it"),
            ("tenure retry --all", "Try every parked item again"),
        ]),
        ("dispatch", &[
            ("tenure dispatch --prompt 'Update the changelog'", "Start the configured agent here"),
            ("tenure dispatch --prompt-file task.md --wait -- my-agent", "Wait, and exit with the agent's code"),
        ]),
    ]},
    Group { title: "Decide", commands: &[
        ("show", &[("tenure show DOC-20", "Read a result's summary, flags and diff")]),
        ("accept", &[
            ("tenure accept DOC-20 DOC-21", "Check them on today's target, and land them"),
            ("tenure accept --all", "Land every result that needs no attention"),
        ]),
        ("revise", &[("tenure revise DOC-20 -m 'Keep the old name'", "Have an agent continue from the result")]),
        ("reject", &[("tenure reject DOC-20 -m 'Not needed'", "Park it, and keep its work")]),
        ("answer", &[("tenure answer DOC-20 'Use port 8080'", "The next agent reads the question and your answer")]),
        ("add", &[("tenure add 'Fix the login page' --after DOC-20", "Append an item, and print its id")]),
        ("draft", &[("tenure draft 'Support dark mode'", "Get suggestions to accept or reject")]),
        ("audit", &[("tenure audit --prompt 'Look at the error handling'", "Get findings as suggestions")]),
    ]},
    Group { title: "Manage saved work", commands: &[
        ("attempts", &[
            ("tenure attempts", "List the work that was saved"),
            ("tenure attempts DOC-20 --checkout ../try", "Look at an item's newest attempt"),
        ]),
        ("pack", &[
            ("git diff tenure.toml | tenure pack propose --why 'A slow check'", "As an agent, ask for a change"),
            ("tenure pack list", "See what waits for you"),
            ("tenure pack show p-1a2b3c4d5e", "Read one"),
            ("tenure pack apply p-1a2b3c4d5e", "Accept it"),
            ("tenure pack drop p-1a2b3c4d5e --why 'Make it faster'", "Turn it down"),
        ]),
        ("clean", &[
            ("tenure clean --dry-run", "See what would go, why, and how large it is"),
            ("tenure clean", "Remove it"),
        ]),
    ]},
    Group { title: "For scripts and agents", commands: &[
        ("lock", &[
            ("tenure lock run deploy -- ./deploy.sh", "Wait your turn, then deploy"),
            ("tenure lock run -q --wait 0s sync -- ./sync.sh", "From cron: skip a turn if the last still runs"),
            ("tenure lock status deploy", "See who holds it"),
        ]),
        ("lease", &[
            ("tenure lease run DOC-20 -- ./fix.sh", "Work an item unless someone else does"),
            ("tenure lease claim --owner $$ --max 2 A-1 A-2 A-3", "Take two of three while this shell lives"),
            ("tenure lease renew --token \"$token\" A-1", "Keep a detached lease"),
            ("tenure lease release --token \"$token\" A-1", "Give it back"),
            ("tenure lease release --force A-1", "Free it, whoever holds it"),
            ("tenure lease list --store origin", "See what every machine holds"),
            ("tenure lease reclaim", "Free the leases of holders that are gone"),
        ]),
        ("guard", &[
            ("tenure guard explain 'git push --force'", "See the verdict on a command, and its rule"),
            ("tenure guard hook < call.json", "Check a tool call, as an agent's CLI does"),
        ]),
        ("ask", &[("tenure ask 'Should old files be migrated?'", "Then exit; the work is kept")]),
        ("decline", &[("tenure decline 'This was fixed in 1a2b3c4'", "Better than weakening a test")]),
        ("suggest", &[("tenure suggest 'Remove the old parser' --body 'Nothing calls it'", "Print the suggestion's id")]),
        ("verdict", &[("tenure verdict < verdict.json", "Exit 2 says what is wrong with it")]),
        ("push", &[("tenure push", "As a dispatched agent, publish the branch that you made")]),
    ]},
    Group { title: "Set up your shell", commands: &[
        ("completions", &[
            ("source <(tenure completions bash)", "In ~/.bashrc"),
            ("source <(tenure completions zsh)", "In ~/.zshrc, after compinit"),
            ("tenure completions fish | source", "In ~/.config/fish/config.fish"),
        ]),
        ("man", &[
            ("tenure man --dir ~/.local/share/man/man1", "Install the pages, for `man tenure`"),
            ("tenure man lease claim | man -l -", "Read one without installing it"),
        ]),
    ]},
];
