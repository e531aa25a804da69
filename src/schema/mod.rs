//! `schema`: JSON Schemas, made from the types that are written, and the checking of files against them.

mod documents;
mod generate;
mod problems;

use std::path::Path;

use ascender_actors::model::text::headline;
use ascender_actors::model::{Code, Fault, Result};
use schemars::Schema;
use serde_json::Value;

use crate::node::Console;
use crate::node::commands::{Row, catalog};
use crate::node::reply::{Definition, Problem, Reply, SchemaEntry, Validated};
use crate::node::request::SchemaRequest;
use crate::{bundle, report};
use documents::Format;
pub use problems::Checker;

const MOST_PROBLEMS: usize = 50;

/// A kind of file: its name, what it is, its format and its schema.
struct FileKind(&'static str, &'static str, Format, fn() -> Schema);

const FILES: &[FileKind] = &[
    FileKind("settings", "ascender.toml, and your own config.toml", Format::TomlOrJson, generate::settings),
    FileKind("report-manifest", "manifest.json in a report", Format::Json, generate::written::<report::Manifest>),
    FileKind("bundle-envelope", "envelope.json in a bundle", Format::Json, generate::written::<bundle::Envelope>),
    FileKind("bundle-statement", "the payload of that envelope", Format::Json, generate::written::<bundle::Statement>),
    FileKind("bundle-manifest", "manifest.json in a bundle", Format::Json, generate::written::<bundle::Manifest>),
];

enum Subject {
    File(&'static FileKind),
    Output(&'static Row),
}

pub fn handle(request: SchemaRequest, directory: &Path, console: &dyn Console) -> Result<Reply> {
    match request {
        SchemaRequest::List => {
            let entry =
                |it: Subject| SchemaEntry { name: it.name(), about: it.about(), lines: it.format() == Format::Lines };
            Ok(Reply::Schemas { schemas: Subject::all().map(entry).collect() })
        }
        SchemaRequest::Show { name } => {
            Subject::named(&name).map(|it| Reply::Schema(Definition { name: it.name(), definition: it.schema() }))
        }
        SchemaRequest::Validate { name, file } => {
            let subject = Subject::named(&name)?;
            subject.validate(&documents::read(&file, directory, console)?).map(Reply::Validated)
        }
    }
}

impl Subject {
    fn all() -> impl Iterator<Item = Self> {
        FILES.iter().map(Self::File).chain(catalog().map(|(row, _)| Self::Output(row)))
    }

    /// A command's own words and its tool's name will do too.
    fn named(name: &str) -> Result<Self> {
        let name = headline(name, 100).to_lowercase().replace([' ', '_', '.'], "-");
        Self::all().find(|it| it.name() == name).ok_or_else(|| {
            let likeness = |other: &String| strsim::jaro_winkler(other, &name);
            let nearest = Self::all().map(|it| it.name()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let guess = nearest.filter(|it| likeness(it) > 0.8).map(|it| format!("did you mean `{it}`? "));
            let hint = format!("{}`ascender schema list` has them all", guess.unwrap_or_default());
            Fault::new(Code::NotFound, format!("there is no schema `{name}`"), hint)
        })
    }

    fn name(&self) -> String {
        match self {
            Self::File(kind) => kind.0.into(),
            Self::Output(row) => row.schema_name(),
        }
    }

    fn about(&self) -> String {
        match self {
            Self::File(kind) => kind.1.into(),
            Self::Output(row) if self.format() == Format::Lines => format!("each line of `{} --json`", row.name()),
            Self::Output(row) => format!("`{} --json`", row.name()),
        }
    }

    fn format(&self) -> Format {
        match self {
            Self::File(kind) => kind.2,
            Self::Output(row) if row.replies().any(generate::is_line) => Format::Lines,
            Self::Output(_) => Format::Json,
        }
    }

    fn schema(&self) -> Value {
        let mut schema = match self {
            Self::File(kind) => kind.3(),
            Self::Output(row) => generate::output(row.replies()),
        };
        schema.insert("title".into(), self.name().into());
        schema.insert("description".into(), self.about().into());
        schema.to_value()
    }

    fn validate(&self, text: &str) -> Result<Validated> {
        let checker = Checker::new(&self.schema())?;
        let mut found = Validated { name: self.name(), documents: 0, problems: Vec::new() };
        for document in documents::parse(text, self.format()) {
            let (line, value) = document?;
            let room = MOST_PROBLEMS - found.problems.len();
            found.problems.extend(checker.problems(&value, room).into_iter().map(|it| Problem { line, ..it }));
            found.documents += 1;
            if found.problems.len() == MOST_PROBLEMS {
                break;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_schema_compiles_and_has_a_name_of_its_own() {
        let mut names = BTreeSet::new();
        for subject in Subject::all() {
            assert!(names.insert(subject.name()), "{} is there twice", subject.name());
            assert_eq!(Checker::new(&subject.schema()).err(), None, "{}", subject.name());
        }
    }

    #[test]
    fn the_catalog_names_every_reply_and_no_other() {
        let named: BTreeSet<_> = catalog().flat_map(|(row, _)| row.replies()).chain(["Streamed"]).collect();
        assert_eq!(named, generate::SHAPES.by_title.keys().map(String::as_str).collect());
    }
}
