//! The tuner: a derivative-free search over the literals that a product marks in its own source.
//!
//! `lexer`, `marker` and `literal` find the literals, and `domain` maps their values to coordinates. `search` proposes
//! coordinates with the model in `surrogate`, and knows nothing of source text. Nothing here does IO.

mod domain;
mod lexer;
mod literal;
mod marker;
mod number;
mod search;
mod surrogate;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use ascender_actors::model::{Code, Fault, Point, Trial};

use literal::Literal;
use search::Sample;

pub const MARKER: &str = "ascender:tune";

/// Every marked literal of one tree.
#[derive(Debug)]
pub struct Space {
    files: Vec<File>,
}

#[derive(Debug)]
struct File {
    path: String,
    content: Vec<u8>,
    /// In the order of their positions, which never overlap.
    knobs: Vec<Knob>,
}

#[derive(Debug)]
struct Knob {
    /// The path, the literal's name, and a count if the file repeats that name: no line number and no value.
    key: String,
    literal: Literal,
}

/// What is wrong with a marker, before it is known where.
#[derive(Debug)]
struct Malformed {
    cause: String,
    cure: &'static str,
}

impl Malformed {
    fn new(cause: impl Into<String>, cure: &'static str) -> Self {
        Self { cause: cause.into(), cure }
    }
}

impl Space {
    /// Finds the marked literals in `files`, given as path and content. Prose that mentions the marker is passed over.
    pub fn scan(mut files: Vec<(String, Vec<u8>)>) -> Result<Self, Fault> {
        files.sort();
        let files = files.into_iter().map(|(path, content)| File::scan(path, content));
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        files.retain(|file| !file.knobs.is_empty());
        Ok(Self { files })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn current(&self) -> Point {
        self.knobs().map(|knob| (knob.key.clone(), knob.literal.text.clone())).collect()
    }

    /// `count` distinct points, unlike the current one and every trial; fewer once a discrete space is used up.
    ///
    /// `trials` come oldest first. They are the search's only state, so it resumes wherever they were recorded.
    pub fn suggest(&self, trials: &[Trial], count: usize, seed: u64) -> Vec<Point> {
        let domains: Vec<_> = self.knobs().map(|knob| &knob.literal.domain).collect();
        let samples: Vec<_> = trials
            .iter()
            .filter(|trial| self.knobs().any(|knob| trial.point.contains_key(&knob.key)))
            .map(|trial| Sample { values: self.values(&trial.point), loss: trial.loss.filter(|loss| loss.is_finite()) })
            .collect();
        let batch = search::suggest(&domains, &self.values(&Point::new()), &samples, count, seed);
        batch.iter().map(|values| self.point(values)).collect()
    }

    /// The files that differ at `point`, with every other byte unchanged.
    pub fn render(&self, point: &Point) -> Vec<(String, Vec<u8>)> {
        self.files.iter().filter_map(|file| Some((file.path.clone(), file.render(point)?))).collect()
    }

    /// What `point` changes, such as "PROTECTED_SHARE 0.2 -> 0.71, WAYS 4 -> 16".
    pub fn describe(&self, point: &Point) -> String {
        let changes = self
            .knobs()
            .filter_map(|knob| Some(format!("{} {} -> {}", knob.literal.name, knob.literal.text, knob.change(point)?)));
        changes.collect::<Vec<_>>().join(", ")
    }

    fn knobs(&self) -> impl Iterator<Item = &Knob> {
        self.files.iter().flat_map(|file| &file.knobs)
    }

    /// A literal that `point` lacks was not marked yet, so it most likely had the value that it has now.
    fn values(&self, point: &Point) -> Vec<f64> {
        self.knobs().map(|knob| knob.literal.domain.read(point.get(&knob.key).unwrap_or(&knob.literal.text))).collect()
    }

    fn point(&self, values: &[f64]) -> Point {
        self.knobs().zip(values).map(|(knob, &value)| (knob.key.clone(), knob.literal.spell(value))).collect()
    }
}

impl File {
    fn scan(path: String, content: Vec<u8>) -> Result<Self, Fault> {
        let mut knobs = Vec::new();
        let mut uses = HashMap::new();
        for marker in marker::find(&path, &content) {
            let literal = match marker.directive().and_then(|directive| Literal::find(&marker.code, directive)) {
                Ok(literal) => literal,
                Err(_) if !marker.opens_comment => continue,
                Err(Malformed { cause, cure }) => {
                    let line = content.iter().take(marker.offset).filter(|&&byte| byte == b'\n').count() + 1;
                    return Err(Fault::new(Code::InvalidSettings, format!("{path}:{line}: {cause}"), cure));
                }
            };
            let key = match *uses.entry(literal.name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => format!("{path}:{}", literal.name),
                nth => format!("{path}:{}#{nth}", literal.name),
            };
            knobs.push(Knob { key, literal });
        }
        Ok(Self { path, content, knobs })
    }

    fn render(&self, point: &Point) -> Option<Vec<u8>> {
        let mut rendered = Vec::new();
        let mut copied = 0;
        for knob in &self.knobs {
            if let Some(text) = knob.change(point) {
                rendered.extend(&self.content[copied..knob.literal.span.start]);
                rendered.extend(knob.literal.joint(text).bytes().chain(text.bytes()));
                copied = knob.literal.span.end;
            }
        }
        (copied > 0).then(|| [&rendered, &self.content[copied..]].concat())
    }
}

impl Knob {
    fn change<'a>(&self, point: &'a Point) -> Option<&'a str> {
        point.get(&self.key).filter(|text| **text != self.literal.text).map(String::as_str)
    }
}
