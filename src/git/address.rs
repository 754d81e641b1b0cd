//! Where a push goes, and whether two addresses may be one repository's.

use std::path::{Path, PathBuf};

use super::Git;
use crate::base::error::Result;

/// For each name of a remote, URL or path, the addresses that git would push to. Git itself applies
/// `pushurl`, `insteadOf` and `pushInsteadOf`.
pub fn of_pushes<const N: usize>(git: &Git, remotes: [&str; N]) -> Result<[Vec<String>; N]> {
    // Git lists only named remotes, so each is also given a name, in case it has none.
    let name = |at: usize| format!("tenure-address-{at}");
    let named = |git: Git, (at, url)| git.configured(&format!("remote.{}.url={url}", name(at)));
    let listing = remotes.iter().enumerate().fold(git.clone(), named).run(&["remote", "-v"])?;
    let of = |name: &str| {
        let address = |line: &str| {
            Some(line.strip_prefix(name)?.strip_prefix('\t')?.strip_suffix(" (push)")?.to_owned())
        };
        Some(Vec::from_iter(listing.lines().filter_map(address))).filter(|all| !all.is_empty())
    };
    Ok(std::array::from_fn(|at| of(remotes[at]).or_else(|| of(&name(at))).unwrap_or_default()))
}

/// Whether the two use the same protocol, user and host, and have paths that a server may take for
/// the same. Relative paths start at `root`.
pub fn are_alike(root: &Path, one: &str, other: &str) -> bool {
    Place::of(root, one) == Place::of(root, other)
}

#[derive(PartialEq)]
enum Place<'a> {
    Here(PathBuf),
    Server { scheme: &'a str, login: String, path: &'a str },
}

impl<'a> Place<'a> {
    fn of(root: &Path, address: &'a str) -> Place<'a> {
        let (scheme, (login, path)) = match (address.split_once("://"), address.split_once(':')) {
            (Some(("file", path)), _) => return Place::here(&root.join(path)),
            (Some((scheme, rest)), _) => (scheme, rest.split_once('/').unwrap_or((rest, ""))),
            (None, Some((login, path))) if !login.contains('/') => ("ssh", (login, path)),
            (None, _) => return Place::here(&root.join(address)),
        };
        let usual_port = match scheme {
            "ssh" => ":22",
            "https" => ":443",
            "http" => ":80",
            _ => ":9418",
        };
        let login = login.strip_suffix(usual_port).unwrap_or(login).to_lowercase();
        let path = path.trim_matches('/');
        Place::Server {
            scheme,
            login,
            path: path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/'),
        }
    }

    /// Git tries these endings, in this order.
    fn here(path: &Path) -> Place<'a> {
        let path = PathBuf::from_iter(path.components());
        let repository = |ending: &str| {
            let mut name = path.clone().into_os_string();
            name.push(ending);
            let dir = PathBuf::from(name).canonicalize().ok()?;
            (dir.is_file() || dir.join("HEAD").exists()).then_some(dir)
        };
        let found = ["/.git", "", ".git/.git", ".git"].into_iter().find_map(repository);
        Place::Here(found.unwrap_or(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_alike_only_if_the_same_login_reaches_the_same_path() {
        for (one, other, alike) in [
            ("https://a.invalid/o/r.git", "https://A.invalid:443/o/r/", true),
            ("git@a.invalid:o/r", "ssh://git@a.invalid/o/r.git/", true),
            ("a.invalid:/srv/r/.git", "a.invalid:/srv/r", true),
            ("git@a.invalid:o/r", "https://a.invalid/o/r", false),
            ("git@a.invalid:o/r", "me@a.invalid:o/r", false),
            ("ssh://a.invalid/r", "ssh://a.invalid:2222/r", false),
            ("https://a.invalid/o/r", "https://a.invalid/o/r-leases", false),
            ("etcd://a.invalid:2379/r", "https://a.invalid:2379/r", false),
            ("file:///missing/r/", "r", true),
            ("./a:r", "a:r", false),
        ] {
            assert_eq!(are_alike(Path::new("/missing"), one, other), alike, "{one} {other}");
        }
    }

    #[test]
    fn pushes_go_where_the_configuration_sends_them() {
        let dir = tempfile::tempdir().unwrap();
        Git::at(dir.path()).run(&["init", "-q"]).unwrap();
        let settings = [
            "remote.plain.url=short:r",
            "remote.two.url=/read",
            "remote.two.pushurl=/first",
            "remote.two.pushurl=short:second",
            "url./long/.insteadOf=short:",
            "url./write/.pushInsteadOf=/read/",
        ];
        let git = settings.into_iter().fold(Git::at(dir.path()), Git::configured);
        let found = of_pushes(&git, ["plain", "two", "short:r", "/read/r", "../a b"]).unwrap();
        let expected = ["/long/r", "/first /long/second", "/long/r", "/write/r", "../a b"];
        assert_eq!(found.map(|all| all.join(" ")), expected);
    }
}
