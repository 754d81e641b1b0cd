//! What holds for anything that an agent prints. See `crate::checks`.

use jiff::tz::{TimeZone, offset};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::stream::Event;
use super::{Report, Steps, codex};
use crate::presets::Preset;

pub fn stream(input: &[u8]) {
    for preset in Preset::ALL {
        let whole = Steps::new(preset).render(input, true);
        let (mut steps, pieces) = (Steps::new(preset), input.chunks(1 + input.len() % 7));
        let mut shown: Vec<u8> = pieces.flat_map(|piece| steps.render(piece, false)).collect();
        shown.extend(steps.render(&[], true));
        assert_eq!(shown, whole, "it matters how the stream is cut");

        let usage = report(preset, input).usage(None);
        assert!(usage.is_none_or(|usage| usage.usd.is_finite() && usage.usd >= 0.0));
    }
    prose_decides_nothing(&String::from_utf8_lossy(input));
    if let Some(bytes) = input.last_chunk() {
        a_reset_is_never_early(u32::from_le_bytes(*bytes));
    }
}

fn report(preset: Preset, output: &[u8]) -> Report {
    let mut report = Report::default();
    let events = output.split(|byte| *byte == b'\n').filter_map(|line| preset.read(line));
    events.flatten().for_each(|event| report.note(event));
    report
}

fn prose_decides_nothing(text: &str) {
    let claude =
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}});
    let codex = json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}});
    let step = json!({"type": "step_start", "sessionID": "s", "part": {"id": "1"}});
    let opencode = json!({"type": "text", "sessionID": "s", "part": {"text": text}});
    let gemini = json!({"type": "message", "timestamp": "", "role": "assistant", "content": text});
    let outputs: [String; Preset::ALL.len()] =
        [claude.to_string(), codex.to_string(), format!("{step}\n{opencode}"), gemini.to_string()];
    for (preset, output) in Preset::ALL.into_iter().zip(outputs) {
        let report = report(preset, output.as_bytes());
        assert!(report.answered && report.verdict.is_none() && report.usage(None).is_none());
    }
}

fn a_reset_is_never_early(second: u32) {
    let reset = Timestamp::constant(second.into(), 0);
    let local = reset.to_zoned_datetime(TimeZone::fixed(offset(-7)));
    for form in ["%-I:%M %p", "%b %-dth, %Y %-I:%M %p"] {
        let message = format!("Try again at {}.", local.strftime(form));
        let events =
            codex::read(&json!({"type": "turn.failed", "error": {"message": message}}), &local);
        let Some([Event::Reset(Some(read)), ..]) = events.as_deref() else { panic!("{message}") };
        assert!(*read > reset && read.duration_since(reset) <= SignedDuration::from_mins(1));
    }
}
