//! Links the binary so that it starts quickly, however large it grows. `lock run` and `guard hook`
//! run around every command of a script or an agent, and most of their time is start-up.
//!
//! Each choice is tried on a small C program first, and left out if the toolchain refuses it.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let usual = variable("TARGET") == variable("HOST")
        && variable("TARGET").ends_with("-linux-gnu")
        && variable("RUSTC_LINKER").is_empty();
    // Whoever sets such flags, as a distribution does, has chosen how to link.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let chosen = ["relocation-model", "crt-static", "linker", "sanitizer"];
    if !usual || chosen.iter().any(|flag| flags.contains(flag)) {
        return;
    }
    // At a fixed address, the loader need not copy and patch every page that holds a pointer.
    if links(&["-no-pie"]) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    // With the unwinder inside, there is one shared library fewer to load.
    if links(&["-Wl,--whole-archive", "-l:libgcc_eh.a", "-Wl,--no-whole-archive"]) {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}

fn links(flags: &[&str]) -> bool {
    let directory = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let mut cc = Command::new("cc");
    cc.current_dir(&directory).args(["probe.c", "-o", "probe"]).args(flags).stderr(Stdio::null());
    fs::write(directory.join("probe.c"), "int main(void) { return 0; }\n").is_ok()
        && cc.status().is_ok_and(|status| status.success())
}
