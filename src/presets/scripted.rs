//! The answers of a scripted model, in the protocols of Anthropic, OpenAI and Google.
//!
//! The tests with the real CLIs compile this file too, so it uses nothing else of Tenure's.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

/// What each answer claims to have used.
pub const TOKENS: u64 = 1050;
pub const JSON: &str = "content-type: application/json";
const LARGEST_REQUEST: u64 = 16_000_000;

pub struct Request {
    stream: TcpStream,
    /// The first line, in lower case.
    path: String,
    body: Value,
}

impl Request {
    pub fn read(stream: TcpStream) -> Option<Request> {
        let mut reader = BufReader::new((&stream).take(LARGEST_REQUEST));
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head =
            Vec::from_iter(lines.take_while(|line| !line.is_empty()).map(|it| it.to_lowercase()));
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
        Some(Request { stream, path: head.into_iter().next()?, body })
    }

    /// A CLI also asks for titles and the like, which are no part of the script.
    pub fn is_a_turn(&self) -> bool {
        self.body["tools"].is_array()
    }

    pub fn is_for_google(&self) -> bool {
        self.path.contains("generatecontent")
    }

    /// Has the agent run the command, or without one say that it is done. `id` is new for each answer.
    pub fn answer(self, command: Option<&str>, id: &str) -> io::Result<()> {
        let events = match self.path.contains("/messages") {
            true => anthropic(command, id, &self.body),
            false if self.is_for_google() => google(command),
            false => openai(command, id),
        };
        let frame = |event: &Value| {
            let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
            format!("{}data: {event}\n\n", name.unwrap_or_default())
        };
        self.respond(
            200,
            "content-type: text/event-stream",
            &String::from_iter(events.iter().map(frame)),
        )
    }

    pub fn respond(mut self, status: u16, headers: &str, body: &str) -> io::Result<()> {
        let head = format!("{headers}\r\nconnection: close\r\ncontent-length: {}", body.len());
        write!(self.stream, "HTTP/1.1 {status} Scripted\r\n{head}\r\n\r\n{body}")
    }
}

fn anthropic(command: Option<&str>, id: &str, request: &Value) -> Vec<Value> {
    let (model, tools) = (&request["model"], request["tools"].as_array());
    let shell = if tools.into_iter().flatten().any(|tool| tool["name"] == "bash") {
        "bash"
    } else {
        "Bash"
    };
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
