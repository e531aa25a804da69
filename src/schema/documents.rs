//! Reading what is to be validated.

use std::fs::File;
use std::io::Read;
use std::iter;
use std::path::Path;

use ascender_actors::model::{Code, Fault, Result};
use serde_json::{Deserializer, Value};

use crate::node::Console;

const LARGEST: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Lines,
    TomlOrJson,
}

/// With the line that it starts on, if there can be several.
type Document = Result<(Option<usize>, Value)>;

pub fn read(file: &Path, directory: &Path, console: &dyn Console) -> Result<String> {
    let mut bytes = Vec::new();
    if file == "-" {
        bytes = console.read_input(LARGEST + 1)?;
    } else {
        File::open(directory.join(file)).and_then(|it| it.take(LARGEST + 1).read_to_end(&mut bytes)).map_err(
            |why| {
                Fault::new(
                    Code::NotFound,
                    format!("{} cannot be read: {why}", file.display()),
                    "name a file, or `-` for stdin",
                )
            },
        )?;
    }
    if bytes.len() as u64 > LARGEST {
        let hint = "check it in parts, or give what `schema show` prints to another validator";
        return Err(Fault::new(Code::LimitExceeded, format!("the input is larger than {} MiB", LARGEST >> 20), hint));
    }
    // A byte-order mark overrides this. Without one, an ASCII first character shows UTF-16 by its zero byte.
    let encoding = match bytes[..] {
        [0, 1..=127, ..] => encoding_rs::UTF_16BE,
        [1..=127, 0, ..] => encoding_rs::UTF_16LE,
        _ => encoding_rs::UTF_8,
    };
    match encoding.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(Fault::new(Code::Usage, "the input is neither UTF-8 nor UTF-16", "save it as UTF-8")),
    }
}

pub fn parse(text: &str, format: Format) -> Box<dyn Iterator<Item = Document> + '_> {
    let one = |value: Result<Value>| Box::new(iter::once(value.map(|value| (None, value))));
    match format {
        Format::TomlOrJson if !text.trim_start().starts_with('{') => {
            one(toml::from_str(text).map_err(|why| malformed("TOML", why)))
        }
        // Nothing at all is more likely a command that failed than a stream with nothing to say.
        Format::Lines if !text.trim().is_empty() => Box::new(lines(text)),
        _ => one(serde_json::from_str(text).map_err(|why| malformed("JSON", why))),
    }
}

/// A document may take several lines, as it does after `jq`.
fn lines(text: &str) -> impl Iterator<Item = Document> {
    let (mut values, mut line, mut counted) = (Deserializer::from_str(text).into_iter(), 1, 0);
    iter::from_fn(move || {
        let start = text.len() - text.get(values.byte_offset()..)?.trim_start().len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        Some(values.next()?.map(|value| (Some(line), value)).map_err(|why| malformed("JSON", why)))
    })
}

fn malformed(format: &str, why: impl ToString) -> Fault {
    let why = why.to_string();
    let why = ascender_actors::model::text::excerpt(&why, 600);
    Fault::new(Code::Usage, format!("the input is not {format}: {why}"), "correct it there, and check it again")
}
