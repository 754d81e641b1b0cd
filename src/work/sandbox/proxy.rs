//! The way out of a step's own network: an HTTP proxy for the allowed hosts, and forwarded ports for
//! the allowed servers on the host's loopback. It runs on threads of the worker's.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use http::Uri;

use crate::domain::config::Host;

const LONGEST_HEAD: usize = 64_000;
const MOST_CONNECTIONS: usize = 400;
const MOST_REFUSALS: usize = 20;

/// Stops accepting connections when it is dropped.
pub struct Proxy {
    listeners: Vec<Arc<TcpListener>>,
    rules: Arc<Rules>,
}

struct Rules {
    allowed: Vec<Host>,
    /// Each name once, in the order in which they were asked for.
    refused: Mutex<Vec<String>>,
}

/// What a client asked the proxy for.
#[derive(Debug, PartialEq)]
pub struct Request {
    pub host: String,
    pub port: u16,
    /// For plain HTTP: the method, the path and the header lines. Unset for a tunnel.
    pub plain: Option<(String, String, Vec<u8>)>,
    /// How many bytes it took.
    pub length: usize,
}

impl Proxy {
    /// There is a listener for each of `forwarded`, and then the proxy's own.
    pub fn start(
        listeners: Vec<TcpListener>,
        forwarded: &[Host],
        allowed: Vec<Host>,
    ) -> io::Result<Proxy> {
        let rules = Arc::new(Rules { allowed, refused: Mutex::default() });
        let proxy = Proxy { listeners: listeners.into_iter().map(Arc::new).collect(), rules };
        for (at, listener) in proxy.listeners.iter().cloned().enumerate() {
            let (rules, to) = (proxy.rules.clone(), forwarded.get(at).cloned());
            thread::Builder::new().spawn(move || accept(&listener, &rules, to))?;
        }
        Ok(proxy)
    }

    pub fn refused(&self) -> Vec<String> {
        self.rules.refused.lock().map(|names| names.clone()).unwrap_or_default()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }
}

pub fn refusal(host: &str) -> String {
    format!(
        "the sandbox refused a connection to {host}; to allow it, add \"{host}\" to `network` under [sandbox] in tenure.toml"
    )
}

fn accept(listener: &TcpListener, rules: &Arc<Rules>, forward_to: Option<Host>) {
    for client in listener.incoming() {
        let client = match client {
            Ok(client) if Arc::strong_count(rules) < MOST_CONNECTIONS => client,
            // The listener was shut down.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => return,
            Ok(_) | Err(_) => {
                thread::sleep(std::time::Duration::from_millis(10));
                continue;
            }
        };
        let (rules, to) = (rules.clone(), forward_to.clone());
        // A connection that fails is closed, which is all that its client can be told.
        let _ = thread::Builder::new().spawn(move || match to {
            Some(host) => relay(&client, &connect(host.name(), host.port.unwrap_or(0))?),
            None => serve(&client, &rules),
        });
    }
}

fn serve(mut client: &TcpStream, rules: &Rules) -> io::Result<()> {
    let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
    let request = loop {
        let read = client.read(&mut piece)?;
        bytes.extend(&piece[..read]);
        match parse(&bytes) {
            Ok(Some(request)) => break request,
            Ok(None) if read > 0 && bytes.len() < LONGEST_HEAD => {}
            Ok(None) | Err(()) => {
                return reply(client, "400 Bad Request", "this is no proxy request");
            }
        }
    };
    let Request { host, port, .. } = &request;
    if !rules.allowed.iter().any(|it| it.allows(host, *port)) {
        let name = if [80, 443].contains(port) { host.clone() } else { format!("{host}:{port}") };
        if let Ok(mut refused) = rules.refused.lock()
            && refused.len() < MOST_REFUSALS
            && !refused.contains(&name)
        {
            refused.push(name.clone());
        }
        return reply(client, "403 Forbidden", &refusal(&name));
    }
    match open(client, &request) {
        Ok(mut server) => {
            server.write_all(&bytes[request.length..]).and_then(|()| relay(client, &server))
        }
        Err(cause) => reply(client, "502 Bad Gateway", &format!("{host}:{port}: {cause}")),
    }
}

