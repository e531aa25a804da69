//! Go's test files.

use super::Outline;
use super::outline::{Item, Place, Role, code, patches};
use super::tokens::{Token, at, contains, inside, split};

pub fn test_file<'a>(tokens: &'a [Token<'a>]) -> Outline<'a> {
    let place = Place::default();
    let mut outline = Outline::default();
    outline.places.insert(place);
    let mut push = |(name, role), tokens| outline.items.push(Item { place, name, role, digest: code(tokens), tokens });
    let starts = |so_far: &[Token], token: &Token| {
        let is_fresh = token.indent.is_some() || at(so_far, so_far.len() - 1) == ";";
        matches!(token.text, "package" | "import" | "var" | "const" | "type")
            || (is_fresh && (token.text == "func" || is_comment(token)))
    };
    for declaration in split(tokens, starts) {
        match (at(declaration, 0), at(declaration, 1)) {
            ("import", "(") => {
                let lines = split(inside(declaration, 1), |_, token| token.indent.is_some() || is_comment(token));
                lines.into_iter().filter(|line| !is_comment(&line[0])).for_each(|line| push(import(line), line));
            }
            ("import", _) => push(import(&declaration[1..]), &declaration[1..]),
            (comment, "") if comment.starts_with("//go:") || comment.contains("+build") => {
                push((comment, Role::Effect), declaration);
            }
            (_, "") if is_comment(&declaration[0]) => {}
            _ => push(name_and_role(declaration), declaration),
        }
    }
    outline
}

fn is_comment(token: &Token) -> bool {
    token.text.starts_with("//") || token.text.starts_with("/*")
}

/// Go refuses to compile an import that clashes, so only one made for its side effects can disturb a test.
fn import<'a>(line: &[Token<'a>]) -> (&'a str, Role) {
    ("", if at(line, 0) == "_" { Role::Effect } else { Role::Inert })
}

fn name_and_role<'a>(declaration: &'a [Token<'a>]) -> (&'a str, Role) {
    let tampers = patches(declaration, true) || contains(declaration, &["os", ".", "Exit"]);
    let calls = declaration.windows(2).any(|pair| pair[0].is_word() && pair[1].text == "(");
    match (at(declaration, 0), at(declaration, 1)) {
        ("func", name @ ("init" | "TestMain")) => (name, Role::Effect),
        // A method is as new as its type.
        ("func", "(") if !tampers => (inside(declaration, 1).last().map_or("", |token| token.text), Role::Definition),
        ("func", name) if !tampers => (name, Role::Definition),
        ("type" | "const", name) if name != "(" => (name, Role::Definition),
        ("var", name) if !calls => (name, Role::Definition),
        (_, name) => (name, Role::Effect),
    }
}
