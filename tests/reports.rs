//! Reports, and the dashboard's server. `browser.rs` drives the page.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use ascender_actors::model::Digest;
use serde_json::{Value, json};

use crate::support::*;

const NASTY: &str = "=1+1 </script><img src=x onerror=alert(1)> \"é\", ok";
const EXPORT: &[&str] = &["report", "export", "--output", "out/report"];

fn delivered() -> Product {
    let product = calc(FIX);
    product.ok(&["deliver", NASTY, "--gate", ADDS]);
    product
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let read = |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    fs::read_dir(folder).unwrap().flatten().map(read).collect()
}

fn rows(file: &Path) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(file).unwrap().deserialize().map(Result::unwrap).collect()
}

struct Dashboard {
    running: Running,
    host: String,
    token: String,
}

impl Dashboard {
    fn start(machine: &Product, before: &[&str]) -> Self {
        let running = machine.start_logged(&[before, &["--json", "dashboard"]].concat());
        wait_for("its address", || machine.log().contains('\n'));
        let first: Value = serde_json::from_str(machine.log().lines().next().unwrap()).unwrap();
        let host = first["url"].as_str().unwrap().split('/').nth(2).unwrap().into();
        Self { running, host, token: first["token"].as_str().unwrap().into() }
    }

    /// In `head`, `HOST` and `TOKEN` stand for the right ones, and `|` ends a line.
    fn ask(&self, target: &str, head: &str, body: &str) -> (u16, String) {
        let head = format!("{target} HTTP/1.1|{head}|Connection: close|Content-Length: {}||", body.len());
        let head = head.replace("HOST", &self.host).replace("TOKEN", &self.token).replace('|', "\r\n");
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.write_all((head + body).as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn send(&self, args: &[&str]) -> (u16, String) {
        self.ask(
            "POST /command",
            "Host: HOST|Origin: http://HOST|Authorization: Bearer TOKEN",
            &json!(args).to_string(),
        )
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.send(args).1).unwrap()
    }

    fn metrics(&self) -> String {
        self.ask("GET /metrics", "Host: HOST|Authorization: Bearer TOKEN", "").1
    }
}

#[test]
fn a_bundle_matches_its_manifest_and_text_stays_text() {
    let product = delivered();
    product.ok(&["report", "export", "--output", "report", "--xlsx"]);
    let folder = product.root.join("report");
    let mut all = files(&folder);
    let manifest: Value = serde_json::from_slice(&all.remove("manifest.json").unwrap()).unwrap();
    let hashes: BTreeMap<_, _> = all.iter().map(|(name, bytes)| (name, Digest::of(bytes))).collect();
    assert_eq!((&manifest["files"], &manifest["events"]), (&json!(hashes), &json!(product.events())));
    assert!(all["report.xlsx"].starts_with(b"PK"));
    let page = String::from_utf8_lossy(&all["index.html"]);
    assert!(page.contains("\\u003c/script>\\u003cimg") && !page.contains("<img src=x"));
    for (table, column, value) in [
        ("goals", "text", &*format!("'{NASTY}")),
        ("goals", "priority", "50"),
        ("changes", "proven", "true"),
        ("runs", "status", "accepted"),
        ("usage", "period", "last_24h"),
        ("usage", "calls", "1"),
        ("usage", "usd", ""),
        ("executors", "calls_24h", "1"),
    ] {
        assert_eq!(rows(&folder.join(format!("{table}.csv")))[0][column], value, "{table} {column}");
    }
    assert_eq!(product.git(&["status", "--porcelain"]), "");
    product.ok(&["report", "export", "--output", "report"]);
    assert!(!folder.join("report.xlsx").exists());
}

#[test]
fn what_a_report_did_not_write_is_left_alone() {
    let product = calc(FIX);
    for script in [
        "echo mine > out/report/notes.txt",
        "echo mine >> out/report/goals.csv",
        "rm out/report/*; echo '{\"files\": {}}' > out/report/manifest.json",
        "mkdir out/report/mine",
        "rm -r out/report; echo mine > out/report",
    ] {
        product.sh("rm -rf out");
        product.ok(EXPORT);
        product.sh(script);
        let look = || product.sh("find out | sort; find out -type f -exec cat {} +");
        let before = look();
        assert_has(product.fails(EXPORT, 2, "usage"), "left alone");
        assert_eq!(look(), before, "{script}");
    }
    product.sh("rm -r out; mkdir -p out/.ascender-report-old; echo mine > out/.ascender-report-old/notes.txt");
    product.ok(EXPORT);
    assert_eq!(product.read("out/.ascender-report-old/notes.txt"), "mine\n");
}

#[test]
fn a_kill_leaves_the_old_bundle_and_the_next_export_tidies_up() {
    let (product, dying) = (calc(FIX), ("FAILPOINTS", "report-before-swap=return"));
    product.ok(EXPORT);
    let old = files(&product.root.join("out/report"));
    product.ok(ADD_GOAL);
    Output::of(product.ascender(EXPORT).envs([dying])).expect(137);
    assert_eq!(files(&product.root.join("out/report")), old);
    product.ok(EXPORT);
    assert_has(product.read("out/report/goals.csv"), "Make add add");
    assert_eq!(product.sh("ls -A out"), "report\n");
}

#[test]
fn a_refresh_follows_the_policy_and_one_that_fails_only_warns() {
    for (mode, is_refreshed, status) in [("disabled", false, 3), ("on-demand", false, 0), ("on-checkpoint", true, 0)] {
        let product = calc(FIX);
        product.ok(&["policy", "set", "analytics-export", mode]);
        product.ok(DELIVER);
        let changes = fs::read_to_string(product.state().join("report/changes.csv")).unwrap_or_default();
        assert_eq!(changes.contains("Make add add"), is_refreshed, "{mode}");
        product.run(&["report", "export"]).expect(status);
        assert_has(product.ok(&["report", "status"]).stdout, if status == 0 { "up to date" } else { "none" });
    }
    let product =
        Product::new(CALC, &format!("{TESTS}{}[report]\nrefresh = 'on-checkpoint'\nfolder = 'tests'\n", agent(FIX)));
    assert_has(product.ok(DELIVER).stderr, "the report was not refreshed");
    assert_eq!(product.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_dashboard_answers_only_its_own_page_with_its_token() {
    let product = delivered();
    let dashboard = Dashboard::start(&product, &[]);
    assert!(dashboard.host.starts_with("127.0.0.1:"));
    for (target, head, status) in [
        ("GET /?token=TOKEN", "Host: HOST", 200),
        ("GET /?token=TOKEN", "Host: localhost:9", 200),
        ("GET /", "Host: HOST", 401),
        ("GET /metrics", "Host: HOST", 401),
        ("GET /metrics", "Host: HOST|Authorization: bearer TOKEN", 200),
        ("GET /?token=TOKENx", "Host: HOST", 401),
        ("GET /?token=TOKEN", "Host: localhost.example.test", 403),
        ("GET /other?token=TOKEN", "Host: HOST", 404),
        ("POST /command?token=TOKEN", "Host: HOST", 401),
        ("POST /command", "Host: HOST|Authorization: Bearer TOKEN|Origin: http://example.test", 403),
        ("POST /command", "Host: HOST|Authorization: Bearer TOKEN|Origin: http://127.0.0.1:9", 403),
        ("POST /command", "Host: HOST|Authorization: Bearer TOKEN|Origin: null", 403),
        ("POST /command", "Host: HOST|Authorization: Bearer TOKEN", 400),
    ] {
        assert_eq!(dashboard.ask(target, head, "").0, status, "{target} {head}");
    }
    for args in [&["deliver", "x"][..], &["goal", "delete", "g1"], &["executor", "status"], &["-C", ".", "vitals"], &[]]
    {
        assert_eq!(dashboard.send(args).0, 403, "{args:?}");
    }
    for args in [&["vitals", "--help"][..], &["vitals", "--nonsense"], &["run", "show", "r9"], &["add-goal", "-"]] {
        assert_eq!(dashboard.send(args).0, 200, "{args:?}");
    }
    assert_eq!(dashboard.json(&["add-goal", "--", "--more"])["id"], "g2");
    assert_eq!(dashboard.json(&["goal", "cancel", "g2"])["ok"], true);
    assert_eq!(dashboard.json(&["goal", "list"]), product.json(&["goal", "list"]));
    assert_eq!(product.list("goal", "status"), ["met", "cancelled"]);
    assert_has(dashboard.metrics(), "ascender_runs{status=\"accepted\",window=\"24h\"} 1\n");
    let port = dashboard.host.split(':').nth(1).unwrap();
    assert_has(product.fails(&["dashboard", "--port", port], 2, "usage"), "--port");
    assert_eq!(dashboard.running.interrupt(), Some(0));
}

#[test]
fn from_afar_the_dashboard_and_a_report_keep_to_the_role() {
    let product = Product::new(CALC, &format!("executor = []\n{TESTS}"));
    product.ok(ADD_GOAL);
    let lab = Lab::new(product);
    for (role, may_steer) in [("viewer", false), ("operator", true)] {
        let machine = lab.remote(role);
        machine.fails(&["--remote", "lab", "report", "export"], 2, "usage");
        machine.ok(&[&["--remote", "lab"], EXPORT].concat());
        assert_eq!(rows(&machine.root.join("out/report/goals.csv"))[0]["text"], "Make add add");
        let dashboard = Dashboard::start(&machine, &["--remote", "lab"]);
        // As a page asks.
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| assert_eq!(dashboard.json(&["vitals"])["goals"], json!({ "open": 1 })));
            }
        });
        assert_has(dashboard.metrics(), "ascender_goals{status=\"open\"} 1\n");
        assert_eq!(dashboard.json(&["goal", "cancel", "g1"])["ok"], may_steer);
        assert_eq!(dashboard.running.interrupt(), Some(0));
    }
    assert_eq!(lab.owner.list("goal", "status"), ["cancelled"]);
    assert!(!lab.owner.root.join("out").exists());
}

