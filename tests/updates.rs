//! The governing document: its guard, its updates and the way back. Every server is a mock on loopback.

use ascender_actors::model::Digest;
use serde_json::{Value, json};

use crate::support::*;

const SPEC: &str =
    "# Calc\n\nIt MUST double. It MUST NOT\nround.\n\n## Errors\n\nAn error SHALL:\n\n- go to `stderr`\n- end it\n";
const GOVERNED: &str = "[product]\nspecification = 'SPEC.md'\nsections = ['Errors']\n";

fn governed(script: &str) -> Product {
    Product::new(&[CALC, &[("SPEC.md", SPEC)]].concat(), &format!("{GOVERNED}{TESTS}{}", echoing(script)))
}

fn longer() -> String {
    SPEC.replace("double.", "double. It MUST add.")
}

fn download(product: &Product, text: impl AsRef<[u8]>) -> Value {
    product.write("../new.md", text);
    product.json(&["update", "download", "../new.md"])
}

fn apply(product: &Product, more: &[&str]) -> String {
    product.json(&[&["update", "apply"], more].concat())["id"].as_str().unwrap().into()
}

#[test]
fn a_text_has_one_hash_however_it_was_saved_and_explaining_it_changes_nothing() {
    let (product, text) = (governed(FIX), longer());
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let (little, big) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
    for bytes in [text.clone().into(), text.replace('\n', "\r").into(), windows.into(), little, big] {
        assert_eq!(download(&product, bytes)["hash"], Digest::of(&text).to_string());
    }
    assert_eq!(product.list("goal", "id"), [""; 0]);
    assert_eq!(product.json(&["update", "list"])["updates"].as_array().unwrap().len(), 1);

    product.sh("rm ../new.md");
    let (events, first) = (product.events(), product.json(&["update", "explain"]));
    assert_eq!(first, product.json(&["update", "explain", &first["hash"].as_str().unwrap()[..6]]));
    assert_eq!((&first["rules_added"], &first["sections_changed"]), (&json!(["It MUST add."]), &json!(["Calc"])));
    assert_has(first["diff"].as_str().unwrap(), "+It MUST double. It MUST add.");
    assert_eq!((product.events(), product.read("SPEC.md")), (events, SPEC.into()));
    product.fails(&["update", "explain", "g7"], 2, "not_found");
    product.fails(&["update", "download", "../new.md"], 2, "not_found");
    assert_has(calc(FIX).fails(&["update", "list"], 2, "usage"), "product.specification");
}

#[test]
fn a_download_follows_redirects_and_keeps_only_a_sound_document() {
    let server = Model::start(|_, request| match request.path.trim_start_matches("/v1/") {
        "moved" => Answer::Raw(302, "Location: good\r\n", String::new()),
        "loop" => Answer::Raw(302, "Location: loop\r\n", String::new()),
        "good" => Answer::Raw(200, "", longer()),
        "large" => Answer::Raw(200, "", SPEC.repeat(20_000)),
        "page" => Answer::Raw(200, "", format!("<!DOCTYPE html>\n\n{SPEC}")),
        "json" => Answer::Raw(200, "", "{}".into()),
        "fence" => Answer::Raw(200, "", format!("{SPEC}\n```\ncut off")),
        "part" => Answer::Raw(200, "", "# Calc\n".into()),
        _ => Answer::Raw(404, "", String::new()),
    });
    let (mut product, url) = (governed(FIX), |name: &str| format!("{}/{name}", server.url));
    let cases = [
        ("loop", 5, "network", "redirects more than"),
        ("absent", 5, "network", "404"),
        ("large", 2, "limit_exceeded", "limits.source_reply"),
        ("page", 2, "usage", "a web page"),
        ("json", 2, "usage", "no heading"),
        ("fence", 2, "usage", "never closed"),
        ("part", 2, "usage", "lacks the section `Errors`"),
        ("good?token=1", 2, "usage", "which would be stored |"),
    ];
    for (name, status, code, why) in cases {
        assert_has(product.fails(&["update", "download", &url(name)], status, code), why);
    }
    assert_eq!(product.json(&["update", "list"])["updates"], json!([]));
    assert_eq!(product.json(&["update", "download", &url("moved")])["hash"], Digest::of(longer()).to_string());

    // The mock is the proxy, so a request that should not be made would reach it and nothing else.
    let (proxy, before) = (server.url.trim_end_matches("/v1"), server.requests().len());
    product.env.extend(["http_proxy", "HTTP_PROXY"].map(|name| (name.into(), proxy.into())));
    assert_has(product.fails(&["update", "download", "http://spec.invalid/a.md"], 2, "usage"), "unencrypted");
    assert_eq!(server.requests().len(), before);
}

