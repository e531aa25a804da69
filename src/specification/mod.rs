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
static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)<!--.*?(?:-->|\z)").expect("it is fixed"));

const LONGEST_LEAD: usize = 200;

/// What the settings ask of the document.
#[derive(Debug, Clone)]
pub struct Governing {
    pub path: String,
    sections: Vec<String>,
    pub limit: ByteSize,
}

#[derive(Debug, Clone)]
pub struct Document {
    /// With no byte order mark, and plain line ends.
    pub text: String,
    /// Each heading, with where it starts.
    headings: Vec<(String, usize)>,
    /// The sentences that have a key word, and what they introduce, without their markup or line breaks.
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
        let (document, flaw) = Document::parse(&text);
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
        Self::parse(&encoding_rs::UTF_8.decode(bytes).0).0
    }

    fn parse(text: &str) -> (Self, Option<String>) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (mut headings, mut rules, mut flaw) = (Vec::new(), Rules::default(), None);
        let (mut words, mut is_code) = (String::new(), false);
        let line = |at: usize| text[..at].matches('\n').count() + 1;
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            let source = &text[span.clone()];
            match &event {
                // `Vec<T>` reads as a tag, and `<del>` takes a rule away, so tags are words.
                Event::Text(part) | Event::Code(part) | Event::Html(part) | Event::InlineHtml(part) => {
                    let is_comment = matches!(event, Event::InlineHtml(_)) && part.starts_with("<!--");
                    words += if is_comment { "" } else { part };
                    continue;
                }
                Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::TableCell) => {
                    words.push(' ');
                    continue;
                }
                Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. } | Tag::TableCell)
                | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image) => continue,
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if !is_closed(source) && flaw.is_none() => {
                    flaw = Some(format!("has a code fence on line {} that is never closed", line(span.start)));
                }
                Event::End(TagEnd::HtmlBlock) => words = COMMENT.replace_all(&words, "").into(),
                Event::End(TagEnd::Heading(_)) => headings.push((spaced(&words), span.start)),
                _ => {}
            }
            match is_code {
                true if rules.lead().is_some() => words.lines().for_each(|line| rules.add(line)),
                true => {}
                false => rules.add(&words),
            }
            words.clear();
            is_code = matches!(event, Event::Start(Tag::CodeBlock(_)));
            match event {
                Event::Start(Tag::List(_) | Tag::CodeBlock(_) | Tag::Table(_) | Tag::BlockQuote(_)) => rules.enter(),
                Event::End(TagEnd::List(_) | TagEnd::CodeBlock | TagEnd::Table | TagEnd::BlockQuote(_)) => {
                    rules.leave()
                }
                _ => {}
            }
        }
        let is_page = || {
            let start: String = text.trim_start().chars().take(14).collect();
            ["<!doctype html", "<html"].iter().any(|mark| start.to_lowercase().starts_with(mark))
        };
        let conflict = || format!("\n{text}").find("\n<<<<<<< ").filter(|_| text.contains("\n>>>>>>> "));
        let flaw = is_page()
            .then(|| "is a web page, and not its Markdown source".into())
            .or(flaw)
            .or_else(|| conflict().map(|at| format!("has a merge conflict on line {}", line(at))))
            .or_else(|| headings.is_empty().then(|| "has no heading, so it is no Markdown document".into()));
        (Self { text, headings, rules: rules.found }, flaw)
    }

    pub fn rules_missing_from(&self, other: &Self) -> Vec<String> {
        let mut seen: HashSet<_> = other.rules.iter().map(|rule| gist(rule)).collect();
        self.rules.iter().filter(|rule| seen.insert(gist(rule))).cloned().collect()
    }

    /// The same text, with `rules` in a section at its end.
    pub fn keeping(&self, rules: &[String]) -> String {
        let escaped = |rule: &String| {
            // Nor may its start read as a list, or a fence.
            let start = rule.find(|c: char| !c.is_ascii_digit());
            let is_markup = |at, c| "\\`*_[]<>&#|".contains(c) || (Some(at) == start && "-+.)~".contains(c));
            let escape = |(at, c)| is_markup(at, c).then_some('\\').into_iter().chain([c]);
            rule.char_indices().flat_map(escape).collect::<String>()
        };
        let items: String = rules.iter().map(|rule| format!("- {}\n", escaped(rule))).collect();
        format!("{}\n\n## Retained rules\n\n{items}", self.text.trim_end())
    }
}

/// A rule that ends in a colon goes on in each line of the list, table, quotation or code that follows it.
#[derive(Default)]
struct Rules {
    found: Vec<String>,
    /// The last words read, if they are such a rule.
    open: Option<String>,
    /// One for each block that the reader is in.
    leads: Vec<Option<String>>,
}

impl Rules {
    fn lead(&self) -> Option<&String> {
        self.leads.last()?.as_ref()
    }

    fn add(&mut self, words: &str) {
        for sentence in sentences(&spaced(words)).filter(|it| !it.is_empty()) {
            let rule = match self.lead() {
                Some(lead) => Some(format!("{lead} {sentence}")),
                None => NORMATIVE.is_match(sentence).then(|| sentence.into()),
            };
            self.open = rule.as_deref().filter(|rule| rule.ends_with(':')).map(shortened);
            self.found.extend(rule);
        }
    }

    fn enter(&mut self) {
        let lead = self.open.take().or_else(|| self.lead().cloned());
        self.leads.push(lead);
    }

    fn leave(&mut self) {
        self.leads.pop();
        self.open = None;
    }
}

/// A lead is repeated in each of its items, so a long one is cut to the words from its key word on.
fn shortened(lead: &str) -> String {
    if lead.len() <= LONGEST_LEAD {
        return lead.into();
    }
    let rest = &lead[NORMATIVE.find(lead).map_or(0, |word| word.start())..];
    format!("…{} …:", rest[..rest.floor_char_boundary(LONGEST_LEAD)].trim_end())
}

/// Without what changes when a list gains an item.
fn gist(rule: &str) -> &str {
    rule.strip_suffix("; and").or(rule.strip_suffix(", and")).unwrap_or(rule).trim_end_matches(['.', ';', ','])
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

/// A sentence ends at any stop but an abbreviation's, since the next may start with a name in lower case.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let ends = |(at, _): &(usize, &str)| {
        let word = text[..*at].rsplit([' ', '(']).next().unwrap_or_default().to_lowercase();
        match &*word {
            "e.g." | "i.e." | "cf." | "vs." => false,
            "etc." => text[at + 1..].starts_with(char::is_uppercase),
            _ => word.ends_with(['.', '!', '?']),
        }
    };
    let mut start = 0;
    text.match_indices(' ').filter(ends).map(|(at, _)| at).chain([text.len()]).map(move |end| {
        let sentence = &text[start..end];
        start = end + 1;
        sentence
    })
}
