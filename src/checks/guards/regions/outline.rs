//! A file's tests as a list of items, and the one rule by which two versions of that list are compared.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Breach;
use super::tokens::{Token, at, tree};

/// Modules, classes and suites nested deeper than this are compared whole.
pub const MAX_DEPTH: usize = 16;

/// What it would take for a new item to disturb the old ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// It would have to replace its namesake, or a function that the tests call.
    Test,
    /// It would have to bind a name that the tests use.
    Definition,
    /// A definition whose place in the order means nothing.
    Import,
    /// It cannot.
    Inert,
    /// It does, for all that can be told: a hook, a patch, code that runs on loading.
    Effect,
}

/// Identifies the module, class or suite that holds an item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Place {
    id: u64,
    pub depth: usize,
}

impl Place {
    pub fn enter(self, header: impl Hash) -> Self {
        Self { id: digest([(self.id, header)]), depth: self.depth + 1 }
    }
}

pub fn digest(parts: impl IntoIterator<Item: Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.into_iter().for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}

/// Code as a formatter leaves it: without layout, or the commas that come and go with layout.
pub fn code(tokens: &[Token]) -> u64 {
    let optional = |index: usize| {
        at(tokens, index) == ","
            && (matches!(at(tokens, index + 1), ")" | "]" | "}" | ">" | "") || at(tokens, index.wrapping_sub(1)) == "}")
    };
    digest((0..tokens.len()).filter(|&index| !optional(index)).map(|index| tokens[index].text))
}

#[derive(Debug)]
pub struct Item<'a> {
    pub place: Place,
    pub name: &'a str,
    pub role: Role,
    /// Equal for equal code. A container's covers its header only, since its members are items too.
    pub digest: u64,
    pub tokens: &'a [Token<'a>],
}

#[derive(Debug, Default)]
pub struct Outline<'a> {
    pub items: Vec<Item<'a>>,
    pub places: HashSet<Place>,
    /// The language runs its items from top to bottom.
    pub ordered: bool,
}

impl Outline<'_> {
    /// Whether `new` holds all of these items, and nothing else that could disturb them.
    pub fn admits(&self, new: &Outline) -> Result<(), Breach> {
        let mut unmatched = HashMap::<_, Vec<usize>>::new();
        for (index, item) in new.items.iter().enumerate().rev() {
            unmatched.entry((item.place, item.digest)).or_default().push(index);
        }
        let mut furthest = 0;
        for item in &self.items {
            let altered = || Breach::Altered(item.label());
            let index = unmatched.get_mut(&(item.place, item.digest)).and_then(Vec::pop).ok_or_else(altered)?;
            if self.ordered && item.role != Role::Import {
                furthest = (index >= furthest).then_some(index).ok_or_else(altered)?;
            }
        }
        // What is inside a new container is judged with the container.
        let mut added: Vec<_> = unmatched.into_values().flatten().collect();
        added.retain(|&index| self.places.contains(&new.items[index].place));
        if added.is_empty() {
            return Ok(());
        }
        let names = Names::of(self);
        let first = added.into_iter().filter(|&index| names.disturbed_by(&new.items[index])).min();
        first.map_or(Ok(()), |index| Err(Breach::Added(new.items[index].label())))
    }
}

impl Item<'_> {
    fn label(&self) -> String {
        let opening: String = self.tokens.iter().take(8).map(|token| token.text).collect::<Vec<_>>().join(" ");
        let label = if self.name.is_empty() { &opening } else { self.name.trim_matches(['"', '\'', '`']) };
        label.chars().take_while(|&c| c != '\n').take(80).collect()
    }
}

/// The names that the old items rest on.
#[derive(Default)]
struct Names<'a> {
    defined: HashSet<(Place, &'a str)>,
    used: HashSet<&'a str>,
    called: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(outline: &Outline<'a>) -> Self {
        let mut names = Self::default();
        for Item { place, name, tokens, .. } in &outline.items {
            names.defined.insert((*place, name));
            names.used.insert(name);
            for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_word()) {
                let previous = at(tokens, index.wrapping_sub(1));
                if !matches!(previous, "." | "::") {
                    names.used.insert(token.text);
                }
                if !matches!(previous, "." | "::" | "fn" | "def" | "func") && at(tokens, index + 1) == "(" {
                    names.called.insert(token.text);
                }
            }
        }
        names
    }

    fn disturbed_by(&self, item: &Item) -> bool {
        match item.role {
            Role::Test => self.defined.contains(&(item.place, item.name)) || self.called.contains(item.name),
            Role::Definition | Role::Import => self.used.contains(item.name),
            Role::Inert => false,
            Role::Effect => true,
        }
    }
}

/// Whether the code assigns to a member of something that it did not make, as a monkeypatch does. With `globals`, a
/// plain name that it did not declare counts too.
pub fn patches(tokens: &[Token], globals: bool) -> bool {
    let previous = |index: usize| at(tokens, index.wrapping_sub(1));
    let declares = |&index: &usize| match (previous(index), at(tokens, index + 1)) {
        (".", _) => false,
        ("var" | "as", _) | (_, ":=") => true,
        (_, ",") => globals && (1..8).any(|ahead| at(tokens, index + ahead) == ":="),
        // `m = module` only gives the module another name.
        (_, "=") if !globals => {
            let value = tokens[index + 2..].iter().take(16).take_while(|token| token.indent.is_none());
            let is_loaded = |token: &Token| matches!(token.text, "require" | "import" | "import_module" | "type");
            value.clone().any(|token| matches!(token.text, "(" | "[" | "{")) && !value.clone().any(is_loaded)
        }
        _ => false,
    };
    let own: HashSet<_> = (0..tokens.len()).filter(declares).map(|index| tokens[index].text).collect();
    (0..tokens.len()).filter(|&root| tokens[root].is_word() && previous(root) != ".").any(|root| {
        let mut end = root + 1;
        while matches!(at(tokens, end), "." | "[") {
            end += if at(tokens, end) == "." { 2 } else { tree(tokens, end).len() };
        }
        let members = end - root > 1;
        let is_own = own.contains(tokens[root].text)
            || (matches!(tokens[root].text, "self" | "this" | "_") && at(tokens, root + 2) != "__class__")
            || matches!(previous(end), "return_value" | "side_effect");
        let is_statement = tokens[root].indent.is_some() || matches!(previous(root), ";" | "{" | "=>");
        let assigned = at(tokens, end) == "=" && (is_statement || previous(end) != "]");
        let deleted = matches!(previous(root), "del" | "delete");
        (assigned || deleted) && !is_own && (members || (globals && is_statement))
    })
}
