//! A model server on loopback that follows a script, in the protocols of Anthropic, OpenAI and Google.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// What each answer claims to have used.
pub const TOKENS: u64 = 1050;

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

fn serve(mut stream: TcpStream, number: usize, script: &Mutex<VecDeque<Reply>>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> =
        lines.take_while(|line| !line.is_empty()).map(|l| l.to_lowercase()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let reply = match request["tools"].is_array() {
        true => script.lock().unwrap().pop_front().unwrap_or(Reply::Say),
        false => Reply::Refuse(404),
    };
    let is_google = head[0].contains("generatecontent");
    let answer = |command: Option<&str>| {
        let events = match &head[0] {
            path if path.contains("/messages") => {
                anthropic(command, &format!("id{number}"), &request)
            }
            _ if is_google => google(command),
            _ => openai(command, &format!("id{number}")),
        };
        let frame = |e: &Value| {
            let name = e["type"].as_str().map(|name| format!("event: {name}\n"));
            format!("{}data: {e}\n\n", name.unwrap_or_default())
        };
        (200, "content-type: text/event-stream".to_owned(), events.iter().map(frame).collect())
    };
    let json = "content-type: application/json".to_owned();
    let error = |error: Value| json!({"type": "error", "error": error}).to_string();
    let (status, headers, body) = match reply {
        Reply::Run(command) => answer(Some(&command)),
        Reply::Say => answer(None),
        Reply::Refuse(status) => {
            (status, json, error(json!({"type": "error", "code": status, "message": "No"})))
        }
        Reply::Limit(_) if is_google => {
            let violations = [json!({"quotaId": "GenerateRequestsPerDayPerProjectPerModel"})];
            let details = [
                json!({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations}),
            ];
            (
                429,
                json,
                error(json!({"code": 429, "message": "Quota exceeded", "details": details})),
            )
        }
        Reply::Limit(reset) => {
            let unified = "\r\nanthropic-ratelimit-unified";
            let claim = format!("{unified}-representative-claim: five_hour");
            let claim =
                format!("{claim}\r\nretry-after: {}", reset - jiff::Timestamp::now().as_second());
            let headers =
                format!("{json}{unified}-status: rejected{unified}-reset: {reset}{claim}");
            (429, headers, error(json!({"type": "usage_limit_reached", "resets_at": reset})))
        }
    };
    let head = format!("{headers}\r\nconnection: close\r\ncontent-length: {}", body.len());
    write!(stream, "HTTP/1.1 {status} Scripted\r\n{head}\r\n\r\n{body}").ok()
}

fn anthropic(command: Option<&str>, id: &str, request: &Value) -> Vec<Value> {
    let (model, tools) = (&request["model"], request["tools"].as_array().unwrap());
    let shell = if tools.iter().any(|tool| tool["name"] == "bash") { "bash" } else { "Bash" };
    let (block, delta, stop) = match command {
        Some(command) => (
            json!({"type": "tool_use", "id": id, "name": shell, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!({"command": command, "description": "Next"}).to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "All done."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": TOKENS - 50, "output_tokens": 1});
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ]
}

fn openai(command: Option<&str>, id: &str) -> Vec<Value> {
    let item = match command {
        Some(command) => {
            let arguments = json!({"cmd": command, "yield_time_ms": 30_000}).to_string();
            json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments})
        }
        None => {
            let content = [json!({"type": "output_text", "text": "All done."})];
            json!({"type": "message", "role": "assistant", "id": id, "content": content})
        }
    };
    let usage = json!({"input_tokens": TOKENS - 50, "output_tokens": 50, "total_tokens": TOKENS});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn google(command: Option<&str>) -> Vec<Value> {
    let part = match command {
        Some(command) => {
            json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}})
        }
        None => json!({"text": "All done."}),
    };
    let usage = json!({"promptTokenCount": TOKENS - 50, "candidatesTokenCount": 50, "totalTokenCount": TOKENS});
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    vec![json!({"candidates": [candidate], "usageMetadata": usage})]
}
