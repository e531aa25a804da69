//! An owner that breaks the rules, against the real broker.

use std::time::Duration;

use ascender_actors::model::Role;
use ascender_net::{Identity, Limits, Link, Listener, Secret, Stream, Ticket};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize)]
#[expect(dead_code, reason = "it mirrors the wire")]
enum Ask {
    Command,
    Rekey,
    Attend,
    Fetch(u64),
    Sync([u8; 32], Option<[u8; 32]>),
    Submit(u64, Vec<u8>),
}

/// A path, its kind on the wire, and its content.
type File<'a> = (&'a str, u32, &'a str);
const LINK: u32 = 2;

struct Tyrant {
    link: Link,
    attending: Stream,
    token: u64,
    broker: Worker,
    _listener: Listener,
}

impl Tyrant {
    async fn lure(machine: Product, args: &[&str]) -> Self {
        let identity = Identity::from_secret(&[9; 32]);
        let listener = Listener::bind(&identity, "127.0.0.1:0".parse().unwrap(), PROTOCOL, Limits::default()).unwrap();
        let addresses = vec![listener.local_address().to_string()];
        let ticket = Ticket::new(identity.public_key(), Secret::generate().unwrap(), addresses).unwrap().to_string();
        let args = [&["broker", "--join", &ticket], args].concat().into_iter().map(String::from).collect();
        let mut broker = Worker { running: None, machine, args };
        broker.start();
        let link = listener.accept().await.unwrap();
        link.admit();
        let mut hello = link.accept().await.unwrap();
        hello.send(&(0_u32, 1_u32, Role::Broker, identity.public_key(), Duration::from_secs(30))).await.unwrap();
        let mut attending = link.accept().await.unwrap();
        assert!(matches!(attending.receive().await.unwrap(), Ask::Attend));
        Self { link, attending, token: 0, broker, _listener: listener }
    }

    /// Leases a run whatever the broker has offered, and returns what it hands in.
    async fn command(&mut self, files: &[File<'_>], setup: Option<&str>, prompt: &str) -> Value {
        self.token += 1;
        self.attending.send(&(0_u32, self.token)).await.unwrap();
        loop {
            let mut stream = self.link.accept().await.unwrap();
            match stream.receive().await.unwrap() {
                Ask::Fetch(_) => {
                    let product = json!({ "scope": {}, "setup": setup, "services": [], "setup_timeout": { "secs": 60, "nanos": 0 } });
                    let snapshot = format!("{:064x}", self.token);
                    let workload =
                        json!({ "product": product, "footing": snapshot, "snapshot": snapshot, "edits": {} });
                    let allowance = json!({ "tokens": u64::MAX, "usd": 1e9, "time": "100years" });
                    let placement = json!({ "run": "r1", "generation": 1, "number": 1, "cohort_size": 1, "seed": 1, "allowance": allowance });
                    let assignment = json!({ "workload": workload, "prompt": prompt, "placement": placement });
                    stream.send(&true).await.unwrap();
                    stream.send_blob(assignment.to_string().as_bytes()).await.unwrap();
                }
                Ask::Sync(..) => {
                    let listed = Value::from_iter(files.iter().map(|file| (file.0, self.token.to_string())));
                    stream.send(&true).await.unwrap();
                    stream
                        .send_blob(json!({ "is_whole": true, "files": listed }).to_string().as_bytes())
                        .await
                        .unwrap();
                    let lacking: Vec<String> =
                        serde_json::from_slice(&stream.receive_blob(1 << 20).await.unwrap()).unwrap();
                    for (_, kind, content) in lacking.iter().flat_map(|path| files.iter().find(|file| file.0 == path)) {
                        stream.send(kind).await.unwrap();
                        stream.send_blob(content.as_bytes()).await.unwrap();
                    }
                }
                Ask::Submit(..) => {
                    stream.send(&None::<u32>).await.unwrap();
                    let submission = serde_json::from_slice(&stream.receive_blob(1 << 20).await.unwrap()).unwrap();
                    stream.send(&0_u32).await.unwrap();
                    stream.finish().await.unwrap();
                    return submission;
                }
                _ => panic!("a broker does not ask that"),
            }
            stream.finish().await.unwrap();
        }
    }
}

fn within_two_minutes(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(120), test).await.unwrap() });
}

/// An agent that does whatever its prompt says.
const OBEYS: [&str; 2] = ["--agent", "sh"];

#[test]
fn an_owner_writes_and_reads_nothing_outside_the_brokers_sandbox() {
    within_two_minutes(async {
        let machine = Product::bare();
        let [home, state] = [machine.home.clone(), machine.root.join("state")].map(|it| it.display().to_string());
        machine.write(&format!("{home}/private"), "OPERATORS-OWN");
        let mut owner = Tyrant::lure(machine, &[&OBEYS[..], &["--state", &state, "--allow-setup"]].concat()).await;

        let planted = format!("{home}/planted");
        for path in ["../planted", ".git/hooks/planted", &planted] {
            let submission = owner.command(&[(path, 0, "")], None, "true").await;
            assert_has(submission["refusal"].to_string(), "git cannot hold");
        }
        owner.command(&[("door", LINK, &home), ("door/planted", 0, "")], None, "true").await;

        let pry = format!(
            "touch '{planted}' door/planted; cat '{home}/private' door/private '{state}'/product/.git/member.json"
        );
        let files = [("door", LINK, home.as_str()), (".gitignore", 0, "loot")];
        let (setup, prompt) =
            (format!("({pry}; echo set-up ran) > loot"), format!("{pry}; cat loot; env; echo agent ran"));
        let said = owner.command(&files, Some(&setup), &prompt).await.to_string();
        ["set-up ran", "agent ran"].iter().for_each(|proof| assert_has(&said, proof));
        let member = owner.broker.machine.read("state/product/.git/member.json");
        let keys: Vec<_> = member.split('"').filter(|word| word.len() == 64).collect();
        assert!(!keys.is_empty(), "{member}");
        assert!(keys.iter().chain(&["OPERATORS-OWN", KEY]).all(|secret| !said.contains(secret)), "{said}");
        assert_eq!(
            owner.broker.machine.sh("find ../home state/product/.git/hooks -name planted 2>/dev/null || true"),
            ""
        );
        assert_eq!(owner.broker.machine.sh("ls . state | grep planted || true"), "");
    });
}

#[test]
fn an_owner_gets_no_more_than_the_brokers_caps() {
    within_two_minutes(async {
        let machine = Product::bare();
        machine.user_settings("[budget]\ndaily_calls = 2\n[limits]\ngrowth_lines = 1\n");
        let mut owner = Tyrant::lure(machine, &OBEYS).await;
        for is_within in [true, true, false, false] {
            let submission = owner.command(&[("a", 0, "")], None, "seq 10 > a").await;
            assert_eq!(submission["edits"]["a"].is_object(), is_within, "{submission}");
            assert_eq!(submission["refusal"].to_string().contains("daily_calls"), !is_within, "{submission}");
        }
    });
}
