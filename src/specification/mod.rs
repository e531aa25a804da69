//! A governing document: its outline, its rules, and what may be wrong with it. No model reads it here.

mod delta;
#[cfg(test)]
mod tests;

use ascender_actors::model::text::{counted, headline};
use bytesize::ByteSize;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

use crate::settings::Settings;
pub use delta::Delta;

/// The key words of RFC 2119, and `never`. Only the two strongest count in lower case too.
static NORMATIVE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(?:(?i:must|shall)|REQUIRED|SHOULD|RECOMMENDED|NEVER)\b").expect("it is fixed"));

/// What the settings ask of the document.
#[derive(Debug, Clone)]
pub struct Governing {
    pub path: String,
    sections: Vec<String>,
    pub limit: ByteSize,
}

#[derive(Debug)]
pub struct Document {
    /// With no byte order mark, and plain line ends.
    pub text: String,
    /// Each heading, with where it starts.
    headings: Vec<(String, usize)>,
    /// The sentences that have a key word, outside code and comments, without their markup or line breaks.
    rules: Vec<String>,
}

impl Governing {
    pub fn of(settings: &Settings) -> Option<Self> {
        let (path, sections) = (settings.product.specification.clone()?, settings.product.sections.clone());
        Some(Self { path, sections, limit: settings.limits.source_reply })
    }

    /// The error follows the document's name.
    pub fn read(&self, bytes: &[u8]) -> Result<Document, String> {
        if bytes.len() as u64 > self.limit.0 {
            return Err(format!("is larger than {} (limits.source_reply)", self.limit));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed || text.contains('\0') {
            return Err("is not UTF-8 text".into());
        }
        let (document, flaw) = Document::parse(text.replace("\r\n", "\n"));
        let has = |wanted: &&String| {
            document.headings.iter().any(|(it, _)| it.to_lowercase() == wanted.trim().to_lowercase())
        };
        let lacks = self
            .sections
            .iter()
            .find(|wanted| !has(wanted))
            .map(|name| format!("lacks the section `{name}` (product.sections)"));
        flaw.or(lacks).map_or(Ok(document), Err)
    }

    /// Why `after` cannot take the place of `before`. One that was broken already still keeps its rules.
    pub fn harm(&self, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<String> {
        let after = match after.map(|bytes| self.read(bytes)) {
            None => return before.map(|_| "is gone".into()),
            Some(Err(flaw)) => return Some(flaw),
            Some(Ok(after)) => after,
        };
        let lost = Document::as_it_is(before?).rules_missing_from(&after);
        Some(format!("loses {}: {}", counted(lost.len(), "rule"), headline(lost.first()?, 200)))
    }
}

impl Document {
    pub fn as_it_is(bytes: &[u8]) -> Self {
        Self::parse(encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")).0
    }

    fn parse(text: String) -> (Self, Option<String>) {
        let (mut headings, mut rules, mut flaw) = (Vec::new(), Vec::new(), None);
        let (mut words, mut is_code) = (String::new(), false);
        let line = |at: usize| text[..at].matches('\n').count() + 1;
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            let source = &text[span.clone()];
            match event {
                Event::Text(part) | Event::Code(part) if !is_code => {
                    words += &part;
                    continue;
                }
                Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::TableCell) => {
                    words.push(' ');
                    continue;
                }
                Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. } | Tag::TableCell)
                | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image)
                | Event::InlineHtml(_) => continue,
                Event::Start(Tag::CodeBlock(kind)) => {
                    is_code = true;
                    if matches!(kind, CodeBlockKind::Fenced(_)) && !is_closed(source) && flaw.is_none() {
                        flaw = Some(format!("has a code fence on line {} that is never closed", line(span.start)));
                    }
                }
                Event::End(TagEnd::CodeBlock) => is_code = false,
                Event::End(TagEnd::Heading(_)) => headings.push((spaced(&words), span.start)),
                _ => {}
            }
            rules.extend(sentences(&spaced(&words)).filter(|it| NORMATIVE.is_match(it)).map(String::from));
            words.clear();
        }
        let conflict = || format!("\n{text}").find("\n<<<<<<< ").filter(|_| text.contains("\n>>>>>>> "));
        let flaw = flaw
            .or_else(|| conflict().map(|at| format!("has a merge conflict on line {}", line(at))))
            .or_else(|| headings.is_empty().then(|| "has no heading, so it is no Markdown document".into()));
        (Self { text, headings, rules }, flaw)
    }

    pub fn rules_missing_from(&self, other: &Self) -> Vec<String> {
        let mut seen: HashSet<_> = other.rules.iter().collect();
        self.rules.iter().filter(|rule| seen.insert(rule)).cloned().collect()
    }

    /// The same text, with `rules` in a section at its end.
    pub fn keeping(&self, rules: &[String]) -> String {
        let escaped = |rule: &String| {
            rule.chars()
                .flat_map(|c| "\\`*_[]<>&#|".contains(c).then_some('\\').into_iter().chain([c]))
                .collect::<String>()
        };
        let items: String = rules.iter().map(|rule| format!("- {}\n", escaped(rule))).collect();
        format!("{}\n\n## Retained rules\n\n{items}", self.text.trim_end())
    }
}

/// An open fence runs to the end of the document, so its last line is no fence like its first.
fn is_closed(block: &str) -> bool {
    let mut lines = block.trim_end().lines().map(|line| line.trim_start_matches([' ', '\t', '>']).trim_end());
    let first = lines.next().unwrap_or_default();
    let mark = first.chars().next().unwrap_or('`');
    let width = first.chars().take_while(|c| *c == mark).count();
    lines.next_back().is_some_and(|last| last.len() >= width && last.chars().all(|c| c == mark))
}

fn spaced(words: &str) -> String {
    words.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A sentence ends at a stop that a capital follows, so `e.g. this` stays whole.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let ends = |(at, _): &(usize, &str)| {
        text[..*at].ends_with(['.', '!', '?']) && text[at + 1..].starts_with(char::is_uppercase)
    };
    let mut start = 0;
    text.match_indices(' ').filter(ends).map(|(at, _)| at).chain([text.len()]).map(move |end| {
        let sentence = &text[start..end];
        start = end + 1;
        sentence
    })
}
