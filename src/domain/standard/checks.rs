//! What holds for any content of the files that define a check. See `crate::checks`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::{InlineTests, PLACES, Reach, Role};

/// The input is a file's name on the first line, and then two versions with `\n====\n` between them.
pub fn standard(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let Some((name, versions)) = input.split_once('\n') else { return };
    let (path, (old, new)) =
        (Path::new(name), versions.split_once("\n====\n").unwrap_or((versions, "")));

    let reach = Reach::of(&["make test; npm test; sh check.sh"], Path::new(""), |_| Ok(old.into()));
    let reach = reach.expect("every file can be read");
    assert!(reach.scripts.iter().all(|it| it.is_relative() && !it.starts_with("..")), "{reach:?}");

    let mut tests = InlineTests::default();
    tests.add(path, old);
    assert_eq!(tests.lost_in(&tests, |_| true), [""; 0], "a file that is unchanged lost a test");

    let Role::Both(part) = PLACES.role_of(path, &[]) else { return };
    let targets = BTreeSet::from(["test".into()]);
    assert_eq!(part.put_back(path, old, old, &targets), old, "a file that is unchanged differs");
    let put_back = part.put_back(path, old, new, &targets);
    let object = |text| serde_json::from_str::<Map<String, Value>>(text).ok();
    // Text that is no JSON any more fails the check, which a person then sees.
    if let ("package.json", Some(old), Some(put_back)) = (name, object(old), object(&put_back)) {
        assert_eq!(put_back.get("scripts"), old.get("scripts"), "the result's scripts are kept");
    }
}
