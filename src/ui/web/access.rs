//! Who may use the page: a browser on this host that was given the token, on this page's own behalf.

use axum::response::{IntoResponse, Redirect, Response};
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::params::Params;
use crate::base::error::Result;
use crate::base::random;
use crate::domain::config::Host;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a form's `Origin` would be null.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Both secrets live only in memory.
pub struct Access {
    token: String,
    /// The cookie's name and value. Browsers share cookies among ports, so the name has the port.
    cookie: String,
}

impl Access {
    pub fn new(port: u16) -> Result<Access> {
        let secret =
            || Result::<_>::Ok(format!("{:016x}{:016x}", random::number()?, random::number()?));
        Ok(Access { token: secret()?, cookie: format!("tenure-{port}={}", secret()?) })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The refusal, or the exchange of the token for the cookie. `None` if the request may go on.
    pub fn turn_away(&self, head: &Parts) -> Option<Response> {
        let refuse = |why: &'static str| Some((StatusCode::FORBIDDEN, why).into_response());
        let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        // Any port will do, since `ssh -L` may have chosen another.
        let host = header(HOST).unwrap_or_default();
        if !Host::try_from(host.to_owned()).is_ok_and(|host| host.is_loopback()) {
            return refuse("This page answers only as 127.0.0.1 or localhost.");
        }
        let only_reads = matches!(head.method, Method::GET | Method::HEAD);
        if !header(ORIGIN).map_or(only_reads, |origin| origin.strip_prefix("http://") == Some(host))
        {
            return refuse("This request comes from another site.");
        }
        if only_reads && is_same(Params::of_query(&head.uri).text("token"), &self.token) {
            let cookie = format!("{}; Path=/; HttpOnly; SameSite=Strict", self.cookie);
            return Some(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response());
        }
        let lines = head.headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        match lines.flat_map(|line| line.split(';')).any(|it| is_same(it.trim(), &self.cookie)) {
            true => None,
            false => refuse("Open the address that `tenure web` printed, with its token."),
        }
    }
}

pub fn add_headers(headers: &mut HeaderMap) {
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

/// Takes as long wherever the two differ.
fn is_same(given: &str, secret: &str) -> bool {
    let difference = given.bytes().zip(secret.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b));
    given.len() == secret.len() && difference == 0
}
