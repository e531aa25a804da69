//! Just enough of the shell's grammar to tell which programs a line runs.

use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

#[derive(Debug, PartialEq)]
pub enum Step {
    Run(Command),
    /// A subshell starts; a `cd` in it ends with it.
    Enter,
    Leave,
}

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// Unquoted, and without the redirections of output.
    pub words: Vec<String>,
    /// The text of each `$(…)` in the words.
    pub substitutions: Vec<String>,
}

pub fn parse(line: &str) -> Vec<Step> {
    let mut chars = line.chars().peekable();
    let mut steps = Vec::new();
    let mut command = Command::default();
    let mut redirected = false;
    while let Some(&next) = chars.peek() {
        match next {
            ' ' | '\t' | '\r' | '<' => _ = chars.next(),
            '#' => while chars.next_if(|&c| c != '\n').is_some() {},
            '>' => {
                while chars.next_if(|&c| matches!(c, '>' | '&')).is_some() {}
                redirected = true;
            }
            ';' | '&' | '|' | '\n' | '(' | ')' => {
                chars.next();
                steps.push(Step::Run(take(&mut command)));
                steps.extend((next == '(').then_some(Step::Enter));
                steps.extend((next == ')').then_some(Step::Leave));
            }
            _ => {
                let word = word(&mut chars, &mut command.substitutions);
                let descriptor = chars.peek() == Some(&'>') && word.parse::<u8>().is_ok();
                if !take(&mut redirected) && !descriptor && !word.is_empty() {
                    command.words.push(word);
                }
            }
        }
    }
    steps.push(Step::Run(command));
    steps
}

fn word(chars: &mut Peekable<Chars>, substitutions: &mut Vec<String>) -> String {
    let mut word = String::new();
    let mut quoted = false;
    while let Some(c) = chars.next_if(|&c| quoted || !" \t\r\n<>;&|()".contains(c)) {
        match c {
            '"' => quoted = !quoted,
            '\'' if !quoted => word.extend(chars.by_ref().take_while(|&c| c != '\'')),
            '\\' => word.extend(chars.next().filter(|&c| c != '\n')),
            '`' => substitutions.push(chars.by_ref().take_while(|&c| c != '`').collect()),
            '$' if chars.next_if_eq(&'(').is_some() => {
                let mut depth = 1;
                let inside = chars.by_ref().take_while(|&c| {
                    depth += i64::from(c == '(') - i64::from(c == ')');
                    depth > 0
                });
                substitutions.push(inside.collect());
                word.push('$');
            }
            _ => word.push(c),
        }
    }
    word
}
