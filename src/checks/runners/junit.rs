//! JUnit XML, which nearly every other runner can write.

use ascender_actors::model::{
    TestReport,
    TestStatus::{Failed, Passed, Skipped},
};
use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

use super::run::{self, Run, within};

/// The tests in a JUnit file, or `None` when it is not one. A file that breaks off is cut short.
pub fn parse_junit(xml: &[u8]) -> Option<TestReport> {
    let text = String::from_utf8_lossy(xml);
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut run = Run::default();
    let mut suites = Vec::new();
    let mut case = None;
    let mut recognised = false;
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => match (tag.local_name().as_ref(), &mut case) {
                ("testsuites", _) => suites.push(None),
                ("testsuite", _) => suites.push(attribute(&tag, "name")),
                ("testcase", _) => {
                    let suite = suites.last().and_then(Option::as_deref);
                    let class = attribute(&tag, "classname");
                    let name = attribute(&tag, "name").unwrap_or_default();
                    case = Some((within(class.as_deref().or(suite), &name), Passed));
                }
                ("failure" | "error", Some((_, status))) => {
                    *status = Failed;
                    run.cut_short |= attribute(&tag, "message").is_some_and(|message| message == "collection failure");
                }
                ("failure" | "error", None) => run.broken(within(suites.last().and_then(Option::as_deref), "(suite)")),
                ("skipped", Some((_, status))) if *status == Passed => *status = Skipped,
                _ => {}
            },
            Ok(Event::End(tag)) => match tag.local_name().as_ref() {
                "testsuites" | "testsuite" => drop(suites.pop()),
                "testcase" => run.tests.extend(case.take()),
                _ => {}
            },
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
        recognised |= !suites.is_empty();
    }
    run.cut_short |= !suites.is_empty();
    recognised.then(|| run::report(vec![run]))
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let raw = tag.try_get_attribute(name).ok()??.value;
    let value = quick_xml::escape::unescape(&raw).map_or_else(|_| raw.to_string(), String::from);
    (!value.is_empty()).then_some(value)
}
