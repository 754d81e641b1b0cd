//! What holds for anything that the local git prints. See `crate::checks`.

use super::answers::{self, Object};
use super::objects;
use super::refusal::{Cause, Refusal};
use crate::Content;

pub fn answers(input: &[u8]) {
    let message =
        [b"fatal: prepare: cannot lock ref 'a': Unable to create '", input, b"': File exists."];
    let refusal = Refusal::parse(&message.concat());
    assert!(refusal.name.as_deref() == Some("a") && !refusal.while_committing);
    assert!(matches!(refusal.cause, Cause::LockFile(_)), "a path changes the cause");
    assert!(Refusal::parse(input).name.is_none_or(|name| name.len() < 3 * input.len()));

    let refs = answers::refs(input, &[input, b"\nwarning: ignoring broken ref a\n"].concat());
    assert_eq!(refs.get("a"), Some(&None), "a broken ref reads as absent or whole");

    for object in answers::objects(input, 2).into_iter().flatten().flatten() {
        let content = objects::content(object.kind, object.bytes);
        assert!(object.kind == "commit" || content == Content::Foreign);
    }
    // An object's content is never mistaken for the next answer, and truncated output is detected.
    let batch = [format!("1 blob {}\n", input.len()).as_bytes(), input, b"\n2 missing\n"].concat();
    let object = Object { id: "1", kind: "blob", bytes: input };
    assert_eq!(answers::objects(&batch, 2), Some(vec![Some(object), None]));
    let cut = usize::from(input.first().copied().unwrap_or(0)) % batch.len();
    assert_eq!(answers::objects(&batch[..cut], 2), None);
}
