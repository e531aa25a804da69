//! Just enough of the shell's grammar to edit the plain commands in a line, and to see when a line is more than that.

/// A command's words, quoted as they were written, and the redirections and operator that end it.
pub struct Command {
    pub words: Vec<String>,
    end: String,
}

/// `None` for a line with anything else in it: substitutions, groups, comments, here-documents.
pub fn split(line: &str) -> Option<Vec<Command>> {
    let word = regex!(r#"^(?:'[^']*'|"(?:[^"\\`(]|\\.)*"|\\.|[^\s'"\\;&|<>()`#{}])+"#);
    let end = regex!(r"^(?:[0-9]?(?:>>?|<)&? *[\w./-]+ *)*(?:&&|\|\||[;|\n]|$)");
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut rest = line.trim();
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        if let Some(found) = end.find(rest) {
            commands.push(Command { words: std::mem::take(&mut words), end: found.as_str().to_owned() });
            rest = &rest[found.end()..];
            if rest.is_empty() {
                return Some(commands);
            }
        } else {
            let found = word.find(rest)?;
            words.push(found.as_str().to_owned());
            rest = &rest[found.end()..];
        }
    }
}

pub fn join(commands: &[Command]) -> String {
    let parts = commands.iter().flat_map(|command| command.words.iter().chain([&command.end]));
    parts.map(String::as_str).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

impl Command {
    /// Whether words added after the line would reach this command.
    pub fn is_open_ended(&self) -> bool {
        self.end.is_empty()
    }
}
