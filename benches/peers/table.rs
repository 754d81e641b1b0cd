//! The results, as the Markdown table of `docs/performance.md`.

use std::fs;
use std::process::Command;
use std::sync::Mutex;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/performance.md");
const BEGIN: &str = "<!-- `cargo bench -- --record` rewrites from here -->\n";
const END: &str = "<!-- to here -->\n";

static ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Prints the row at once as well, since a whole run takes minutes.
pub fn add(cells: [&str; 5]) {
    add_line(format!("| {} |", cells.join(" | ")));
}

pub fn add_line(line: String) {
    println!("{line}");
    ROWS.lock().unwrap().push(line);
}

/// Every row so far, under a line that describes this machine.
pub fn text() -> String {
    let rows = ROWS.lock().unwrap().join("\n");
    format!(
        "{}\n\n| Case | Tenure | Peer | Ratio | Target |\n|---|---|---|---|---|\n{rows}\n",
        machine()
    )
}

pub fn record() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    fs::write(PAGE, format!("{before}{BEGIN}\n{}\n{END}{after}", text())).unwrap();
}

fn machine() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    let cores = std::thread::available_parallelism().unwrap();
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    let peers = ["git", "flock", "jq", "etcd", "pueue", "cc-safety-net"]
        .map(|peer| format!("{peer} {}", version(peer).unwrap_or_else(|| "missing".into())));
    let kernel = kernel.split('-').next().unwrap();
    format!("Measured on {cores} cores of {model}, Linux {kernel}, with {}.", peers.join(", "))
}

fn version(program: &str) -> Option<String> {
    let said = Command::new(program).arg("--version").output().ok()?.stdout;
    let said = String::from_utf8_lossy(&said);
    let mut words = said.split(|c: char| !c.is_ascii_digit() && c != '.');
    Some(words.find(|word| word.len() > 2).unwrap_or("of an unknown version").to_owned())
}
