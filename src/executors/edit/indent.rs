//! Carries new lines from the indentation that the model used to the one that the file has.

use std::borrow::Cow;

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

pub struct Reindent<'a> {
    /// The model's indentation and the file's for the same line, shallowest first. Empty when they agree.
    levels: Vec<(&'a str, &'a str)>,
    /// Only the first line was off, as when a model starts to copy at its first word.
    first_only: bool,
}

impl<'a> Reindent<'a> {
    pub fn new(old: &[&'a str], matched: impl Iterator<Item = &'a str>, new: &[&str]) -> Self {
        let pairs = old.iter().zip(matched).filter(|(line, _)| !line.trim().is_empty());
        let mut levels: Vec<_> = pairs.map(|(line, actual)| (indent(line), indent(actual))).collect();
        let agree = |levels: &[(&str, &str)]| levels.iter().all(|(model, file)| model == file);
        let first_new = new.iter().find(|line| !line.trim().is_empty()).map(|line| indent(line));
        let already_right = levels.first().is_some_and(|&(model, file)| model != file && first_new == Some(file));
        if agree(&levels) || already_right {
            levels.clear();
        }
        let first_only = levels.len() > 1 && agree(&levels[1..]);
        levels.sort_by_key(|(model, _)| model.len());
        levels.dedup_by_key(|(model, _)| *model);
        Self { levels, first_only }
    }

    pub fn apply<'b>(&self, line: &'b str) -> Cow<'b, str> {
        let (own, text) = line.split_at(indent(line).len());
        let Some(&(model, file)) = self.levels.first().filter(|_| !text.is_empty()) else { return line.into() };
        let margin = match self.levels.iter().rfind(|(model, _)| own.starts_with(model)) {
            Some((model, _)) if self.first_only && *model != own => own.into(),
            Some((model, file)) => format!("{file}{}", self.scaled(&own[model.len()..])),
            // Shallower than any old line.
            None => file[..file.len().saturating_sub(self.scaled(&model[own.len().min(model.len())..]).len())].into(),
        };
        (margin + text).into()
    }

    /// Extra indentation, in the file's steps instead of the model's.
    fn scaled(&self, extra: &str) -> String {
        let step = match self.levels[..] {
            [(model, file), (deeper_model, deeper_file), ..] => {
                deeper_model.strip_prefix(model).zip(deeper_file.strip_prefix(file))
            }
            [(model, file)] if file.starts_with('\t') && !model.contains('\t') => {
                Some((if model.len() >= file.len() { &model[..model.len() / file.len()] } else { "    " }, "\t"))
            }
            _ => None,
        };
        match step {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => extra.replace(from, to),
            _ => extra.into(),
        }
    }
}
