//! Headless Chromium, driven through its DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use crate::harness::{Scratch, until};

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// Uncaught errors, and what the content security policy refused.
    pub complaints: Vec<Value>,
}

impl Browser {
    pub fn start(s: &Scratch) -> Browser {
        let mut command = s.command("sh");
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 > /dev/null 2>&1 < /dev/null"#, "sh"]);
        command.args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--remote-debugging-pipe",
        ]);
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}/profile", s.root.display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut it =
            Browser { child, replies, session: Value::Null, calls: 0, complaints: Vec::new() };
        let target =
            it.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].clone();
        it.session = it.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))
            ["sessionId"]
            .clone();
        it.call("Runtime.enable", json!({}));
        it.call("Log.enable", json!({}));
        it.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        it
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let message: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium ended")).unwrap();
            if message["id"] == self.calls {
                return message["result"].clone();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.complaints.push(message);
            }
        }
    }

    pub fn eval(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].clone()
    }

    pub fn open(&mut self, address: &str) {
        self.eval("document.body.replaceChildren()");
        self.call("Page.navigate", json!({"url": address}));
        self.sees("Tenure");
    }

    /// Waits until the page's script has started, and the text is shown.
    #[track_caller]
    pub fn sees(&mut self, text: &str) {
        let script = format!(
            "'ready' in document.body.dataset && document.body.innerText.includes({text:?})"
        );
        until(&format!("the page shows {text:?}"), || self.eval(&script) == true);
    }

    /// On the first element that matches and holds the text.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let find = format!(
            "[...document.querySelectorAll({selector:?})].find(it => it.closest('tr, article, main, .top').innerText.includes({text:?}))"
        );
        assert_eq!(
            self.eval(&format!("(it => (it.focus(), it.click(), true))({find})")),
            true,
            "{selector} {text}"
        );
    }

    pub fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Names such as `j`, `Enter` and `Ctrl+Enter`, between spaces.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (key, modifiers) = key.strip_prefix("Ctrl+").map_or((key, 0), |key| (key, 2));
            let text = if key == "Enter" { "\r" } else { "" };
            for kind in ["keyDown", "keyUp"] {
                self.call(
                    "Input.dispatchKeyEvent",
                    json!({"type": kind, "key": key, "text": text, "modifiers": modifiers}),
                );
            }
        }
    }

    pub fn resemble(&mut self, theme: &str, width: u32) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    pub fn screenshot(&mut self) -> Vec<u8> {
        let data = self.call("Page.captureScreenshot", json!({}))["data"].clone();
        base64::engine::general_purpose::STANDARD.decode(data.as_str().unwrap()).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends when its pipe does.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
