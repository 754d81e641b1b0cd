//! Reading what `KERN_PROCARGS2` returns. This module makes no system calls, so it is tested on
//! Linux too.

/// A process's arguments and its environment. The layout is the number of arguments, the program's
/// path, padding, the arguments, and the variables up to an empty string.
pub fn split(bytes: &[u8]) -> Option<(Vec<String>, Vec<String>)> {
    let (count, strings) = bytes.split_first_chunk()?;
    let strings = strings.split(|byte| *byte == 0).skip(1).skip_while(|it| it.is_empty());
    let mut strings = strings.map(|it| String::from_utf8_lossy(it).into_owned());
    let arguments = strings.by_ref().take(i32::from_ne_bytes(*count).try_into().ok()?).collect();
    Some((arguments, strings.take_while(|it| !it.is_empty()).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_argument_is_kept_and_the_loaders_own_strings_are_not_variables() {
        let with = |rest: &[u8]| split(&[&3i32.to_ne_bytes(), rest].concat()).unwrap();
        let (arguments, variables) = with(b"/bin/x\0\0\0x\0\0A=0\0B=1\0\0\0ptr_munge=\0");
        assert_eq!((arguments.join("|"), variables.join("|")), ("x||A=0".into(), "B=1".into()));
        // The kernel cuts off the environment of the system's own programs.
        assert!(with(b"/bin/sh\0sh\0-c\0true\0").1.is_empty());
        assert_eq!(split(b"\x01"), None);
    }
}
