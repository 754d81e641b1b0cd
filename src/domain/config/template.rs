//! A role's prompt, or `commit_subject`. Item text is only ever a value in it, never a template.

use minijinja::machinery::{Token, tokenize};
use minijinja::{ErrorKind, UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

use crate::backlog::Item;
use crate::base::units::show_size;

/// A term is a name, a literal, an operator, a bracket, or the text between two tags.
const TERMS: usize = 20_000;
const TERMS_IN_A_TAG: usize = 1_000;
/// MiniJinja's fuel: one for each instruction, and for each 64 bytes that a template makes.
const STEPS: u64 = 200_000;
const OUTPUT_BYTES: u64 = 4_000_000;
/// MiniJinja recurses on each term of a chain and on each level of a nested list. This is enough for
/// the limits above, and only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// A template that is known to parse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Template, String> {
        let terms = terms(&source)?;
        refuse_long_tags(&terms)?;
        refuse_cycles(&terms)?;
        with_large_stack(|| refuse_unknown_names(&source))?;
        Ok(Template(source))
    }
}

impl Template {
    /// Fails, with the cause, if it names a field that the item lacks or exceeds a limit.
    pub fn render(&self, item: &Item, role: &str, attempt: u32) -> Result<String, String> {
        let item = Value::from(minijinja::value::Serde(item));
        self.render_with(minijinja::context! { item, role, attempt })
    }

    fn render_with(&self, context: Value) -> Result<String, String> {
        let explain = |error: minijinja::Error| match error.kind() {
            ErrorKind::OutOfFuel => format!("a template may take at most {STEPS} steps"),
            _ => error.to_string(),
        };
        let render = || engine().render_named_str("prompt", &self.0, context).map_err(explain);
        let text = with_large_stack(render)?;
        if text.len() as u64 > OUTPUT_BYTES {
            return Err(format!("a template may give at most {} of text", show_size(OUTPUT_BYTES)));
        }
        Ok(text)
    }
}

fn engine() -> minijinja::Environment<'static> {
    let mut engine = minijinja::Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_debug(true);
    engine.set_fuel(Some(STEPS));
    engine
}

/// It ends at a syntax error, which the parser then reports with its place.
fn terms(source: &str) -> Result<Vec<Token<'_>>, String> {
    let tokens = tokenize(source, false, Default::default()).map_while(Result::ok);
    let terms = Vec::from_iter(tokens.map(|(token, _)| token).take(TERMS + 1));
    if terms.len() > TERMS {
        return Err(format!("a template may have at most {TERMS} terms"));
    }
    Ok(terms)
}

fn refuse_long_tags(terms: &[Token<'_>]) -> Result<(), String> {
    let is_outside = |term: &Token<'_>| {
        use Token::{BlockEnd, BlockStart, TemplateData, VariableEnd, VariableStart};
        matches!(term, TemplateData(_) | VariableStart | VariableEnd | BlockStart | BlockEnd)
    };
    match terms.split(is_outside).any(|tag| tag.len() > TERMS_IN_A_TAG) {
        true => Err(format!("a tag of a template may have at most {TERMS_IN_A_TAG} terms")),
        false => Ok(()),
    }
}

