//! Chooses the files that the model sees, and writes them out within a budget.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Files;

/// Ranking reads no more than this, likeliest paths first, so a huge tree costs little more than a small one.
const MOST_FILES_READ: usize = 2_000;
const MOST_BYTES_READ: u64 = 16 << 20;
const LARGEST_READ: u64 = 2 << 20;
/// About what a file's heading and fences take, beyond its path.
const FRAME: usize = 24;
/// The lines shown on each side of a match, in a file that is too long to show whole.
const SURROUNDINGS: usize = 20;
const OTHERS: &str = "Other files, not shown:\n";

const LOCK_FILES: &[&str] = &["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum"];
const UNREADABLE: &[&str] = &[
    ".lock", ".lockb", ".min.js", ".min.css", ".map", ".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".pdf", ".zip",
    ".gz", ".woff", ".woff2", ".ttf", ".so", ".pyc", ".wasm",
];
const DEFINING: &[&str] = &["fn", "def", "func", "function", "class", "struct", "enum", "trait", "type", "interface"];

/// The files that matter to `task`, as prompt text of at most `budget` bytes.
pub fn context(files: &dyn Files, task: &str, budget: usize) -> String {
    let task = Task::new(task);
    let mut candidates: Vec<_> = (files.paths().iter().filter(|path| is_readable(path)))
        .map(|path| Candidate { path, size: files.size(path), editable: files.may_edit(path), score: 0.0 })
        .collect();
    let total = candidates.iter().map(|file| file.size.saturating_add((file.path.len() + FRAME) as u64));
    let all_fit = total.fold(0, u64::saturating_add) <= budget as u64;
    if !all_fit {
        rank(files, &task, &mut candidates);
    }

    // A tenth is kept for the list of the others.
    let mut room = if all_fit { budget } else { budget - budget / 10 };
    let (mut shown, mut others) = (Vec::new(), Vec::new());
    for (place, file) in candidates.iter().enumerate() {
        let fits = file.size.saturating_add((file.path.len() + FRAME) as u64) <= room as u64;
        let worth_excerpts = place < 3 && file.score > 0.0 && file.size <= LARGEST_READ;
        let text = (fits || worth_excerpts).then(|| read_text(files, file.path)).flatten();
        let section =
            text.map(|text| if fits { file.section("", &text) } else { file.excerpts(&text, &task, room / 2) });
        match section {
            Some(section) if !section.is_empty() && section.len() <= room => {
                room -= section.len();
                shown.push((!file.editable, section));
            }
            _ => others.push(file.path),
        }
    }
    shown.sort_by_key(|(read_only, _)| *read_only);
    let mut prompt: String = shown.into_iter().map(|(_, section)| section).collect();
    prompt += &list(&others, (budget - prompt.len()).min(budget / 10 + FRAME));
    prompt
}

fn is_readable(path: &str) -> bool {
    !LOCK_FILES.contains(&name(path)) && !UNREADABLE.iter().any(|extension| path.ends_with(extension))
}

fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn read_text(files: &dyn Files, path: &str) -> Option<String> {
    let bytes = files.read(path).filter(|bytes| !bytes.contains(&0))?;
    Some(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// What a goal and its failure output speak of.
struct Task<'a> {
    identifiers: HashSet<&'a str>,
    /// The same in lower case, whole and in parts, as file names use them.
    words: HashSet<String>,
    /// Whatever could be a path, and each tail of it, since tracebacks give absolute ones.
    paths: HashSet<&'a str>,
}

impl<'a> Task<'a> {
    fn new(text: &'a str) -> Self {
        let identifiers: HashSet<_> = identifiers(text).filter(|word| word.len() >= 3).collect();
        let words = identifiers.iter().flat_map(|word| word.split('_').chain([*word])).map(str::to_lowercase).collect();
        let written = text.split(|c: char| c.is_whitespace() || "`'\"()[]<>,:;".contains(c));
        let tails = written
            .map(|word| word.trim_end_matches('.'))
            .flat_map(|word| word.rmatch_indices('/').take(16).map(move |(at, _)| &word[at + 1..]).chain([word]));
        Self { identifiers, words, paths: tails.collect() }
    }

    fn path_score(&self, path: &str) -> f64 {
        let (folders, name) = path.split_at(path.len() - name(path).len());
        let stem = name.split('.').next().unwrap_or_default();
        let spoken = |part: &&str| part.len() >= 3 && self.words.contains(&part.to_lowercase());
        let count = |text: &str| text.split(['/', '_', '-']).filter(spoken).count() as f64;
        match (self.paths.contains(path), self.paths.contains(name)) {
            (true, _) => 100.0,
            (_, true) => 20.0 + count(folders),
            _ => 4.0 * count(stem) + count(folders),
        }
    }

    /// The task's identifiers that `text` holds, and whether it defines them.
    fn matches(&self, text: &str) -> HashMap<&'a str, bool> {
        let mut found = HashMap::new();
        let mut previous = "";
        for word in identifiers(text) {
            if let Some(&word) = self.identifiers.get(word) {
                *found.entry(word).or_default() |= DEFINING.contains(&previous);
            }
            previous = word;
        }
        found
    }
}

