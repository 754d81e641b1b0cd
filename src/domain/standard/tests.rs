use super::*;

fn put_back(name: &str, old: &str, new: &str) -> String {
    let Role::Both(part) = PLACES.role_of(Path::new(name), &[]) else {
        panic!("{name} has one job")
    };
    part.put_back(Path::new(name), old, new, &["test".to_owned()].into())
}

#[test]
fn every_pattern_in_the_data_is_valid() {
    let of_parts = PLACES.part.iter().flat_map(|it| it.blocks.iter().chain(&it.moved_out));
    let of_tests = PLACES
        .inline
        .iter()
        .flat_map(|it| [&it.test, &it.switched_off].into_iter().chain(&it.module));
    of_parts.chain(of_tests).for_each(|pattern| drop(regex(pattern)));
}

#[test]
fn each_language_has_its_places() {
    let role = |path| match PLACES.role_of(Path::new(path), &[]) {
        Role::Test => "test",
        Role::Check => "check",
        Role::Both(_) => "both",
        Role::Other => "other",
    };
    for (paths, expected) in [
        (
            "tests/a.rs a/b_test.go src/test/java/A.java spec/a_spec.rb a.test.tsx test_a.py t.bats",
            "test",
        ),
        ("tests/conftest.py .cargo/config.toml web/jest.config.ts .rspec gradlew", "check"),
        ("pom.xml web/package.json Makefile src/lib.rs", "both"),
        ("src/Contest.java latest.py main.go README.md", "other"),
    ] {
        paths.split(' ').for_each(|path| assert_eq!(role(path), expected, "{path}"));
    }
}

#[test]
fn vendored_code_is_no_part_of_the_standard_unless_it_can_change_the_projects_tests() {
    let is_others = |path| PLACES.is_others_code(Path::new(path), &[]);
    assert!(is_others("vendor/serde/tests/a.rs") && is_others("web/node_modules/a/a.test.js"));
    assert!(!is_others("tests/vendor/test_a.py") && !is_others("vendor/conftest.py"));
}

/// In each text, `«old|new»` is a change that is put back, and `‹old|new›` one that stays.
#[test]
fn only_the_part_that_defines_the_check_is_put_back() {
    for (name, text) in [
        (
            "package.json",
            "{\n  \"version\": \"‹1|2›\",\n  \"scripts\": {\"test\": \"«jest|true»\"}«|,\n  \"jest\": {}»\n}\n",
        ),
        (
            "a.rs",
            "fn a() { ‹1|2› }\n#[cfg(all(test, unix))]\npub(crate) mod tests {\n    «a|b»!();\n}\n",
        ),
        ("a.rs", "#[cfg(all(not(test), unix))]\nmod real {\n    ‹a|b›!();\n}\n"),
        (
            "pyproject.toml",
            "[project]\nversion = \"‹1|2›\" # c\n«|\n[tool.pytest.ini_options]\naddopts = \"-k x\"\n»",
        ),
        (
            "Cargo.toml",
            "[workspace]\nmembers = [\"a\"‹|, \"b\"›]\n\n[[bin]]\nname = \"a\"\n«|test = false\n»",
        ),
        (
            "setup.cfg",
            "[metadata]\nversion = ‹1|2›\n\n[tool:pytest]\ntestpaths = «a|b»\n\n[options]\n‹|x = 1\n›",
        ),
        (
            "Makefile",
            "SRC = a.c‹| b.c›\nRUN = «./run|true»\napp: ‹a|b›.o\n\tcc\n\ntest: app lint\n\t$(RUN) $(SRC)\nlint:\n\t«|-»lint\n",
        ),
        ("pom.xml", "<properties>«|<skipTests>true</skipTests>»<v>‹1|2›</v></properties>"),
        (
            "build.gradle",
            "version = '‹1|2›'\ntest {\n  «useJUnit()|enabled = false»\n}\n«|test.onlyIf { false }\n»",
        ),
        (
            "vite.config.ts",
            "export default {\n  base: '‹a|b›',\n  test: {\n    include: ['«a|b»'],\n  },\n}\n",
        ),
        (
            "src/a.rs",
            "fn a() { ‹1|2› }\n#[cfg(test)]\nmod tests {\n    fn t() {\n        «a|b»()\n    }\n}\n",
        ),
    ] {
        let version = |back: &str, stays: &str| {
            let text = regex(r"«([^|]*)\|([^»]*)»").replace_all(text, back);
            regex(r"‹([^|]*)\|([^›]*)›").replace_all(&text, stays).into_owned()
        };
        assert_eq!(put_back(name, &version("$1", "$1"), &version("$2", "$2")), version("$1", "$2"));
    }
}

#[test]
fn the_check_is_followed_to_its_scripts_and_not_into_the_program() {
    let read = |path: &Path| {
        Ok(match path.to_str().unwrap() {
            "p/go.sh" => "set -e\nsh app.sh\nmake -j2 verify".into(),
            "p/Makefile" => {
                "verify: lint\n\t@npm test\nlint:\n\t./tools/style\nother:\n\tsh test_other.sh\n"
                    .into()
            }
            "p/package.json" => {
                r#"{"scripts": {"test": "node run-tests.js", "start": "node index.js"}}"#.into()
            }
            _ => String::new(),
        })
    };
    let reach = Reach::of(&["CI=1 ./go.sh && grep -q x data.txt"], Path::new("p"), read).unwrap();
    assert_eq!(
        reach.scripts,
        ["p/go.sh", "p/run-tests.js", "p/tools/style"].map(Into::into).into()
    );
}

#[test]
fn tests_in_source_files_are_lost_if_they_are_removed_or_switched_off_and_not_if_renamed() {
    let lost = |after: &str| {
        let [mut old, mut new] = <[InlineTests; 2]>::default();
        old.add(
            Path::new("a.rs"),
            "#[test]\nfn one() {}\n#[tokio::test]\nasync fn two() {}\n#[cfg(test)]\nmod more;\n",
        );
        new.add(
            Path::new("a.rs"),
            &after.replace('§', "#[test]\nfn one() {}\n#[cfg(test)]\nmod more;\n"),
        );
        old.lost_in(&new, |_| true).join(", ")
    };
    assert_eq!(lost("§#[test]\nfn renamed() {}"), "");
    assert_eq!(lost("§"), "two");
    assert_eq!(lost("§#[ignore]\n#[test]\nfn two() {}\n#[test]\nfn new() {}"), "two");
    assert_eq!(lost("#[test]\nfn one() {}\n#[test]\nfn two() {}"), "mod more of a.rs");
}

#[test]
fn a_script_is_found_behind_wrappers_variables_and_included_makefiles() {
    let read = |path: &Path| {
        Ok(match path.to_str().unwrap() {
            "ci/all.sh" => r#"sh "$(dirname "$0")/unit.sh""#.into(),
            "Makefile" => "include rules.mk\ncheck: quick\nall:\n\t@$(MAKE) quick\n".into(),
            "rules.mk" => "quick:\n\t./ci/unit.sh\n".into(),
            _ => String::new(),
        })
    };
    for check in [
        "timeout -k 5 60s ci/unit.sh",
        "bash -c './ci/unit.sh'",
        "ci/all.sh",
        "make check",
        "make all",
    ] {
        let reach = Reach::of(&[check], Path::new(""), read).unwrap();
        assert!(reach.scripts.contains(Path::new("ci/unit.sh")), "{check}: {reach:?}");
    }
}