/// MiniJinja recurses without end on a namespace that contains itself. So a namespace whose fields
/// are assigned to is never a value as a whole, and never another name for one.
fn refuse_cycles(terms: &[Token<'_>]) -> Result<(), String> {
    let assigned = terms.windows(3).filter_map(|three| match three {
        [Token::Ident("set"), Token::Ident(name), Token::Dot] => Some(*name),
        _ => None,
    });
    let namespaces = std::collections::HashSet::<&str>::from_iter(assigned);
    let whole = terms.windows(4).find_map(|four| match four {
        [Token::Dot, ..] | [_, _, Token::Dot | Token::BracketOpen, _] => None,
        [_, _, Token::Assign, Token::Ident("namespace")] => None,
        [_, Token::Ident(name), ..] => namespaces.get(name),
        _ => None,
    });
    whole.map_or(Ok(()), |name| {
        Err(format!("a template may use the namespace `{name}` only by its fields"))
    })
}

fn refuse_unknown_names(source: &str) -> Result<(), String> {
    let engine = engine();
    let template = engine.template_from_named_str("prompt", source);
    let names = template.map_err(|error| error.to_string())?.undeclared_variables(false);
    let known = |name: &str| {
        ["item", "role", "attempt"].contains(&name) || engine.globals().any(|(n, _)| n == name)
    };
    names.iter().find(|name| !known(name)).map_or(Ok(()), |name| {
        Err(format!("a prompt knows `item`, `role` and `attempt`, not `{name}`"))
    })
}

fn with_large_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|cause| format!("cannot start a thread for it: {cause}"))?;
        thread.join().unwrap_or_else(|_| Err("the template engine failed on it".into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: impl Into<String>) -> Result<String, String> {
        Template::try_from(source.into())?.render_with(minijinja::context! { attempt => 1 })
    }

    #[track_caller]
    fn assert_refused(source: impl Into<String>, limit: &str) {
        let refusal = render(source).map(|text| text.len()).unwrap_err();
        assert!(refusal.contains(limit), "{refusal}");
    }

    /// Each is a chain that MiniJinja recurses on, with `n` or slightly fewer terms.
    fn chains(n: usize) -> [String; 4] {
        [
            format!("{{{{ attempt{} }}}}", "+1".repeat(n / 2 - 1)),
            format!("{{{{ attempt{} }}}}", "|abs".repeat(n / 2 - 1)),
            format!("{{{{ {}attempt }}}}", "not ".repeat(n - 1)),
            format!("{{{{ {}attempt }}}}", "-".repeat(n - 1)),
        ]
    }

    #[test]
    fn the_longest_chains_that_are_allowed_fit_the_stack() {
        for chain in chains(TERMS_IN_A_TAG) {
            render(chain).unwrap();
        }
        let branches = "{% elif 0 %}".repeat(TERMS / 4 - 3);
        assert_eq!(
            render(format!("{{% if 0 %}}{branches}{{% else %}}x{{% endif %}}")).unwrap(),
            "x"
        );
    }

    #[test]
    fn a_template_that_is_too_long_is_refused_when_it_is_read() {
        chains(TERMS_IN_A_TAG + 2).into_iter().for_each(|it| assert_refused(it, "1000 terms"));
        chains(200_000).into_iter().for_each(|it| assert_refused(it, "20000 terms"));
        assert_refused(format!("{{{{ {}1{} }}}}", "(".repeat(400), ")".repeat(400)), "recursion");
    }

    #[test]
    fn loops_recursion_and_large_output_end_at_a_limit() {
        let repeat = |body: &str| format!("{{% for a in range(99999) %}}{body}{{% endfor %}}");
        assert_refused(repeat(&repeat("")), "200000 steps");
        assert_refused("{{ 'x' * 99999999 }}", "200000 steps");
        assert_refused("{{ 'x' * 5000000 }}", "4MB");
        assert_refused("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion");
        let grows = |to: &str| {
            let step = format!("{{% set n.x = {to} %}}");
            format!("{{% set n = namespace(x='x') %}}{}", repeat(&step))
        };
        assert_refused(grows("n.x ~ n.x"), "200000 steps");
        assert_refused(grows("[[[[[[[[[[[[[[[[n.x]]]]]]]]]]]]]]]]"), "200000 steps");
        assert_refused(grows("n"), "only by its fields");
        let alias = "{% set n = namespace() %}{% set m = n %}{% set m.x = n %}{{ n }}";
        assert_refused(alias, "only by its fields");
    }

    #[test]
    fn the_deepest_list_that_a_loop_can_make_fits_the_stack() {
        let deep = "{% set n = namespace(x=0, y=0) %}{% for a in range(2500) %}\
                    {% set n.x = [[[[[[[[[[[[[[[[n.x]]]]]]]]]]]]]]]] %}{% endfor %}";
        let printed = render(format!("{deep}{{{{ n.x }}}}")).unwrap();
        assert_eq!(printed.len(), 2 * 16 * 2500 + 1);
        assert_eq!(render(format!("{deep}{{{{ 1 if [n.x] != n.x }}}}")).unwrap(), "1");
    }

    #[test]
    fn a_namespace_can_count() {
        let source = "{% set n = namespace(sum=0) %}{% for a in range(4) %}\
                      {% set n.sum = n.sum + a %}{% endfor %}{{ n.sum }}";
        assert_eq!(render(source).unwrap(), "6");
    }
}
