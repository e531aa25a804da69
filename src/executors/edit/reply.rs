//! Takes a model's reply apart, in the many forms that models give it.

pub struct Reply<'a> {
    pub blocks: Vec<Block<'a>>,
    pub summary: String,
}

pub struct Block<'a> {
    pub path: Option<&'a str>,
    /// A file that the sentence before the block speaks of.
    pub mentioned: Option<&'a str>,
    /// All that is between the outer markers. Only the file can tell which divider is the real one.
    pub lines: Vec<&'a str>,
    /// The indexes of the lines that could be the divider. There is at least one.
    pub dividers: Vec<usize>,
}

impl Block<'_> {
    /// Whether its SEARCH is empty.
    pub fn creates(&self) -> bool {
        self.lines[..self.dividers[0]].iter().all(|line| line.trim().is_empty())
    }
}

pub fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```")
}

/// What follows a marker such as `<<<<<<< SEARCH`. Models miscount the signs.
fn after_marker<'a>(line: &'a str, sign: char, word: &str) -> Option<&'a str> {
    let line = line.trim();
    let rest = line.trim_start_matches(sign);
    let (head, tail) = rest.trim_start().split_at_checked(word.len())?;
    (line.len() - rest.len() >= 4 && head.eq_ignore_ascii_case(word)).then_some(tail)
}

pub fn parse<'a>(reply: &'a str, exists: &dyn Fn(&str) -> bool) -> Result<Reply<'a>, String> {
    let mut blocks = Vec::new();
    let mut prose: Vec<&str> = Vec::new();
    // The prose since the last block.
    let mut lead: Vec<&str> = Vec::new();
    let mut lines = reply.trim_start_matches('\u{FEFF}').lines();
    while let Some(mut line) = lines.next() {
        if line.trim_start().starts_with("<think>") {
            let end = std::iter::once(line).chain(&mut lines).find_map(|line| line.split_once("</think>"));
            line = end.ok_or("The reply ends inside <think>. Think less, then give the edit blocks.")?.1;
        } else if let Some(rest) = line.trim_start().strip_prefix("</think>") {
            // Some servers write the opening tag for the model, so all that came before was thought.
            (blocks, prose, lead, line) = (Vec::new(), Vec::new(), Vec::new(), rest);
        }
        let failed = |why| format!("No edit was applied. Block {}: {why}", blocks.len() + 1);
        if let Some(suffix) = after_marker(line, '<', "SEARCH") {
            let mut block = body(&mut lines).map_err(failed)?;
            block.path = written_path(suffix, block.creates(), exists).or_else(|| take_path(&mut lead, &block, exists));
            block.mentioned = lead.iter().rfind(|line| !is_filler(line)).and_then(|line| mention(line, exists));
            // A fence that closes the last block or opens this one is no part of the prose.
            let start = lead.iter().take_while(|line| !blocks.is_empty() && is_filler(line)).count();
            let end = lead.iter().rposition(|line| !is_filler(line)).map_or(0, |last| last + 1);
            prose.extend(lead.get(start..end).unwrap_or_default());
            lead.clear();
            blocks.push(block);
        } else if after_marker(line, '>', "REPLACE").is_some() {
            return Err(failed("it has no <<<<<<< SEARCH line."));
        } else {
            lead.push(line);
        }
    }
    prose.extend(lead.into_iter().skip_while(|line| !blocks.is_empty() && is_filler(line)));
    Ok(Reply { blocks, summary: prose.join("\n").trim().into() })
}

fn is_filler(line: &str) -> bool {
    line.trim().is_empty() || is_fence(line)
}

fn body<'a>(reply: &mut impl Iterator<Item = &'a str>) -> Result<Block<'a>, &'static str> {
    let mut lines = Vec::new();
    loop {
        match reply.next() {
            Some(line) if after_marker(line, '>', "REPLACE").is_some() => break,
            Some(line) if after_marker(line, '<', "SEARCH").is_none() => lines.push(line),
            _ => return Err("it is cut off before its >>>>>>> REPLACE line. Give whole blocks, and keep them short."),
        }
    }
    let find = |is_divider: fn(&str) -> bool| (0..lines.len()).filter(|&index| is_divider(lines[index])).collect();
    let mut dividers: Vec<_> = find(|line| line.trim_end() == "=======");
    if dividers.is_empty() {
        dividers = find(|line| line.trim().len() >= 4 && line.trim().bytes().all(|byte| byte == b'='));
    }
    if dividers.is_empty() {
        return Err("it has no ======= line between the old lines and the new.");
    }
    Ok(Block { path: None, mentioned: None, lines, dividers })
}

/// Finds the path above a block, on a line of its own or on the fence, and takes it out of the prose.
fn take_path<'a>(lead: &mut Vec<&'a str>, block: &Block, exists: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    for index in (0..lead.len()).rev() {
        let line = lead[index];
        if is_fence(line) {
            let mut words = line.split(['`', ' ', ':', '=', '"']);
            if let Some(path) = words.rfind(|word| exists(word) || word.contains(['.', '/'])) {
                return Some(path);
            }
        } else if !line.trim().is_empty() {
            return written_path(line, block.creates(), exists).inspect(|_| _ = lead.remove(index));
        }
    }
    None
}

/// The path that a line consists of, less its decoration.
fn written_path<'a>(line: &'a str, creates: bool, exists: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    const LABELS: &[&str] = &["file", "path", "filename", "file path", "new file", "create", "edit"];
    let plain = |text: &'a str| text.trim_matches(|c: char| c.is_whitespace() || "`*\"':<>".contains(c));
    let line = line.trim();
    if exists(line) {
        return Some(line);
    }
    let numbered = line.split_once(". ").filter(|(number, _)| number.parse::<u8>().is_ok()).map(|(_, rest)| rest);
    let bulleted = ["- ", "// "].iter().find_map(|bullet| line.strip_prefix(bullet));
    let text = plain(numbered.or(bulleted).unwrap_or(line).trim_start_matches('#'));
    let labelled = text.split_once(':').filter(|(label, _)| LABELS.contains(&plain(label).to_lowercase().as_str()));
    let text = labelled.map_or(text, |(_, path)| path);
    // A remark may follow: `src/new.py (new file)`.
    let path = plain(text.split_once(" (").filter(|_| !exists(plain(text))).map_or(text, |(path, _)| path));
    let is_word = !path.is_empty() && !path.contains(' ') && !path.ends_with(['.', '!', '?', ',']);
    let is_path = is_word && (path.contains(['.', '/']) || (creates && !line.ends_with(':')));
    (exists(path) || is_path || (labelled.is_some() && creates && !path.is_empty())).then_some(path)
}

fn mention<'a>(sentence: &'a str, exists: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let words = sentence.split(|c: char| c.is_whitespace() || "`*\"'(),:".contains(c));
    words.map(|word| word.trim_end_matches('.')).rfind(|word| exists(word))
}
