//! A model server on loopback that follows a script.

#[path = "../../../src/presets/scripted.rs"]
mod scripted;

use std::collections::VecDeque;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub use scripted::TOKENS;
use scripted::{JSON, Request};
use serde_json::{Value, json};

pub enum Reply {
    Run(String),
    Say,
    Refuse(u16),
    /// A subscription's limit, with the second at which it ends.
    Limit(i64),
}

pub fn run(command: impl Into<String>) -> Reply {
    Reply::Run(command.into())
}

pub struct Model {
    pub url: String,
    script: Arc<Mutex<VecDeque<Reply>>>,
}

impl Model {
    pub fn start() -> Model {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<VecDeque<Reply>>>::default();
        let shared = Arc::clone(&script);
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let script = Arc::clone(&shared);
                std::thread::spawn(move || serve(stream, number, &script));
            }
        });
        Model { url, script }
    }

    /// When the script has run out, the model says that it is done.
    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) {
        self.script.lock().unwrap().extend(replies);
    }
}

fn serve(stream: TcpStream, number: usize, script: &Mutex<VecDeque<Reply>>) -> Option<()> {
    let (request, id) = (Request::read(stream)?, format!("id{number}"));
    let reply = match request.is_a_turn() {
        true => script.lock().unwrap().pop_front().unwrap_or(Reply::Say),
        false => Reply::Refuse(404),
    };
    let error = |error: Value| json!({"type": "error", "error": error}).to_string();
    let sent = match reply {
        Reply::Run(command) => request.answer(Some(&command), &id),
        Reply::Say => request.answer(None, &id),
        Reply::Refuse(status) => request.respond(
            status,
            JSON,
            &error(json!({"type": "error", "code": status, "message": "No"})),
        ),
        Reply::Limit(_) if request.is_for_google() => {
            let violations = [json!({"quotaId": "GenerateRequestsPerDayPerProjectPerModel"})];
            let details = [
                json!({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations}),
            ];
            request.respond(
                429,
                JSON,
                &error(json!({"code": 429, "message": "Quota exceeded", "details": details})),
            )
        }
        Reply::Limit(reset) => {
            let (unified, wait) =
                ("\r\nanthropic-ratelimit-unified", reset - jiff::Timestamp::now().as_second());
            let rest = format!("{unified}-representative-claim: five_hour\r\nretry-after: {wait}");
            let headers = format!("{JSON}{unified}-status: rejected{unified}-reset: {reset}{rest}");
            request.respond(
                429,
                &headers,
                &error(json!({"type": "usage_limit_reached", "resets_at": reset})),
            )
        }
    };
    sent.ok()
}
