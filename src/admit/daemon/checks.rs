//! What holds for any bytes on the daemon's socket. See `crate::checks`.

use std::io::BufReader;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{self, Hello, LONGEST_HELLO, LONGEST_MESSAGE, Reply, Request};

pub fn daemon(input: &[u8]) {
    message::<Hello>(input, LONGEST_HELLO);
    message::<Request>(input, LONGEST_MESSAGE);
    message::<Reply>(input, LONGEST_MESSAGE);
}

fn message<T: Serialize + DeserializeOwned>(input: &[u8], longest: u64) {
    let written = |message: T| {
        let mut line = Vec::new();
        protocol::write(&mut line, &message).expect("a message can be written");
        line
    };
    let mut rest = input;
    let line = protocol::read(&mut rest, longest).ok().map(written);
    let taken = &input[..input.len() - rest.len()];
    assert!(taken.len() as u64 <= longest, "it read past the limit");
    assert!(!taken.iter().rev().skip(1).any(|byte| *byte == b'\n'), "it read into the next");
    let trickled = protocol::read(&mut BufReader::with_capacity(1, input), longest);
    assert_eq!(trickled.ok().map(written), line);

    let Some(line) = line else { return };
    let read = |mut bytes: &[u8]| protocol::read(&mut bytes, LONGEST_MESSAGE).ok().map(written);
    assert_eq!(read(&line).as_ref(), Some(&line));
    assert_eq!(read(&line[..input.len() % line.len()]), None, "a part reads as a message");
}
