//! Reading where the packages of a Python or Node installation come from.

use std::path::{Path, PathBuf};

/// Where an installation of Python keeps its packages, below its prefix.
const PACKAGE_DIRS: [&str; 3] = [
    "lib/py*/*-packages",
    // pyenv, then asdf and mise. Their prefix is the directory that holds `shims`.
    "versions/*/lib/py*/site-packages",
    "installs/python/*/lib/py*/site-packages",
];

/// A virtualenv or a conda environment, which is switched off by taking it off `PATH`.
pub fn is_python_environment(prefix: &Path) -> bool {
    prefix.join("pyvenv.cfg").exists() || prefix.join("conda-meta").exists()
}

/// The directories outside `prefix` that its Python packages were installed from, or still live in.
pub fn python_sources(prefix: &Path) -> Vec<PathBuf> {
    let dirs = PACKAGE_DIRS.iter().flat_map(|pattern| matching(prefix, pattern));
    let sources = dirs.flat_map(|dir| entries(&dir)).flat_map(|entry| sources_in(&entry));
    sources.filter(|source| !source.starts_with(prefix) || !is_python_environment(prefix)).collect()
}

fn sources_in(entry: &Path) -> Vec<PathBuf> {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(".dist-info") {
        return Vec::from_iter(direct_source(entry));
    }
    let is_finder = name.starts_with("__editable__") && name.ends_with(".py");
    if !(is_finder || name.ends_with(".pth") || name.ends_with(".egg-link")) {
        return Vec::new();
    }
    // A path is a whole line, or a string in Python code.
    let text = std::fs::read_to_string(entry).unwrap_or_default();
    let parts = text.lines().chain(text.split(['\'', '"'])).map(str::trim);
    let paths =
        parts.filter(|it| (it.starts_with('/') || it.starts_with("../")) && !it.contains('\n'));
    paths.filter_map(|path| entry.with_file_name("").join(path).canonicalize().ok()).collect()
}

/// Installers record this for a package that came from a directory, editable or not (PEP 610).
fn direct_source(dist_info: &Path) -> Option<PathBuf> {
    let record = std::fs::read(dist_info.join("direct_url.json")).ok()?;
    let record: serde_json::Value = serde_json::from_slice(&record).ok()?;
    let path = record.get("dir_info").and(record["url"].as_str())?.strip_prefix("file://")?;
    Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}

/// The links among the packages in a `node_modules`, such as `npm link` makes, with their targets.
pub fn linked_packages(node_modules: &Path) -> Vec<(PathBuf, PathBuf)> {
    let dirs = matching(node_modules, "@*").chain([node_modules.to_owned()]);
    let is_package = |target: &Path| target.iter().any(|part| part == "node_modules");
    dirs.flat_map(|dir| links(&dir)).filter(|(_, target)| !is_package(target)).collect()
}

/// The links in a directory, with their targets.
pub fn links(dir: &Path) -> Vec<(PathBuf, PathBuf)> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
    links.filter_map(|link| Some((link.path(), link.path().canonicalize().ok()?))).collect()
}

pub fn matching(dir: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&dir.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten()
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
