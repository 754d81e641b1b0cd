//! What holds for any bytes that a client puts into the channel. See `crate::checks`.

use super::protocol::{self, CallId, LONGEST_REQUEST, QueueParser, Request};
use crate::guard::Rules;

pub fn channel(input: &[u8]) {
    request(input);
    queue(input);
    if let Ok(rules) = protocol::read_reply::<Rules>(input) {
        let encode = |rules: &Rules| protocol::encode_reply(Ok(rules)).expect("rules are encoded");
        let again = protocol::read_reply(&encode(&rules)).expect("encoded rules are read");
        assert_eq!(encode(&again), encode(&rules));
    }
}

fn request(input: &[u8]) {
    let mut attachment = input;
    let read = Request::read(&mut attachment);
    let taken = &input[..input.len() - attachment.len()];
    assert!(taken.len() as u64 <= LONGEST_REQUEST, "it read past the limit");
    assert!(!taken.iter().rev().skip(1).any(|byte| *byte == b'\n'), "it read the attachment");
    let request = match read {
        Ok(request) => request,
        Err(error) => {
            let reply = protocol::encode_reply(Err::<(), _>(error)).expect("an error is encoded");
            return assert!(reply.len() < 4096, "the refusal may not fit into a pipe");
        }
    };
    if let Request::Denied(report) = &request {
        assert!(!report.text().contains('\n'), "an event has more than one line");
    }
    let line = request.encode().expect("a request is encoded");
    assert_eq!(Request::read(&mut &line[..]), Ok(request));
    let part = &line[..input.len() % line.len()];
    assert!(Request::read(&mut &part[..]).is_err(), "a part reads as a request");
}

fn queue(input: &[u8]) {
    let (mut whole, mut in_pieces) = (QueueParser::default(), QueueParser::default());
    let trickled: Vec<CallId> = input.chunks(3).flat_map(|piece| in_pieces.feed(piece)).collect();
    assert_eq!(whole.feed(input), trickled);
    let id = CallId::new().expect("an id");
    assert_eq!(whole.feed(id.line().as_bytes()).last(), Some(&id), "garbage hides the next id");
}
