use super::*;

const SPEC: &str = "# Calc\n\nIt adds, e.g. two numbers. It MUST NOT\nround **any** sum. That is all.\n\n- Errors shall go to `stderr`.\n\n```\nIt MUST be code.\n```\n";

fn harm(after: &str) -> Option<String> {
    let governing = Governing { path: "SPEC.md".into(), sections: vec!["calc".into()], limit: ByteSize::kib(1) };
    governing.harm(Some(SPEC.as_bytes()), Some(after.as_bytes()))
}

#[test]
fn rules_are_sentences_outside_code() {
    assert_eq!(Document::as_it_is(SPEC.as_bytes()).rules, ["It MUST NOT round any sum.", "Errors shall go to stderr."]);
}

#[test]
fn layout_is_free_and_rules_and_structure_are_not() {
    for same in
        [SPEC.replace("NOT\n", "NOT "), SPEC.replace("**", ""), format!("\u{feff}{}", SPEC.replace('\n', "\r\n"))]
    {
        assert_eq!(harm(&same), None);
    }
    let cases = [
        (SPEC.replace("MUST NOT", "SHOULD NOT"), "loses 1 rule: It MUST NOT round"),
        (SPEC.replace("- Errors shall go to `stderr`.", "<!-- Errors shall go to stderr. -->"), "loses 1 rule"),
        (SPEC.replace("- Errors", "    Errors"), "loses 1 rule"),
        (SPEC.replace("- Errors", "- <del>Errors"), "loses 1 rule"),
        (format!("<!DOCTYPE html>\n\n{SPEC}"), "is a web page"),
        (SPEC.replace("code.\n```", "code."), "fence on line 8"),
        (SPEC.replace("# Calc", "# Other"), "lacks the section `calc`"),
        (SPEC.replace("# Calc", "Calc"), "no heading"),
        (format!("<<<<<<< a\n{SPEC}=======\n>>>>>>> b\n"), "conflict on line 1"),
        (SPEC.repeat(20), "larger than"),
    ];
    for (after, why) in cases {
        assert!(harm(&after).is_some_and(|harm| harm.contains(why)), "{why}: {:?}", harm(&after));
    }
}

#[test]
fn a_rule_goes_on_in_what_it_introduces() {
    let text = "# A\n\nIt MUST:\n\n- add;\n- print:\n  - sums.\n\nIt can:\n\n- sing\n\nIt SHALL say:\n\n```\nhello\n```\n\n- aside\n";
    let old = Document::as_it_is(text.as_bytes());
    let rules = ["It MUST:", "It MUST: add;", "It MUST: print:", "It MUST: print: sums.", "It SHALL say:"];
    assert_eq!(old.rules, [&rules[..], &["It SHALL say: hello"]].concat());
    let longer = Document::as_it_is(text.replace("sums.", "sums; and\n  - more.").as_bytes());
    assert_eq!(old.rules_missing_from(&longer), [""; 0]);

    let flood = format!("# A\n\nIt MUST {}:\n\n{}", "é ".repeat(20_000), "- x\n".repeat(10_000));
    assert!(Document::as_it_is(flood.as_bytes()).rules.concat().len() < 3 << 20);
}

#[test]
fn abbreviations_and_tags_hide_no_part_of_a_rule() {
    let text = "# A\n\nIt MUST give data, e.g. JSON, or a Vec<T>. `add` is fine.\n\n<div>\nSee. It must wait. <!-- It must not. -->\n</div>\n";
    let rules = ["It MUST give data, e.g. JSON, or a Vec<T>.", "It must wait."];
    assert_eq!(Document::as_it_is(text.as_bytes()).rules, rules);
}

#[test]
fn kept_rules_read_back_as_they_were() {
    let old = Document::as_it_is(
        b"# A\n\nA `<b>*x*_y_` MUST be [kept] & \\\\ whole. `~~~` MUST be. 1) MUST. - MUST:\n\n```\n# x\n```\n",
    );
    let new = Document::as_it_is(b"# A\n");
    let merged = new.keeping(&old.rules_missing_from(&new));
    assert_eq!(Document::as_it_is(merged.as_bytes()).rules, old.rules);
}

#[test]
fn very_long_texts_differ_in_one_hunk() {
    let text = |verb: &str| {
        let sections: String = (0..10_000).map(|n| format!("\n## S{n}\n\nIt MUST {verb} {n}.\n")).collect();
        Document::as_it_is(sections.as_bytes())
    };
    let delta = Delta::between(&text("add"), &text("sum"), "SPEC.md");
    assert_eq!((delta.rules_removed.len(), delta.diff.matches("\n@@ ").count()), (10_000, 1));
    assert!(delta.diff.contains("\n-## S5000\n") && delta.diff.contains("\n+## S5000\n"));
}
