//! Rust's tests: `#[test]` functions, and whatever is under `#[cfg(test)]`.

use super::outline::{Item, MAX_DEPTH, Place, Role, code, digest};
use super::tokens::{Token, at, contains, inside, outermost, starts_with, tree};
use super::{Breach, Outline};

pub fn test_file<'a>(tokens: &'a [Token<'a>]) -> Outline<'a> {
    outline(tokens, true)
}

pub fn compare_source(old: &[Token], new: &[Token]) -> Result<(), Breach> {
    // A macro is in scope for all that follows it, test modules included.
    for name in ["assert", "assert_eq", "assert_ne"] {
        let definition = ["macro_rules", "!", name];
        if contains(new, &definition) && !contains(old, &definition) {
            return Err(Breach::Added(format!("macro_rules! {name}")));
        }
    }
    let all_tests = is_test_module(old);
    outline(old, all_tests).admits(&outline(new, all_tests))
}

/// Whether this looks like the file of a `#[cfg(test)] mod name;`: tests of its parent, and nothing for others to use.
fn is_test_module(tokens: &[Token]) -> bool {
    let items = syntax_items(tokens);
    items.iter().any(Syntax::is_test)
        && items.iter().any(|item| starts_with(item.rest, &["use", "super"]))
        && !items.iter().any(|item| item.is_public || item.keyword() == "impl")
}

fn outline<'a>(tokens: &'a [Token<'a>], testing: bool) -> Outline<'a> {
    let mut outline = Outline::default();
    collect(&mut outline, tokens, Place::default(), testing);
    outline
}

fn collect<'a>(outline: &mut Outline<'a>, tokens: &'a [Token<'a>], place: Place, testing: bool) {
    let items = syntax_items(tokens);
    let inner = items.iter().filter(|item| item.rest.is_empty());
    let testing = testing || inner.clone().any(Syntax::is_test_only);
    // Conditions are part of the place, so switching off a module around the tests makes them go missing.
    let place = place.enter(digest(inner.flat_map(Syntax::conditions)));
    outline.places.insert(place);
    for item in items.iter().filter(|item| !item.rest.is_empty()) {
        let protected = testing || item.is_test_only();
        let body = item.body().filter(|_| place.depth < 2 * MAX_DEPTH);
        let members = body.filter(|&body| match item.keyword() {
            "mod" => true,
            "fn" | "struct" | "enum" | "union" | "trait" | "use" | "const" | "static" => false,
            "impl" => !protected,
            // An exported macro that writes tests is the product.
            "macro_rules" => !protected && !item.attributes.iter().any(|name| at(name, 0) == "macro_export"),
            _ => !protected || contains(inside(item.rest, body), &["#", "[", "test", "]"]),
        });
        if protected && item.keyword() == "use" {
            imports(outline, item, place);
        } else if protected {
            let (name, role) = item.name_and_role();
            let compared =
                members.map_or(item.tokens, |body| &item.tokens[..item.tokens.len() - item.rest.len() + body]);
            outline.items.push(Item { place, name, role, digest: code(compared), tokens: item.tokens });
        }
        if let Some(body) = members {
            let name = if item.keyword() == "mod" { at(item.rest, 1) } else { "" };
            collect(outline, inside(item.rest, body), place.enter((name, digest(item.conditions()))), protected);
        }
    }
}

/// One item for each name that a `use` binds, so that its list may grow and be sorted.
fn imports<'a>(outline: &mut Outline<'a>, item: &Syntax<'a>, place: Place) {
    let tokens = item.rest;
    let mut path = digest(item.conditions());
    let mut prefixes = Vec::new();
    for (index, token) in tokens.iter().enumerate().skip(1) {
        match token.text {
            "{" => prefixes.push((path, at(tokens, index.wrapping_sub(2)))),
            "," => path = prefixes.last().map_or(path, |prefix| prefix.0),
            "}" => _ = prefixes.pop(),
            "::" | ";" => {}
            text => {
                let is_last = matches!(at(tokens, index + 1), "," | "}" | ";");
                let name = prefixes.last().filter(|_| is_last && text == "self").map_or(text, |prefix| prefix.1);
                if name == text {
                    path = digest([(path, text)]);
                }
                // These name what a test could only have meant already, and a glob yields to every other name.
                let is_plain = match (at(tokens, 1), at(tokens, index - 1)) {
                    (_, "as") => false,
                    ("std" | "core" | "alloc", _) => true,
                    ("super", "::") => index == 3,
                    ("super", _) => at(tokens, 3) == "{" && prefixes.len() == 1,
                    _ => false,
                };
                let role = if is_plain || matches!(text, "*" | "_") { Role::Inert } else { Role::Import };
                outline.items.extend(is_last.then_some(Item { place, name, role, digest: path, tokens: &[] }));
            }
        }
    }
}

