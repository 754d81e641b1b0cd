//! Requests to whichever member of an etcd cluster answers. Every request is safe to repeat.

use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::StatusCode;

use super::settings::Settings;
use crate::Error;
use crate::deadline::TimeLimit;
use crate::error::Detail;

/// The one request that etcd 3.4 answers without a header.
pub const ALARMS: &str = "maintenance/alarm";

/// How long one member of several may take to accept a connection, and to answer, in the first
/// round. Each further round allows that much more.
const TO_CONNECT: Duration = Duration::from_secs(1);
const TO_ANSWER: Duration = Duration::from_secs(3);

/// How many rounds to try when no member accepts a connection.
const UNREACHABLE_ROUNDS: u32 = 3;

const LARGEST_ANSWER: u64 = 1 << 30;

pub struct Client {
    settings: Settings,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    /// The member that answered last.
    member: usize,
    token: Option<String>,
    /// The HTTP client, with the pid that made it. A forked child must not use its parent's
    /// connections.
    agent: Option<(u32, Agent)>,
}

pub enum Failure {
    /// Nothing was sent.
    Absent(String),
    /// The request may have been applied. The member is slow, has no leader, or closed the
    /// connection.
    Unsure(String),
    /// The request was refused, and any other member would refuse it too.
    Refused(String),
}

impl Client {
    pub fn new(settings: Settings) -> Client {
        Client { settings, session: Mutex::default() }
    }

