//! Finds private keys and well-known kinds of token in text, and hides them.
//!
//! Each kind has a fixed start, so ordinary code is not mistaken for one, and a pattern is compiled only
//! once that start has been seen. `docs/evidence.md` says why this is no library's rule set.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use regex_lite::Regex;

/// The lines of a key may also stand in a diff, or in a string with `\n` between them.
const KEY: &str = r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\+[nr])+[-+]?[A-Za-z0-9+/=]{3}([A-Za-z0-9+/=:,\s]|\\+[nr]|-\w)*";

/// Its name, a text that each has, and its pattern.
const KINDS: [(&str, &str, &str); 28] = [
    ("a private key", "PRIVATE KEY", KEY),
    ("an age key", "AGE-SECRET-KEY-1", r"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    ("an AWS access key", "AKIA", r"AKIA[A-Z0-9]{16}\b"),
    ("an AWS access key", "ASIA", r"\bASIA[A-Z2-7]{16}\b"),
    (
        "an AWS secret key",
        "ecret_access_key",
        r#"ecret_access_key['"]?\s*[=:]\s*['"]?(?<secret>[A-Za-z0-9+/]{40})"#,
    ),
    (
        "an AWS secret key",
        "ECRET_ACCESS_KEY",
        r#"ECRET_ACCESS_KEY['"]?\s*[=:]\s*['"]?(?<secret>[A-Za-z0-9+/]{40})"#,
    ),
    ("an Azure storage key", "AccountKey=", r"AccountKey=[A-Za-z0-9+/]{86}=="),
    ("a GitHub token", "ghp_", r"ghp_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "gho_", r"gho_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "ghu_", r"ghu_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "ghs_", r"ghs_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "ghr_", r"ghr_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "github_pat_", r"github_pat_\w{60,}"),
    ("a GitLab token", "glpat-", r"glpat-[\w-]{20,}"),
    ("an Anthropic key", "sk-ant-", r"sk-ant-[a-z]+\d\d-[\w-]{32,}"),
    ("an OpenAI key", "sk-", r"sk-((proj|svcacct|admin)-[\w-]{40,}|[A-Za-z0-9]{48}\b)"),
    ("a Google API key", "AIza", r"AIza[\w-]{35}"),
    ("a Google client secret", "GOCSPX-", r"GOCSPX-[\w-]{28}"),
    ("a Slack token", "xox", r"xox[abeprs]-\d[A-Za-z0-9-]{20,}"),
    ("a Slack webhook", "hooks.slack.com", r"hooks\.slack\.com/services/T\w+/B\w+/\w{24}"),
    ("a Stripe key", "k_live_", r"[sr]k_live_[A-Za-z0-9]{20,}"),
    ("an npm token", "npm_", r"npm_[A-Za-z0-9]{36}\b"),
    ("a PyPI token", "pypi-AgE", r"pypi-AgE[\w-]{50,}"),
    ("a RubyGems key", "rubygems_", r"rubygems_[0-9a-f]{48}"),
    ("a Hugging Face token", "hf_", r"\bhf_[A-Za-z]{34}\b"),
    ("a SendGrid key", "SG.", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("a DigitalOcean token", "_v1_", r"do[opr]_v1_[0-9a-f]{64}"),
    ("a Shopify token", "shp", r"shp(at|ca|pa|ss)_[0-9a-fA-F]{32}"),
];

/// Each with the name of its kind.
pub fn find(text: &str) -> Vec<(&'static str, Range<usize>)> {
    static COMPILED: [OnceLock<Option<Regex>>; KINDS.len()] =
        [const { OnceLock::new() }; KINDS.len()];
    let mut found = Vec::new();
    for ((name, sign, pattern), compiled) in KINDS.iter().zip(&COMPILED) {
        let mut searched = 0;
        for (at, _) in text.match_indices(sign) {
            let Some(pattern) = compiled.get_or_init(|| Regex::new(pattern).ok()) else { break };
            // The search is slow, so it is made only around each sign.
            let start = text.floor_char_boundary(at.saturating_sub(30)).max(searched);
            let length = if *sign == "PRIVATE KEY" { 20_000 } else { 300 };
            let near = text.get(start..text.floor_char_boundary(at + length)).unwrap_or_default();
            let hit = pattern.captures(near).and_then(|it| it.name("secret").or(it.get(0)));
            if let Some(hit) = hit.filter(|hit| start + hit.start() <= at + 30) {
                let end = start + hit.start() + hit.as_str().trim_end().len();
                found.push((*name, start + hit.start()..end));
                searched = end;
            }
        }
    }
    found.sort_by_key(|(_, range)| range.start);
    found
}

/// Valid JSON stays valid.
pub fn hide(text: &str) -> Cow<'_, str> {
    let (mut shown, mut end) = (String::new(), 0);
    for (name, range) in find(text) {
        if let Some(before) = text.get(end..range.start) {
            shown += &format!("{before}[{name}, hidden]");
        }
        end = end.max(range.end);
    }
    if end == 0 { Cow::Borrowed(text) } else { Cow::Owned(shown + &text[end..]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_is_valid() {
        KINDS.iter().for_each(|(_, _, pattern)| drop(Regex::new(pattern).unwrap()));
    }

    #[test]
    fn secrets_are_hidden_in_text_in_diffs_and_in_json() {
        let (body, begin) = ("q7Zx".repeat(9), format!("-----BEGIN RSA {} KEY-----", "PRIVATE"));
        let text =
            format!("right ghp_{body}, ghs_{body}\n+{begin}\n+{body}\n+{body}\n+-----END\nthe end");
        let json = hide(&serde_json::json!(text).to_string()).into_owned();
        for hidden in [hide(&text).into_owned(), serde_json::from_str(&json).unwrap()] {
            assert!(!hidden.contains("q7Zx") && hidden.ends_with("-----END\nthe end"), "{hidden}");
            assert!(
                hidden.starts_with("right [a GitHub token, hidden], [a GitHub token, hidden]\n")
            );
        }
        let plain = format!("ghp_short task-{body} if line == \"{begin}\" {{ npm_config_cache");
        assert_eq!(hide(&plain), plain);
    }
}