#[test]
#[ignore = "needs LibreOffice"]
fn the_workbook_opens_in_libreoffice_with_its_text_intact() {
    let product = delivered().with_tools(&["soffice"]);
    product.ok(&[EXPORT, &["--xlsx"]].concat());
    // The last option writes each sheet to a file of its own.
    product.sh("cd out; soffice --headless --convert-to 'csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1' report/report.xlsx");
    assert_eq!(rows(&product.root.join("out/report-goals.csv"))[0]["text"], NASTY);
    assert_eq!(rows(&product.root.join("out/report-usage.csv"))[1]["calls"], "1");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    let product = measured(CLIMB, READ).with_tools(&["promtool"]);
    product.ok(&optimize("1", "1"));
    product.write("n.json", "{\"n\": 3}");
    product.ok(&["add-source", "file", "json_file", "n.json"]);
    product.ok(&["add-metric", "n", "--source", "file", "--path", "n"]);
    product.ok(&["add-vital", "v", "--metric", "n"]);
    let metrics = Dashboard::start(&product, &[]).metrics();
    assert_has(&metrics, "ascender_outside_value{metric=\"n\"} 3\n");
    assert_eq!(product.ok(&["vitals", "--prometheus"]).stdout, metrics);
    product.write("metrics.txt", metrics);
    assert_eq!(product.sh("promtool check metrics < metrics.txt 2>&1"), "");
}
