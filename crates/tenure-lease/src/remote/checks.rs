//! What holds for anything that a push prints. See `crate::checks`.

use std::process::{ExitStatus, Output};

use super::link;
use super::porcelain::{Porcelain, PushResult};

pub fn answers(text: &str) {
    let names = ["refs/lease/a", "refs/heads/main"];
    if Porcelain::parse(text).result_of(names.into_iter()) == PushResult::Applied {
        for name in names {
            let tells = |line: &str| line.contains(&format!(":{name}\t"));
            let succeeds = |line: &str| line.starts_with([' ', '+', '-', '*', '=']);
            assert!(
                text.lines().any(|line| tells(line) && succeeds(line)),
                "{name} is not applied"
            );
        }
    }
    // The reason is the server's own text.
    let reason = text.lines().next().unwrap_or_default();
    let rejected = format!("!\t1:a\t[remote rejected] ({reason})\n");
    let result = Porcelain::parse(&rejected).result_of(["a"].into_iter());
    assert!(matches!(result, PushResult::Rejected { name: "a", .. }), "{result:?}");

    let said = |stderr: String| {
        link::said(&Output {
            status: ExitStatus::default(),
            stdout: Vec::new(),
            stderr: stderr.into(),
        })
    };
    assert!(!said(text.to_owned()).contains(char::is_control));
    let password: String = text.split_whitespace().collect();
    assert_eq!(said(format!("at https://user:{password}@host/a")), "at https://host/a");
}
