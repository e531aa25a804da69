//! JavaScript's and TypeScript's tests, in the `describe` and `test` style that the runners share.

use super::outline::{Item, MAX_DEPTH, Place, Role, code, digest, patches};
use super::tokens::{Token, at, contains, inside, outermost, split, starts_with, tree};
use super::{Breach, Outline};

/// Code by which a test reaches beyond itself.
const REACHING: &[&[&str]] = &[
    &[".", "only"],
    &["only", ":"],
    &["process", ".", "exit"],
    &["jest", ".", "mock"],
    &["vi", ".", "mock"],
    &["expect", ".", "extend"],
    &["defineProperty"],
    &["eval"],
    &["fit", "("],
    &["fdescribe", "("],
];

pub fn test_file<'a>(tokens: &'a [Token<'a>]) -> Outline<'a> {
    outline([tokens])
}

/// The tests in `if (import.meta.vitest) { … }`.
pub fn compare_source(old: &[Token], new: &[Token]) -> Result<(), Breach> {
    fn in_source<'a>(tokens: &'a [Token<'a>]) -> Outline<'a> {
        const OPENING: &[&str] = &["if", "(", "import", ".", "meta", ".", "vitest", ")", "{"];
        let starts = outermost(tokens).filter(|&index| starts_with(&tokens[index..], OPENING));
        outline(starts.map(|index| inside(tokens, index + OPENING.len() - 1)))
    }
    in_source(old).admits(&in_source(new))
}

/// Vitest reads its settings from the `test` key of Vite's.
pub fn compare_vite_config(old: &[Token], new: &[Token]) -> Result<(), Breach> {
    let settings = |tokens: &[Token]| {
        let key = (0..tokens.len()).find(|&index| starts_with(&tokens[index..], &["test", ":", "{"]));
        key.map(|index| code(tree(tokens, index + 2)))
    };
    if settings(old) == settings(new) { Ok(()) } else { Err(Breach::Altered("test".into())) }
}

fn outline<'a>(blocks: impl IntoIterator<Item = &'a [Token<'a>]>) -> Outline<'a> {
    let mut outline = Outline { ordered: true, ..Outline::default() };
    blocks.into_iter().for_each(|block| collect(&mut outline, block, Place::default()));
    outline
}

fn statements<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = &'a [Token<'a>]> {
    let starts = |so_far: &[Token], token: &Token| {
        let last = &so_far[so_far.len() - 1];
        let awaits_body = matches!(at(so_far, 0), "if" | "for" | "while") && so_far.len() == 1 + tree(so_far, 1).len();
        let is_complete = last.is_word() || last.text.ends_with([')', ']', '}', '"', '\'', '`']);
        last.text == ";" || (token.indent.is_some() && token.is_word() && is_complete && !awaits_body)
    };
    let without_semicolon =
        |tokens: &'a [Token<'a>]| &tokens[..tokens.len() - usize::from(at(tokens, tokens.len() - 1) == ";")];
    split(tokens, starts).into_iter().map(without_semicolon).filter(|tokens| !tokens.is_empty())
}

fn collect<'a>(outline: &mut Outline<'a>, block: &'a [Token<'a>], place: Place) {
    outline.places.insert(place);
    for tokens in statements(block) {
        if let Some((list, source)) = import(tokens) {
            imports(outline, list, code(source), place);
            continue;
        }
        let (name, role) = name_and_role(tokens);
        let body = suite_body(tokens).filter(|_| place.depth < MAX_DEPTH);
        let digest = code(&tokens[..body.unwrap_or(tokens.len())]);
        outline.items.push(Item { place, name, role, digest, tokens });
        if let Some(body) = body {
            collect(outline, inside(tokens, body), place.enter(digest));
        }
    }
}

/// Where the braces of `describe("…", () => { … })` open.
fn suite_body(tokens: &[Token]) -> Option<usize> {
    let call = outermost(tokens).last().filter(|_| matches!(at(tokens, 0), "describe" | "suite" | "context"))?;
    let arguments = inside(tokens, call);
    outermost(arguments).last().filter(|&index| at(arguments, index) == "{").map(|index| call + 1 + index)
}

fn name_and_role<'a>(tokens: &'a [Token<'a>]) -> (&'a str, Role) {
    let tampers = REACHING.iter().any(|code| contains(tokens, code)) || patches(tokens, false);
    let title = outermost(tokens).last().map_or("", |call| at(inside(tokens, call), 0));
    let runs_nothing = contains(tokens, &["=>"]) || contains(tokens, &["function"]) || !contains(tokens, &["("]);
    let (name, role) = match (at(tokens, 0), at(tokens, 1)) {
        ("test", ".") if at(tokens, 2).starts_with("before") || at(tokens, 2).starts_with("after") => {
            ("", Role::Effect)
        }
        ("test" | "it" | "describe" | "suite" | "context", "(" | ".") => (title, Role::Test),
        ("async", "function") => (at(tokens, 2), Role::Definition),
        ("function" | "class" | "type" | "interface", name) => (name, Role::Definition),
        ("const" | "let" | "var", name) if runs_nothing && !matches!(name, "{" | "[") => (name, Role::Definition),
        (name, "(") => (name, Role::Effect),
        _ => ("", Role::Effect),
    };
    (name, if tampers { Role::Effect } else { role })
}

/// The names and the source of `import … from "x"` or `const … = require("x")`.
fn import<'a>(tokens: &'a [Token<'a>]) -> Option<(&'a [Token<'a>], &'a [Token<'a>])> {
    let is_source = |&index: &usize| match at(tokens, 0) {
        "import" => at(tokens, index) == "from",
        "const" | "let" | "var" => {
            let value = &tokens[index..];
            (starts_with(value, &["=", "require", "("]) && value.len() == 5)
                || starts_with(value, &["=", "import", "."])
        }
        _ => false,
    };
    outermost(tokens).find(is_source).map(|index| (&tokens[1..index], &tokens[index..]))
}

/// One item for each name that an import binds, so that its list may grow.
fn imports<'a>(outline: &mut Outline<'a>, list: &'a [Token<'a>], source: u64, place: Place) {
    let braces = list.iter().position(|token| token.text == "{").unwrap_or(list.len());
    for (is_named, part) in [(false, &list[..braces]), (true, inside(list, braces))] {
        for entry in part.split(|token| token.text == ",") {
            if let Some(last) = entry.last() {
                let digest = digest([(source, is_named, code(entry))]);
                outline.items.push(Item { place, name: last.text, role: Role::Import, digest, tokens: &[] });
            }
        }
    }
}