#[test]
fn a_migration_lands_exactly_its_text_whatever_the_executor_does_to_it() {
    let meddling = ["echo 'It MUST sing.' >> SPEC.md", "rm SPEC.md", "rm SPEC.md; ln -s calc.sh SPEC.md"];
    let scripts = meddling.map(|script| format!("grep -q 'MUST add' SPEC.md && {FIX}; {script}"));
    for script in scripts.iter().map(String::as_str).chain(["true"]) {
        let (product, fixes) = (governed(script), script != "true");
        download(&product, longer());
        let gates: &[&str] = if fixes { &["--gate", ADDS] } else { &[] };
        assert_eq!([apply(&product, gates), apply(&product, gates), apply(&product, &[])], ["g1"; 3]);
        download(&product, format!("{SPEC}- be brief\n"));
        product.cycles(1);
        assert_eq!(product.list("goal", "status"), ["met"], "{script}: {:?}", product.list("run", "reason"));
        assert_eq!(product.accepted("SPEC.md"), longer());
        assert_eq!(product.accepted("calc.sh").contains('+'), fixes);
        assert_has(product.prompt("r1"), "- It MUST add.");
        assert_eq!(product.read("SPEC.md"), SPEC);
        product.fails(&["update", "apply", "g1"], 2, "out_of_order");
        assert_eq!(product.json(&["run", "replay", "r1"])["ok"], true);

        // Reading replays nothing, though the branch has moved.
        product.commit();
        let events = product.events();
        assert_eq!(product.json(&["update", "explain", "g1"])["diff"], "");
        product.ok(&["update", "check"]);
        assert_eq!(product.events(), events);
    }
}

#[test]
fn a_document_has_one_migration_at_a_time() {
    let product = governed(FIX);
    download(&product, longer());
    apply(&product, &[]);
    product.ok(&["goal", "defer", "g1"]);
    assert_eq!(apply(&product, &[]), "g1");
    assert_eq!(apply(&product, &["--gate", ADDS]), "g2");
    download(&product, format!("{SPEC}- be brief\n"));
    assert_eq!(apply(&product, &[]), "g3");
    assert_eq!(product.list("goal", "status"), ["cancelled", "cancelled", "open"]);
}

#[test]
fn rules_go_only_on_the_owners_word() {
    let shorter = longer().replace("- end it\n", "");
    let kept = format!("{shorter}\n## Retained rules\n\n- An error SHALL: end it\n");
    for (choice, landed) in [("--keep-rules", &kept), ("--drop-rules", &shorter)] {
        let product = governed(FIX);
        assert_eq!(download(&product, &shorter)["rules_removed"], json!(["An error SHALL: end it"]));
        assert_has(product.fails(&["update", "apply"], 3, "reserved"), "update resolve");
        product.ok(&["update", "resolve", choice, "--decision", "I have my reasons"]);
        apply(&product, &[]);
        product.cycles(1);
        assert_eq!(product.accepted("SPEC.md"), *landed);
        assert_has(product.prompt("r1"), "I have my reasons");
        assert_eq!(product.json(&["update", "explain"])["needs_resolving"], false);
        product.fails(&["update", "apply"], 2, "out_of_order");
        product.ok(&["change", "apply"]);
        product.ok(&["update", "check"]);
    }
}

