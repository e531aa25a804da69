//! Examples in documentation that run as tests. The prose around them is free to change.

use super::{Breach, Language};

/// The steps of one example: lines of Rust, or Python statements each with its expected output.
type Example = Vec<String>;

pub fn compare(language: Language, before: &str, after: &str) -> Result<(), Breach> {
    let examples = match language {
        Language::Rust if before.contains("```") => rust_examples,
        Language::Python if before.contains(">>> ") => python_examples,
        _ => return Ok(()),
    };
    let (mut old, mut new) = (examples(before), examples(after));
    // Untouched examples pair off first, so that none is taken for a longer form of another.
    old.retain(|example| new.iter().position(|other| other == example).map(|index| new.remove(index)).is_none());
    for example in old {
        let Some(index) = new.iter().position(|other| keeps(&example, other)) else {
            let mut steps = example.iter().filter(|step| !step.starts_with("```"));
            let lost = steps.clone().find(|step| !new.iter().any(|other| other.contains(step))).or(steps.next_back());
            let line = lost.and_then(|step| step.lines().next()).unwrap_or_default();
            return Err(Breach::Doctest(line.chars().take(80).collect()));
        };
        new.remove(index);
    }
    Ok(())
}

/// Whether `new` is `old` laid out differently, or with steps added that cannot affect the old ones.
fn keeps(old: &[String], new: &[String]) -> bool {
    let squeezed = |steps: &[String]| steps.concat().split_whitespace().collect::<String>();
    if old.first().is_some_and(|step| step.starts_with("```")) && squeezed(old) == squeezed(new) {
        return true;
    }
    let mut expected = old.iter().peekable();
    let harmless = new.iter().all(|step| {
        let statement = step.lines().next().unwrap_or_default();
        match (expected.next_if_eq(&step), expected.peek(), statement.strip_prefix(">>> ")) {
            (Some(_), ..) | (_, None, Some(_)) => true,
            // Rust's items are in scope before the line that defines them.
            (_, None, None) => !["fn ", "use ", "mod "].iter().any(|item| statement.contains(item)),
            (_, Some(_), Some(python)) => {
                !python.contains(" = ") && !python.contains("import ") && !python.ends_with(':')
            }
            (_, Some(_), None) => statement.starts_with("assert") && statement.ends_with(';'),
        }
    });
    harmless && expected.peek().is_none()
}

/// Each example's first step is its fence, since that can turn it off.
fn rust_examples(source: &str) -> Vec<Example> {
    let docs = source.lines().map(str::trim).filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")));
    let mut examples = Vec::new();
    let mut open: Option<Example> = None;
    for line in docs.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//")) {
        let fence = line.starts_with("```").then(|| line.trim_start_matches('`'));
        match (&mut open, fence) {
            (None, Some(tags)) => {
                let tags = tags.split([',', ' ']).filter(|tag| !matches!(*tag, "" | "rust"));
                open = Some(vec![format!("```{}", tags.collect::<Vec<_>>().join(","))]);
            }
            (Some(_), Some(_)) => examples.extend(open.take().filter(|example| is_run(&example[0]))),
            (Some(example), None) => example.push(line.into()),
            (None, None) => {}
        }
    }
    examples
}

fn is_run(fence: &str) -> bool {
    fence.trim_start_matches('`').split(',').all(|tag| {
        matches!(tag, "" | "should_panic" | "no_run" | "compile_fail")
            || tag.starts_with("edition")
            || tag.starts_with("E0")
    })
}

/// One example for each docstring, as its statements share their variables.
fn python_examples(source: &str) -> Vec<Example> {
    let docstrings = source.split("\"\"\"").flat_map(|part| part.split("'''")).filter(|part| part.contains(">>> "));
    let steps = |docstring: &str| {
        let mut steps = Example::new();
        let mut margin = None;
        for line in docstring.lines().map(str::trim_end) {
            let text = line.trim_start();
            match (margin, steps.last_mut()) {
                _ if text.is_empty() => margin = None,
                _ if text.starts_with(">>> ") => {
                    margin = Some(line.len() - text.len());
                    steps.push(text.into());
                }
                (Some(margin), Some(step)) => step.extend(["\n", line.get(margin..).unwrap_or(text)]),
                _ => {}
            }
        }
        steps
    };
    docstrings.map(steps).filter(|steps| !steps.is_empty()).collect()
}
