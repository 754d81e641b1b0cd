//! What holds for the kernel's description of a process, whatever the process is named. See
//! `crate::checks`.

/// macOS's one parser is checked on Linux.
#[cfg(not(target_os = "linux"))]
pub fn processes(_: &[u8]) {}

#[cfg(target_os = "linux")]
pub fn processes(input: &[u8]) {
    use super::linux::{Statistics, memory};
    use super::macos_arguments::split;

    let text = String::from_utf8_lossy(input);
    assert!(Statistics::parse(input).is_none() || text.split_whitespace().count() >= 15);
    let stat = [b"7 (", input, b") S 5 7 7 0 -1 4194304 82 0 0 0 1 2 3 4 20 0 1 0 4242\n"].concat();
    assert_eq!(Statistics::parse(&stat), Some(Statistics { parent: 5, cpu_time: 10 }));
    assert!(memory::field(&text, "inactive_file").is_none() || text.contains("inactive_file"));

    assert!(split(input).is_none_or(|(arguments, _)| arguments.len() < input.len()));
    let arguments: Vec<String> = format!("sh\0{text}").split('\0').map(String::from).collect();
    let count = (arguments.len() as i32).to_ne_bytes();
    let reported = [&count, format!("/bin/sh\0\0sh\0{text}\0A=1\0\0").as_bytes()].concat();
    assert_eq!(split(&reported), Some((arguments, vec!["A=1".into()])));
}