#[test]
fn a_migration_never_overwrites_a_later_edit() {
    let (product, yours) = (governed(FIX), format!("{SPEC}- be mine\n"));
    download(&product, longer().replace("- end it\n", ""));
    product.ok(&["update", "resolve", "--drop-rules"]);
    apply(&product, &[]);
    product.write("SPEC.md", &yours);
    product.commit();
    product.cycles(3);
    assert_eq!(product.list("change", "id"), [""; 0]);
    assert_has(&product.list("run", "reason")[0], "SPEC.md has changed since");
    assert_eq!(product.read("SPEC.md"), yours);

    // The earlier word did not cover the new rule.
    assert_has(product.fails(&["update", "apply"], 3, "reserved"), "2 rules");
    product.ok(&["update", "resolve", "--keep-rules"]);
    apply(&product, &[]);
    product.cycles(2);
    assert_has(product.accepted("SPEC.md"), "be mine");
}

#[test]
fn an_ordinary_candidate_keeps_the_rules_and_the_structure() {
    let cases = [
        ("sed -i 's/It MUST double. //' SPEC.md", "loses 1 rule: It MUST double."),
        ("sed -i 's/MUST NOT/SHOULD NOT/' SPEC.md", "loses 1 rule: It MUST NOT round."),
        ("sed -i '/end it/d' SPEC.md", "loses 1 rule: An error SHALL: end it"),
        ("echo '```' >> SPEC.md", "never closed"),
        ("sed -i 's/## Errors/## Faults/' SPEC.md", "lacks the section"),
        ("mv SPEC.md OLD.md", "is gone"),
        ("mv SPEC.md OLD.md; ln -s OLD.md SPEC.md", "is a link"),
        ("text=$(cat SPEC.md); rm SPEC.md; ln -s \"$text\" SPEC.md", "is a link"),
    ];
    let deliver = ["deliver", "Make add add", "--gate", ADDS, "--max-turns", "1"];
    for (script, why) in cases {
        let reason = governed(&format!("{FIX}; {script}")).refuses(&deliver);
        assert!(reason.starts_with("rejected: with it, SPEC.md") && reason.contains(why), "{script}: {reason}");
    }
    let reflows = "sed -i 's/double. /**double**.\\n`add` MUST add.\\n/; s/^- /* /' SPEC.md";
    let product = governed(&format!("{FIX}; {reflows}; echo '* be brief' >> SPEC.md"));
    product.ok(&deliver);
    assert_has(product.accepted("SPEC.md"), "`add` MUST add.");
}

#[test]
fn a_broken_document_comes_back_and_the_edit_is_kept() {
    let product = governed(FIX);
    product.write("SPEC.md", longer());
    assert_eq!(product.json(&["update", "restore"])["restored"], false);
    assert_eq!(product.read("SPEC.md"), longer());

    let open = format!("{SPEC}```\nmine\n");
    for (edit, is_committed, why) in
        [(SPEC.replace("MUST double", "may"), false, "loses 1 rule"), (open, true, "never closed")]
    {
        product.write("SPEC.md", &edit);
        if is_committed {
            product.commit();
        }
        assert_has(product.fails(&["update", "check"], 1, "check_failed"), why);
        let restored = product.json(&["update", "restore"]);
        assert_eq!((product.read(restored["edit"].as_str().unwrap()), product.read("SPEC.md")), (edit, SPEC.into()));
        product.ok(&["update", "check"]);
    }
    for script in ["rm SPEC.md", "rm SPEC.md; ln -s calc.sh SPEC.md"] {
        product.sh(script);
        product.fails(&["update", "check"], 1, "check_failed");
        product.ok(&["update", "restore"]);
        assert_eq!([product.read("SPEC.md"), product.read("calc.sh")], [SPEC, CALC[0].1]);
    }
}