/// Scores the matches of each text. An identifier counts for more the fewer texts hold it, and where it is defined.
fn weigh(matches: &[HashMap<&str, bool>]) -> Vec<f64> {
    let mut holders = HashMap::<&str, f64>::new();
    matches.iter().flat_map(HashMap::keys).for_each(|word| *holders.entry(word).or_default() += 1.0);
    let weight = |(word, &defined): (&&str, &bool)| {
        let rarity = ((1.0 + matches.len() as f64) / holders[word]).ln();
        // Whole numbers add up the same in any order, which keeps the prompt the same from run to run.
        (16.0 * rarity * if defined { 4.0 } else { 1.0 }).ceil()
    };
    matches.iter().map(|found| found.iter().map(weight).sum::<f64>() / 16.0).collect()
}

fn rank(files: &dyn Files, task: &Task, candidates: &mut [Candidate]) {
    let sort = |candidates: &mut [Candidate]| {
        let worth = |file: &Candidate| if file.editable { 2.0 * file.score } else { file.score };
        candidates.sort_by(|a, b| worth(b).total_cmp(&worth(a)).then(b.editable.cmp(&a.editable)));
    };
    candidates.iter_mut().for_each(|file| file.score = task.path_score(file.path));
    sort(candidates);
    let mut bytes = 0;
    let affordable = candidates.iter_mut().filter(|file| file.size <= LARGEST_READ).take(MOST_FILES_READ);
    let read: Vec<_> = affordable
        .take_while(|file| {
            bytes += file.size;
            bytes <= MOST_BYTES_READ
        })
        .collect();
    let matches: Vec<_> =
        read.iter().map(|file| task.matches(&read_text(files, file.path).unwrap_or_default())).collect();
    for (file, score) in read.into_iter().zip(weigh(&matches)) {
        // A long file holds many words by chance.
        file.score += score / (1.0 + (1.0 + file.size as f64 / 16_384.0).ln());
    }
    sort(candidates);
}

struct Candidate<'a> {
    path: &'a str,
    size: u64,
    editable: bool,
    score: f64,
}

impl Candidate<'_> {
    fn section(&self, remark: &str, text: &str) -> String {
        let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
        let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_run.max(2) + 1);
        let mark = if self.editable { "" } else { " (read-only)" };
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        format!("{}{mark}{remark}\n{fence}\n{text}{end}{fence}\n\n", self.path)
    }

    /// The stretches around the lines that fit the task best, in about `room` bytes.
    fn excerpts(&self, text: &str, task: &Task, mut room: usize) -> String {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let scores = weigh(&lines.iter().map(|line| task.matches(line)).collect::<Vec<_>>());
        let mut best: Vec<_> = (0..lines.len()).filter(|&index| index == 0 || scores[index] > 0.0).collect();
        best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut chosen = BTreeSet::new();
        for index in best {
            let stretch = index.saturating_sub(SURROUNDINGS)..lines.len().min(index + SURROUNDINGS + 1);
            let fresh = stretch.clone().filter(|index| !chosen.contains(index));
            let cost = fresh.map(|index| lines[index].len()).sum::<usize>() + self.path.len() + 2 * FRAME;
            if let Some(left) = room.checked_sub(cost) {
                room = left;
                chosen.extend(stretch);
            }
        }
        let chosen = Vec::from_iter(chosen);
        let stretches = chosen.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[0] + run.len()));
        let section = |(start, end): (usize, usize)| {
            self.section(&format!(" (lines {}-{end} of {})", start + 1, lines.len()), &lines[start..end].concat())
        };
        stretches.map(section).collect()
    }
}

fn list(paths: &[&str], room: usize) -> String {
    let mut text = String::from(OTHERS);
    let mut listed = 0;
    for path in paths {
        if text.len() + path.len() + FRAME > room {
            break;
        }
        text.extend([path, "\n"]);
        listed += 1;
    }
    match paths.len() - listed {
        _ if listed == 0 => String::new(),
        0 => text,
        more => format!("{text}and {more} more\n"),
    }
}
