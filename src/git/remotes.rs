//! A repository's remotes, as they are configured.

use super::Git;
use crate::base::error::Result;

#[derive(Default)]
pub struct Remote {
    pub name: String,
    pub urls: Vec<String>,
    pub push_urls: Vec<String>,
}

pub fn remotes(git: &Git) -> Result<Vec<Remote>> {
    let listing = git
        .ask(&["config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$"])?
        .unwrap_or_default();
    Ok(parse(&listing))
}

pub fn parse(listing: &str) -> Vec<Remote> {
    let mut remotes: indexmap::IndexMap<&str, Remote> = Default::default();
    for (key, url) in listing.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let Some((name, kind)) = key.strip_prefix("remote.").and_then(|key| key.rsplit_once('.'))
        else {
            continue;
        };
        let remote = remotes
            .entry(name)
            .or_insert_with(|| Remote { name: name.into(), ..Remote::default() });
        if kind == "url" { &mut remote.urls } else { &mut remote.push_urls }.push(url.into());
    }
    remotes.into_values().collect()
}