    /// The answer, and whether an earlier try may have been applied.
    pub fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &Value,
        mut time_limit: TimeLimit,
    ) -> Result<(T, bool), Error> {
        let (members, first) = (&self.settings.members, self.session().member);
        let (mut repeated, mut causes) = (false, vec![String::from("not tried"); members.len()]);
        for round in 1.. {
            let (mut reached, budget) = (false, time_limit.left());
            for member in (0..members.len()).map(|step| (first + step) % members.len()) {
                // A member that hangs must leave time for the others.
                let longest = (TO_ANSWER * round)
                    .min(budget / members.len().min(2) as u32)
                    .min(time_limit.left());
                if longest.is_zero() {
                    break;
                }
                let limits = ((TO_CONNECT * round).min(longest), longest);
                causes[member] = match self.as_user(&members[member], path, request, limits) {
                    Ok(answer) => {
                        self.session().member = member;
                        return T::deserialize(answer)
                            .map(|it| (it, repeated))
                            .map_err(|_| self.not_etcd());
                    }
                    Err(Failure::Refused(cause)) => return Err(refusal(&members[member], &cause)),
                    Err(Failure::Absent(cause)) => cause,
                    Err(Failure::Unsure(cause)) => {
                        (reached, repeated) = (true, true);
                        cause
                    }
                };
                // If time runs out here, the next call starts with another.
                self.session().member = (member + 1) % members.len();
            }
            if (!reached && round >= UNREACHABLE_ROUNDS) || !time_limit.pause() {
                break;
            }
        }
        let causes = members.iter().zip(causes).map(|(member, cause)| format!("{member}: {cause}"));
        let hint = match self.settings.tls {
            Some(_) => "check that most members are up, and TENURE_ETCD_CACERT, _CERT and _KEY",
            None => "check that most members are up; if they use TLS, write etcds://",
        };
        Err(Error::store(format!(
            "cannot reach the leases in etcd: {}",
            Vec::from_iter(causes).join("; ")
        ))
        .with_hint(hint))
    }

    pub fn not_etcd(&self) -> Error {
        Error::store(format!(
            "what answers at {} is not etcd 3.4 or later",
            self.settings.members.join(",")
        ))
    }

    /// Logs in if there is no token yet, or if etcd has forgotten it.
    fn as_user(
        &self,
        member: &str,
        path: &str,
        request: &Value,
        limits: (Duration, Duration),
    ) -> Result<Value, Failure> {
        let Some((name, password)) = &self.settings.login else {
            return self.post(member, path, request, None, limits);
        };
        let end = std::time::Instant::now() + limits.1;
        let limits = || (limits.0, end.saturating_duration_since(std::time::Instant::now()));
        let known = self.session().token.clone();
        if let Some(token) = known {
            match self.post(member, path, request, Some(&token), limits()) {
                Err(Failure::Refused(cause)) if cause.contains("auth") => {
                    self.session().token = None
                }
                answer => return answer,
            }
        }
        let login = json!({"name": name, "password": password});
        let token = match self.post(member, "auth/authenticate", &login, None, limits()) {
            Ok(answer) => answer["token"].as_str().map(str::to_owned),
            // A client may be given credentials before authentication is enabled on the cluster.
            Err(Failure::Refused(cause)) if cause.contains("not enabled") => None,
            Err(failure) => return Err(failure),
        };
        self.session().token.clone_from(&token);
        self.post(member, path, request, token.as_deref(), limits())
    }

    fn post(
        &self,
        member: &str,
        path: &str,
        request: &Value,
        token: Option<&str>,
        (to_connect, to_answer): (Duration, Duration),
    ) -> Result<Value, Failure> {
        let scheme = if self.settings.tls.is_some() { "https" } else { "http" };
        let mut post = self.agent().post(format!("{scheme}://{member}/v3/{path}"));
        // A member that is cut off from its leader then says so at once.
        post = post.header("Grpc-Metadata-Hasleader", "true").content_type("application/json");
        if let Some(token) = token {
            post = post.header("Authorization", token);
        }
        let post =
            post.config().timeout_connect(Some(to_connect)).timeout_global(Some(to_answer)).build();
        let mut response = post.send(request.to_string()).map_err(failure)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(LARGEST_ANSWER)
            .read_to_vec()
            .map_err(failure)?;
        if path == ALARMS && response.status().is_success() {
            return Ok(serde_json::from_slice(&body).unwrap_or(Value::Null));
        }
        answer(response.status(), &body)
    }

    fn agent(&self) -> Agent {
        let (mut session, pid) = (self.session(), std::process::id());
        session.agent.take_if(|(maker, _)| *maker != pid);
        let new = || {
            let config =
                Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
            config.tls_config(self.settings.tls.clone().unwrap_or_default()).build().new_agent()
        };
        session.agent.get_or_insert_with(|| (pid, new())).1.clone()
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn answer(status: StatusCode, body: &[u8]) -> Result<Value, Failure> {
    let answer = serde_json::from_slice(body).unwrap_or(Value::Null);
    // Without a header, some other server's `{}` would read as a store with no leases.
    if status.is_success() && answer["header"]["revision"].is_string() {
        return Ok(answer);
    }
    let text = String::from_utf8_lossy(body);
    let said = answer["message"].as_str().or_else(|| text.lines().next()).unwrap_or_default();
    let said: String = said.chars().filter(|c| !c.is_control()).take(200).collect();
    let cause = if answer["message"].is_string() { said } else { format!("HTTP {status}: {said}") };
    let is_temporary =
        status.is_server_error() || status == 408 || cause.contains("too many requests");
    // Etcd 3.4 reports some permanent login errors with the status of a temporary error.
    Err(if is_temporary && !cause.contains("user name") && !cause.contains("auth store") {
        Failure::Unsure(cause)
    } else {
        Failure::Refused(cause)
    })
}

fn failure(error: ureq::Error) -> Failure {
    use ureq::{Error, Timeout};
    match error {
        Error::Timeout(Timeout::Connect | Timeout::Resolve) => {
            Failure::Absent("no connection in time".into())
        }
        Error::Timeout(_) => Failure::Unsure("no answer in time".into()),
        Error::Io(cause) => match cause.kind() {
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof
            | ErrorKind::Interrupted
            | ErrorKind::TimedOut => Failure::Unsure(cause.to_string()),
            // Among these are names that do not resolve, and failed TLS handshakes.
            _ => Failure::Absent(cause.to_string()),
        },
        other => Failure::Absent(other.to_string()),
    }
}

fn refusal(member: &str, cause: &str) -> Error {
    let hint = if cause.contains("permission denied") {
        "grant this user `readwrite` on the store's prefix"
    } else if cause.contains("auth") || cause.contains("user name") {
        "check TENURE_ETCD_USER and TENURE_ETCD_PASSWORD"
    } else if cause.contains("space exceeded") {
        "compact and defragment etcd, and start it with --auto-compaction-retention"
    } else if cause.contains("CommonName") {
        "with authentication on, etcd's gateway takes only a client certificate with no common name"
    } else {
        "check that this is the client port of etcd 3.4 or later, and whether it needs etcds://"
    };
    let error = Error::store(format!("etcd at {member} refused: {cause}")).with_hint(hint);
    if cause.starts_with("grpc: received message larger than max") {
        error.with_detail(Detail::AnswerTooLarge)
    } else if cause.ends_with("required revision has been compacted") {
        error.with_detail(Detail::RevisionCompacted)
    } else {
        error
    }
}
