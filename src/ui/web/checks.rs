//! What holds for any query or form that reaches the page. See `crate::checks`.

use std::path::Path;

use super::params::{Params, entry_address};

pub fn page(input: &[u8]) {
    let form = Params::of_form(input);
    assert_eq!(form.all("token").next().unwrap_or_default(), form.text("token"));

    // Only a browser's line breaks are changed on the way.
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let address = entry_address(Path::new(&text), &text);
    assert!(
        !address.contains(['"', '\'', '<', '>', '#', ' ']),
        "{address} can leave its attribute"
    );
    let Ok(uri) = address.parse() else { return assert!(address.len() > 60_000, "{address}") };
    let query = Params::of_query(&uri);
    for name in ["repo", "id"] {
        assert_eq!(Vec::from_iter(query.all(name)), [&text], "a value adds or changes a field");
    }
}
