//! What holds for any bytes that a step sends to the proxy. See `crate::checks`.

use super::proxy::{Request, parse};

pub fn proxy(input: &[u8]) {
    let Ok(Some(request)) = parse(input) else { return };
    let Request { host, port, plain, length } = &request;
    assert!(
        !host.contains(|it: char| it.is_whitespace() || "/@%".contains(it)),
        "`{host}` is no host"
    );
    assert_eq!(
        parse(&input[..*length]).ok().flatten().as_ref(),
        Some(&request),
        "the body matters"
    );
    assert!(!matches!(parse(&input[..input.len() % length]), Ok(Some(_))), "a part is a request");

    // What the proxy sends on has to be one request, for the host that it has judged.
    let Some((method, path, lines)) = plain else { return };
    let start = format!("{method} http://{host}:{port}{path} HTTP/1.1\r\n");
    let sent = [start.as_bytes(), lines, b"\r\n"].concat();
    // The header that it adds may be one too many for its own parser.
    if lines.iter().filter(|byte| **byte == b'\n').count() <= 100 {
        let again = parse(&sent).ok().flatten().expect("what is sent on is a request");
        assert_eq!(again, Request { length: sent.len(), ..request });
    }
}