/// An item as it is written. An inner attribute is one by itself, with no `rest`.
struct Syntax<'a> {
    tokens: &'a [Token<'a>],
    attributes: Vec<&'a [Token<'a>]>,
    is_public: bool,
    /// From its keyword on.
    rest: &'a [Token<'a>],
}

fn syntax_items<'a>(mut tokens: &'a [Token<'a>]) -> Vec<Syntax<'a>> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let item = Syntax::first(tokens);
        tokens = &tokens[item.tokens.len()..];
        items.push(item);
    }
    items
}

impl<'a> Syntax<'a> {
    fn first(tokens: &'a [Token<'a>]) -> Self {
        if starts_with(tokens, &["#", "!", "["]) {
            let (attributes, length) = (vec![inside(tokens, 2)], 2 + tree(tokens, 2).len());
            return Self { tokens: &tokens[..length], attributes, is_public: false, rest: &[] };
        }
        let (mut start, mut attributes, mut is_public) = (0, Vec::new(), false);
        loop {
            is_public |= at(tokens, start) == "pub";
            start += match (at(tokens, start), at(tokens, start + 1)) {
                ("#", "[") => {
                    attributes.push(inside(tokens, start + 1));
                    1 + tree(tokens, start + 1).len()
                }
                ("pub", "(") => 1 + tree(tokens, start + 1).len(),
                ("extern", abi) if abi.starts_with('"') => 2,
                ("pub" | "async" | "unsafe" | "extern", _) | ("const", "fn" | "unsafe" | "async") => 1,
                _ => break,
            };
        }
        let rest = &tokens[start..];
        let ends_at_brace = !matches!(at(rest, 0), "use" | "const" | "static" | "type");
        let last = outermost(rest).find(|&index| at(rest, index) == ";" || (ends_at_brace && at(rest, index) == "{"));
        let length = last.map_or(rest.len(), |index| index + tree(rest, index).len());
        Self { tokens: &tokens[..start + length], attributes, is_public, rest: &rest[..length] }
    }

    fn keyword(&self) -> &'a str {
        at(self.rest, 0)
    }

    /// Where in `rest` its braces open.
    fn body(&self) -> Option<usize> {
        outermost(self.rest).last().filter(|&index| at(self.rest, index) == "{")
    }

    fn conditions(&self) -> impl Iterator<Item = u64> {
        let conditional = |attribute: &&&[Token]| match at(attribute, 0) {
            "cfg_attr" => contains(attribute, &["cfg", "("]),
            name => name == "cfg",
        };
        self.attributes.iter().filter(conditional).map(|attribute| code(attribute))
    }

    fn is_test(&self) -> bool {
        self.attributes.iter().any(|attribute| {
            let name = attribute.iter().take_while(|token| token.is_word() || token.text == "::").last();
            name.is_some_and(|name| {
                matches!(name.text, "test" | "rstest" | "test_case" | "quickcheck" | "proptest" | "wasm_bindgen_test")
            })
        })
    }

    fn is_test_only(&self) -> bool {
        let needs_test = |attribute: &&[Token]| {
            let all = if starts_with(attribute, &["cfg", "(", "all"]) { inside(attribute, 3) } else { &[] };
            starts_with(attribute, &["cfg", "(", "test"]) || outermost(all).any(|index| at(all, index) == "test")
        };
        self.is_test() || self.attributes.iter().any(needs_test)
    }

    fn name_and_role(&self) -> (&'a str, Role) {
        match (self.keyword(), at(self.rest, 1)) {
            ("fn", name) if self.is_test() => (name, Role::Test),
            ("macro_rules", _) | ("static", "mut") => (at(self.rest, 2), Role::Definition),
            ("fn" | "mod" | "struct" | "enum" | "union" | "trait" | "type" | "const" | "static" | "crate", name) => {
                (name, Role::Definition)
            }
            ("impl", _) => (self.implemented_type(), Role::Definition),
            ("include", _) => ("", Role::Effect),
            // A macro call, which is how tables of tests are written.
            _ => ("", Role::Inert),
        }
    }

    fn implemented_type(&self) -> &'a str {
        let mut depth = 0_usize;
        let header = self.rest.iter().take_while(|token| !matches!(token.text, "{" | "where"));
        let outside_generics = header.filter(|token| {
            depth = (depth + usize::from(token.text == "<")).saturating_sub(usize::from(token.text == ">"));
            depth == 0 && token.is_word()
        });
        outside_generics.last().map_or("", |token| token.text)
    }
}
