//! One small lexer for the four languages. It knows comments, strings and brackets, which is all that comparing code
//! needs. Tokens borrow from the source and lie flat, so nesting costs no stack.

use super::Language::{self, Go, JavaScript, Python, Rust};

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    /// Its column, if it starts a line. In Python, a logical line.
    pub indent: Option<usize>,
    /// How many tokens it spans: more than one for an opening bracket.
    span: usize,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        self.text.bytes().next().is_some_and(is_word_byte)
    }
}

/// The text of one token; empty past the end.
pub fn at<'a>(tokens: &[Token<'a>], index: usize) -> &'a str {
    tokens.get(index).map_or("", |token| token.text)
}

pub fn starts_with(tokens: &[Token], texts: &[&str]) -> bool {
    texts.iter().enumerate().all(|(index, text)| at(tokens, index) == *text)
}

pub fn contains(tokens: &[Token], texts: &[&str]) -> bool {
    (0..tokens.len()).any(|index| starts_with(&tokens[index..], texts))
}

/// The token at `index`, or the whole group if it opens one.
pub fn tree<'a>(tokens: &'a [Token<'a>], index: usize) -> &'a [Token<'a>] {
    tokens.get(index).and_then(|token| tokens.get(index..index + token.span)).unwrap_or_default()
}

/// What is between the brackets of the group at `index`.
pub fn inside<'a>(tokens: &'a [Token<'a>], index: usize) -> &'a [Token<'a>] {
    match tree(tokens, index) {
        [_, inside @ .., _] => inside,
        _ => &[],
    }
}

/// The index of each token that is in no group.
pub fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let next = |&index: &usize| tokens.get(index).map(|token| index + token.span);
    std::iter::successors(Some(0), next).take_while(|&index| index < tokens.len())
}

/// Cuts before each outermost token at which `starts`, given the piece so far, says that another begins.
pub fn split<'a>(tokens: &'a [Token<'a>], mut starts: impl FnMut(&[Token], &Token) -> bool) -> Vec<&'a [Token<'a>]> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for index in outermost(tokens).skip(1) {
        if starts(&tokens[start..index], &tokens[index]) {
            pieces.push(&tokens[start..index]);
            start = index;
        }
    }
    pieces.extend((start < tokens.len()).then(|| &tokens[start..]));
    pieces
}

/// `None` when a bracket, string or comment is unbalanced. Comments are dropped, but for Go's, which can hold a build
/// constraint or an example's output.
pub fn tokenize(source: &str, language: Language) -> Option<Vec<Token<'_>>> {
    let mut tokens: Vec<Token> = Vec::with_capacity(source.len() / 6);
    let mut open: Vec<usize> = Vec::new();
    let mut line_start = Some(0);
    let mut position = 0;
    while let Some(rest @ &[first, ..]) = source.as_bytes().get(position..) {
        let start = position;
        if first.is_ascii_whitespace() {
            position += 1;
            if matches!(first, b'\n' | b'\r') && (language != Python || open.is_empty()) {
                line_start = Some(position);
            }
            continue;
        }
        let skipped = ignored(rest, language)?;
        if skipped > 0 && language != Go {
            position += skipped;
            continue;
        }
        let opener = open.last().map_or("", |&index| tokens[index].text);
        let in_template = language == JavaScript && (first == b'`' || (first == b'}' && opener.starts_with('`')));
        position += match skipped {
            0 if in_template => template(rest)?,
            0 => token(rest, language, tokens.last())?,
            comment => comment,
        };
        let text = source.get(start..position)?;
        let (opens, closes) = match first {
            b'`' | b'}' if in_template => (first == b'`' && text.ends_with('{'), first == b'}' && text.ends_with('`')),
            b')' | b']' | b'}' if !matches!((opener, first), ("(", b')') | ("[", b']') | ("{", b'}')) => return None,
            _ => (matches!(first, b'(' | b'[' | b'{'), matches!(first, b')' | b']' | b'}')),
        };
        if opens {
            open.push(tokens.len());
        } else if closes {
            let index = open.pop()?;
            tokens[index].span = tokens.len() - index + 1;
        }
        tokens.push(Token { text, indent: line_start.take().map(|line| start - line), span: 1 });
    }
    open.is_empty().then_some(tokens)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn run(bytes: &[u8], member: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| member(byte)).count()
}