/// `Ok(None)` if more bytes are needed.
pub fn parse(bytes: &[u8]) -> Result<Option<Request>, ()> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(bytes).map_err(drop)? else {
        return Ok(None);
    };
    let (method, uri) =
        (head.method.ok_or(())?, head.path.ok_or(())?.parse::<Uri>().map_err(drop)?);
    let host = uri.host().filter(|name| Host::try_from(name.to_string()).is_ok()).ok_or(())?.into();
    if method == "CONNECT" {
        return Ok(Some(Request { host, port: uri.port_u16().ok_or(())?, plain: None, length }));
    }
    uri.scheme_str().filter(|scheme| *scheme == "http").ok_or(())?;
    // The next request may be for another host, so each gets a connection of its own.
    let mut lines = b"Connection: close\r\n".to_vec();
    for header in head.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if name != "connection" && !name.starts_with("proxy-") {
            lines.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    let path = uri.path_and_query().map_or("/", |it| it.as_str());
    let plain = Some((method.into(), path.into(), lines));
    Ok(Some(Request { host, port: uri.port_u16().unwrap_or(80), plain, length }))
}

/// Connects, and sends whichever side needs one the start of the conversation.
fn open(mut client: &TcpStream, request: &Request) -> io::Result<TcpStream> {
    let Request { host, port, plain, .. } = request;
    let upstream = users_proxy(host, plain.is_none());
    let mut server = match &upstream {
        Some(proxy) => connect(proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(80))?,
        None => connect(host, *port)?,
    };
    let login = upstream.as_ref().and_then(authorization).unwrap_or_default();
    match (plain, upstream) {
        (None, None) => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
        (None, Some(_)) => {
            let head =
                format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n{login}\r\n");
            server.write_all(head.as_bytes())?;
        }
        (Some((method, path, lines)), upstream) => {
            let origin = upstream.map(|_| format!("http://{host}:{port}")).unwrap_or_default();
            let start = format!("{method} {origin}{path} HTTP/1.1\r\n{login}");
            server.write_all(&[start.as_bytes(), lines, b"\r\n"].concat())?;
        }
    }
    Ok(server)
}

/// The proxy through which the user's own shell would reach the host.
fn users_proxy(host: &str, is_tunnel: bool) -> Option<Uri> {
    let variable = |name: &str| {
        let either = [name.to_owned(), name.to_uppercase()].map(std::env::var);
        either.into_iter().flatten().find(|value| !value.is_empty())
    };
    let covers = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    if Host::LOOPBACK.contains(&host)
        || variable("no_proxy").is_some_and(|it| it.split(',').any(covers))
    {
        return None;
    }
    variable(if is_tunnel { "https_proxy" } else { "http_proxy" })?.parse().ok()
}

fn authorization(proxy: &Uri) -> Option<String> {
    let login = proxy.authority()?.as_str().rsplit_once('@')?.0;
    let login = Vec::from_iter(percent_encoding::percent_decode_str(login));
    let login = base64::engine::general_purpose::STANDARD.encode(login);
    Some(format!("Proxy-Authorization: Basic {login}\r\n"))
}

fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host.trim_matches(['[', ']']), port))?;
    stream.set_nodelay(true).map(|()| stream)
}

fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let has_failed = io::copy(&mut from, &mut to).is_err();
        let _ = to.shutdown(if has_failed { Shutdown::Both } else { Shutdown::Write });
    };
    client.set_nodelay(true)?;
    thread::scope(|scope| {
        let sending = thread::Builder::new().spawn_scoped(scope, || pass(client, server));
        sending.map(|_| pass(server, client))
    })
}

fn reply(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close");
    client.write_all(format!("{head}\r\n\r\n{text}\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_that_is_judged_is_the_one_that_is_connected_to() {
        let host = |line: &str| {
            let request =
                parse(format!("{line} HTTP/1.1\r\nHost: good.example\r\n\r\n").as_bytes());
            request.ok().flatten().map(|it| format!("{}:{}", it.host, it.port))
        };
        assert_eq!(host("CONNECT a.example:443").unwrap(), "a.example:443");
        assert_eq!(host("GET http://good.example@bad.example/x").unwrap(), "bad.example:80");
        assert_eq!(host("GET http://[::1]:81/").unwrap(), "[::1]:81");
        for line in ["GET /", "CONNECT a.example", "GET ftp://a.example/", "CONNECT a%2f.example:1"]
        {
            assert_eq!(host(line), None, "{line}");
        }
    }
}
