//! What holds for any pack's ref and `pack.json`, which an agent can write. See `crate::checks`.

use super::{Stored, listed};

pub fn metadata(text: &str) {
    if let Some((id, state, _)) = listed(text) {
        assert!(text.ends_with(&format!(" {}/{id}", state.into_str())), "it names another ref");
    }
    if let Ok(stored) = serde_json::from_str::<Stored>(text) {
        let again = serde_json::to_string(&stored).and_then(|json| serde_json::from_str(&json));
        assert_eq!(again.map(|it: Stored| it.origin).ok(), Some(stored.origin));
    }
}