/// The length of the comment or line continuation that `rest` starts with, or zero.
fn ignored(rest: &[u8], language: Language) -> Option<usize> {
    match (language, rest) {
        (Python, [b'\\', b'\n', ..]) => Some(2),
        (Python, [b'\\', b'\r', b'\n', ..]) => Some(3),
        (Python, [b'#', ..]) | (JavaScript, [b'/', b'/', ..]) => Some(run(rest, |byte| !matches!(byte, b'\n' | b'\r'))),
        (Python, _) => Some(0),
        (_, [b'/', b'/', ..] | [b'#', b'!', b'/', ..]) => Some(run(rest, |byte| byte != b'\n')),
        (_, [b'/', b'*', ..]) => {
            let (mut depth, mut length) = (1, 2);
            while depth > 0 {
                match rest.get(length..length + 2)? {
                    b"*/" => (depth, length) = (depth - 1, length + 2),
                    b"/*" if language == Rust => (depth, length) = (depth + 1, length + 2),
                    _ => length += 1,
                }
            }
            Some(length)
        }
        _ => Some(0),
    }
}

/// The length of the token that `rest` starts with.
fn token(rest: &[u8], language: Language, previous: Option<&Token>) -> Option<usize> {
    match (language, rest) {
        (_, [first, ..]) if is_word_byte(*first) => {
            let word = run(rest, is_word_byte);
            let hashes = run(&rest[word..], |byte| byte == b'#');
            if language == Rust
                && matches!(&rest[..word], b"r" | b"br" | b"cr")
                && rest.get(word + hashes) == Some(&b'"')
            {
                let closes = |&end: &usize| rest[end] == b'"' && run(&rest[end + 1..], |byte| byte == b'#') >= hashes;
                return (word + hashes + 1..rest.len()).find(closes).map(|end| end + 1 + hashes);
            }
            Some(word)
        }
        (Rust, [b'"', ..]) => quoted(rest, 1, true),
        (Rust, [b'\'', b'\\', ..]) => quoted(rest, 1, false),
        (Rust, [b'\'', _, tail @ ..]) => {
            let continuation = run(tail, |byte| byte & 0xC0 == 0x80);
            Some(if tail.get(continuation) == Some(&b'\'') { continuation + 3 } else { 1 })
        }
        (Rust, [b':', b':', ..]) => Some(2),
        (Rust, _) => Some(1),
        (Python, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => quoted(rest, 3, true),
        (Go, [b'`', tail @ ..]) => tail.iter().position(|&byte| byte == b'`').map(|length| length + 2),
        // A quote that never closes is text between JSX tags.
        (JavaScript, [b'"' | b'\'', ..]) => quoted(rest, 1, false).or(Some(1)),
        (_, [b'"' | b'\'', ..]) => quoted(rest, 1, false),
        (JavaScript, [b'\\', b'"' | b'\'', ..] | [b'=', b'>', ..]) => Some(2),
        (JavaScript, [b'/', ..]) if previous.is_none_or(precedes_operand) => regex(rest).or(Some(1)),
        (_, [b'=' | b'!' | b'<' | b'>' | b':', tail @ ..]) => Some(1 + run(tail, |byte| byte == b'=')),
        _ => Some(1),
    }
}

fn quoted(rest: &[u8], quotes: usize, multiline: bool) -> Option<usize> {
    let mut length = quotes;
    loop {
        length += match rest.get(length..)? {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] => 2,
            [b'\n', ..] if !multiline => return None,
            tail @ [first, ..] if *first == rest[0] && tail.starts_with(&rest[..quotes]) => {
                return Some(length + quotes);
            }
            _ => 1,
        };
    }
}

/// One piece of a template literal: up to its end, or to the next `${`.
fn template(rest: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += match rest.get(length..)? {
            [b'\\', ..] => 2,
            [b'`', ..] => return Some(length + 1),
            [b'$', b'{', ..] => return Some(length + 2),
            _ => 1,
        };
    }
}

fn precedes_operand(token: &Token) -> bool {
    matches!(token.text, "(" | "[" | "{" | "," | ";" | ":" | "?" | "!" | "&" | "|" | "=>" | "return")
        || token.text.ends_with('=')
        || token.text.ends_with("${")
}

fn regex(rest: &[u8]) -> Option<usize> {
    // The bound keeps a long line of stray slashes from taking quadratic time.
    const LONGEST: usize = 2048;
    let (mut length, mut in_class) = (1, false);
    while length < LONGEST {
        match rest.get(length)? {
            b'\n' => break,
            b'\\' => length += 1,
            b'[' => in_class = true,
            b']' => in_class = false,
            b'/' if !in_class => return Some(length + 1),
            _ => {}
        }
        length += 1;
    }
    None
}
