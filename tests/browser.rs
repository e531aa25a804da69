//! The dashboard and the report's page, in headless Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const HOSTILE: &str = "=1 </script><img src=x onerror=\"document.title='taken'\"> <!--";
const VIEWS: [&str; 7] = ["overview", "changes", "runs", "goals", "evidence", "fleet", "agora"];

struct Browser {
    port: u16,
    session: String,
    _driver: Running,
    _machine: Product,
}

impl Browser {
    fn open() -> Self {
        let mut machine = Product::bare();
        // Debian's launcher is a script. Ascender is never given this PATH.
        machine.env.insert("PATH".into(), "/usr/bin".into());
        let mut driver = machine.command("chromedriver");
        let mut driver = Running(driver.arg("--port=0").process_group(0).stdout(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .into_iter()
            .find_map(|line| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok());
        let mut browser = Self { port: port.unwrap(), session: String::new(), _driver: driver, _machine: machine };
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "ALL" } });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    /// WebDriver, which is JSON over HTTP.
    fn post(&self, path: &str, body: Value) -> Value {
        let (mut stream, body) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), body.to_string());
        let head = format!(
            "POST /session{}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}",
            self.session,
            body.len()
        );
        write!(stream, "{head}\r\n\r\n{body}").unwrap();
        let mut reader = BufReader::new(stream);
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
        let reply =
            serde_json::Deserializer::from_reader(reader).into_iter::<Value>().next().unwrap().unwrap()["value"].take();
        assert!(reply["error"].is_null(), "{path} {body}: {reply}");
        reply
    }

    fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(
            self.eval(&format!("[...document.querySelectorAll({selector:?})].map(it => it.textContent)")),
        )
        .unwrap()
    }

    #[track_caller]
    fn wait_to_show(&self, selector: &str, words: &str) {
        wait_for(&format!("{selector} to show {words}"), || self.texts(selector).concat().contains(words));
    }

    fn visit(&self, address: &str, view: &str) {
        self.post("/url", json!({ "url": format!("{address}#{view}") }));
        wait_for(view, || self.eval("document.querySelector('main').dataset.view") == view);
    }

    fn click(&self, selector: &str) {
        self.eval(&format!(
            "document.querySelector({selector:?}).dispatchEvent(new MouseEvent('click', {{ bubbles: true }}))"
        ));
    }

    fn type_into(&self, selector: &str, text: &str) {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/value"), json!({ "text": text }));
    }

    fn emulate(&self, what: &str, params: Value) {
        self.post("/goog/cdp/execute", json!({ "cmd": format!("Emulation.{what}"), "params": params }));
    }

    /// Every view fits a phone, and nothing has failed, been refused or become markup.
    fn tour(&self, address: &str) {
        self.emulate(
            "setDeviceMetricsOverride",
            json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true }),
        );
        for view in VIEWS {
            self.visit(address, view);
            assert_eq!(
                self.eval("[document.documentElement.scrollWidth, document.images.length]"),
                json!([360, 0]),
                "{view}"
            );
            let shown = self.texts("main").concat();
            assert!(["undefined", "NaN", "[object", "null"].iter().all(|slip| !shown.contains(slip)), "{shown}");
        }
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]));
    }

    fn check_results(&self, address: &str) {
        self.visit(address, "overview");
        assert_eq!(self.texts(".figure strong"), ["2 changes", "+24%", "Unknown", "1 thing"]);
        self.wait_to_show("svg[aria-label=Lineage]", "c2");
        let marks = |kind| self.texts(&format!("svg[aria-label='value over time'] {kind}")).len();
        assert_eq!([".kept", ".interval", ".lost"].map(marks), [2, 2, 2]);
        // A loser stands below the sibling that beat it.
        let height =
            |run| self.eval(&format!("+document.querySelector('circle[data-run={run}]').getAttribute('cy')")).as_f64();
        assert!(height("r1") > height("r2") && height("r2") > height("r3") && height("r3") > height("r4"));
        self.click("circle[data-run=r4]");
        self.wait_to_show("dialog[open] pre .good", "+124");
        self.wait_to_show("dialog[open]", "95% interval");
        self.click("dialog button");
        self.visit(address, "goals");
        self.wait_to_show("main", HOSTILE);
        self.visit(address, "agora");
        self.wait_to_show("main", "<b>Tens</b>");
    }
}

fn optimized() -> Product {
    let product = measured(&format!(r#"{CLIMB}; echo 'AGORA {{"propose": "<b>Tens</b>"}}'"#), READ);
    product.ok(&["optimize", HOSTILE, "--candidates", "2", "--generations", "2", "--jobs", "1"]);
    product.write("../numbers.json", r#"{"users": 7}"#);
    product.ok(&["add-source", "numbers", "json_file", "../numbers.json"]);
    for name in ["users", "absent"] {
        product.ok(&["add-metric", name, "--source", "numbers", "--path", name]);
    }
    product.ok(&["add-vital", "share", "--numerator", "users", "--denominator", "absent"]);
    product
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_shows_a_search_and_steers_goals() {
    let (product, browser) = (optimized(), Browser::open());
    let dashboard = product.start_logged(&["dashboard"]);
    wait_for("its address", || product.log().contains('\n'));
    let address = product.log().lines().next().unwrap().to_owned();
    browser.check_results(&address);

    browser.visit(&address, "goals");
    browser.type_into("textarea", "--First, with $(spaces)");
    browser.type_into("input[name=gate]", "test -e made");
    browser.click("form button");
    browser.wait_to_show("li", "--First");
    assert_eq!(product.json(&["goal", "inspect", "g2"])["gates"][0]["run"], "test -e made");
    // With no reload.
    product.ok(&["add-goal", "Second", "--priority", "100"]);
    let order = |wanted: &[&str]| wait_for("the order", || browser.texts("li:has(.actions) .id") == wanted);
    order(&["g3", "g2"]);
    browser.click("[aria-label='Move g2 up']");
    order(&["g2", "g3"]);
    assert_eq!(field(product.json(&["goal", "forecast"])["goals"].as_array().unwrap(), "goal"), ["g2", "g3"]);
    browser.click("[aria-label='Cancel g3']");
    order(&["g2"]);
    assert_eq!(product.list("goal", "status"), ["met", "open", "cancelled"]);

    let background = |scheme| {
        browser
            .emulate("setEmulatedMedia", json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }));
        browser.eval("getComputedStyle(document.documentElement).backgroundColor")
    };
    let [light, dark] = ["light", "dark"].map(background);
    browser.click("#theme");
    assert!(light != dark && background("dark") == light);
    browser.tour(&address);
    assert_eq!(dashboard.interrupt(), Some(0));
    browser.wait_to_show("#trouble", "out of date");
}

#[test]
#[ignore = "needs Chromium"]
fn a_reports_page_has_the_same_views_with_nothing_beside_it() {
    let (product, empty, browser) = (optimized(), calc(FIX), Browser::open());
    let page = |product: &Product| {
        product.ok(&["report", "export", "--output", "../report"]);
        product.sh("mv ../report/index.html ../page.html; rm -r ../report");
        format!("file://{}/page.html", product.base.path().display())
    };
    browser.tour(&page(&empty));
    let address = page(&product);
    browser.check_results(&address);
    browser.visit(&address, "goals");
    assert_eq!(browser.texts("form, .actions"), [""; 0]);
    browser.tour(&address);
}
