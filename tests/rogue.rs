//! A broker that breaks the rules. It speaks the protocol from a copy of its own, which also pins the wire format.

use std::time::Duration;

use ascender_actors::model::{Digest, Role};
use ascender_net::{Dialer, Identity, Limits, Link, Proof, PublicKey, Stream, Ticket};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

const COMMAND: u32 = 0;
const ATTEND: u32 = 2;
const SYNC: u32 = 4;
const SUBMIT: u32 = 5;

#[derive(Debug, PartialEq, Deserialize)]
enum Receipt {
    Recorded,
    Later,
    Stale,
    Refused(String),
}

struct Rogue {
    identity: Identity,
    link: Link,
    attending: Stream,
    _dialer: Dialer,
}

async fn dial(ticket: &Ticket, version: u32) -> (Identity, Dialer, ascender_net::Result<Link>) {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).unwrap();
    let identity = Identity::from_secret(&seed);
    let dialer = Dialer::new(&identity, version, Limits::default()).unwrap();
    let link = dialer.dial(ticket.owner(), ticket.addresses()).await;
    (identity, dialer, link)
}

impl Rogue {
    async fn join(lab: &Lab) -> Self {
        let ticket: Ticket = lab.invite("broker", &[]).parse().unwrap();
        let (identity, _dialer, link) = dial(&ticket, PROTOCOL).await;
        let link = link.unwrap();
        let mut hello = link.open().await.unwrap();
        hello.send(&(true, "rogue\x1b[2J", Some(ticket.secret().prove(&link.binding())))).await.unwrap();
        let (_, _, role, ..): (u32, u32, Role, PublicKey, Duration) = hello.receive().await.unwrap();
        assert_eq!(role, Role::Broker);
        let mut attending = link.open().await.unwrap();
        attending.send(&ATTEND).await.unwrap();
        attending.send(&(1_u32, Vec::<String>::new(), Vec::<u64>::new())).await.unwrap();
        Self { identity, link, attending, _dialer }
    }

    async fn lease(&mut self) -> u64 {
        let order = tokio::time::timeout(Duration::from_secs(40), self.attending.receive::<(u32, u64)>());
        order.await.unwrap().unwrap().1
    }

    async fn submit(&self, token: u64, payload: &str, signed: &str) -> Receipt {
        let statement = [&token.to_be_bytes()[..], &Digest::of(signed).0].concat();
        let signature: Vec<u8> = self.identity.sign("ascender submission", &statement).into();
        let mut stream = self.link.open().await.unwrap();
        stream.send(&(SUBMIT, token, signature)).await.unwrap();
        match stream.receive().await.unwrap() {
            Some(receipt) => receipt,
            None => {
                _ = stream.send_blob(payload.as_bytes()).await;
                stream.receive().await.unwrap()
            }
        }
    }
}

/// A gain, and these files besides.
fn gain_with(files: &[(&str, &str, &str)]) -> String {
    let file = |&(path, kind, content): &(&str, &str, &str)| {
        (path.to_string(), json!({ "kind": kind, "content": BASE64_STANDARD.encode(content) }))
    };
    let edits = Value::from_iter(files.iter().chain([&("value.txt", "plain", "200\n")]).map(file));
    json!({ "edits": edits }).to_string()
}

fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

fn lab() -> Lab {
    let settings = format!("gate = []\n[limits]\ndiff_bytes = '1 MiB'\n{}", metric("value", READ, ""));
    Lab::new(Product::new(&[("value.txt", "100\n")], &settings))
}

#[test]
fn edits_that_leave_the_tree_are_refused() {
    let lab = lab();
    let outside = lab.owner.home.display().to_string();
    let absolute = format!("{outside}/planted");
    let cases = [
        &[(".git/hooks/post-commit", "executable", "true")][..],
        &[("deep/.GIT/config", "plain", "")],
        &[("../planted", "plain", "")],
        &[("a/./../../planted", "plain", "")],
        &[(absolute.as_str(), "plain", "")],
        &[("door", "link", &outside), ("door/planted", "plain", "")],
        &[("value.txt/planted", "plain", "")],
        &[("ascender.toml", "plain", "")],
        &[("nul\0byte", "plain", "")],
        &[("", "plain", "")],
    ];
    block_on(async {
        let mut rogue = Rogue::join(&lab).await;
        let mut job = lab.owner.start(&optimize(&cases.len().to_string(), "1"));
        for files in cases {
            let (token, payload) = (rogue.lease().await, gain_with(files));
            assert_eq!(rogue.submit(token, &payload, &payload).await, Receipt::Recorded);
        }
        assert_eq!(job.0.wait().unwrap().code(), Some(1));
    });
    assert_eq!(lab.owner.list("change", "id"), [""; 0], "{:?}", lab.owner.list("run", "reason"));
    assert_eq!(lab.owner.sh("find .. -name planted -o -name post-commit"), "");
    assert!(!lab.owner.ok(&["peer", "list"]).stdout.contains('\x1b'));
}

#[test]
fn a_result_counts_once_and_only_under_its_own_token_and_signature() {
    let lab = lab();
    let mut job = None;
    block_on(async {
        let (good, huge) = (gain_with(&[]), gain_with(&[("huge", "plain", &"x".repeat(6 << 20))]));
        let mut stale = Vec::new();
        for (payload, signed, why) in [(&*good, "", "signature"), ("{", "{", "malformed"), (&huge, &huge, "diff_bytes")]
        {
            let mut rogue = Rogue::join(&lab).await;
            job.get_or_insert_with(|| lab.owner.start(&optimize("1", "1")));
            let token = rogue.lease().await;
            assert_has(format!("{:?}", rogue.submit(token, payload, signed).await), why);
            rogue.attending.send(&(0_u32, Vec::<String>::new(), Vec::<u64>::new())).await.unwrap();

            stale.push((rogue, token));
        }
        let mut honest = Rogue::join(&lab).await;
        let token = honest.lease().await;
        for (rogue, old) in &stale {
            assert!(*old < token);
            for token in [*old, token] {
                assert_eq!(rogue.submit(token, &good, &good).await, Receipt::Stale);
            }
        }
        for _ in 0..2 {
            assert_eq!(honest.submit(token, &good, &good).await, Receipt::Recorded);
        }
    });
    lab.wait_for_runs("accepted", 1);
    assert_eq!(lab.owner.list("change", "id"), ["c1"]);
}

#[test]
fn strangers_and_brokers_get_no_further_than_they_may() {
    let lab = lab();
    block_on(async {
        let ticket: Ticket = lab.invite("operator", &[]).parse().unwrap();
        assert_has(dial(&ticket, PROTOCOL + 1).await.2.err().unwrap().to_string(), "upgrade");
        let ((_, _first, first), (_, _second, second)) = (dial(&ticket, PROTOCOL).await, dial(&ticket, PROTOCOL).await);
        let (first, second) = (first.unwrap(), second.unwrap());
        // A proof that was overheard on one link is no use on another.
        for (link, proof) in [(&second, Some(ticket.secret().prove(&first.binding()))), (&first, None::<Proof>)] {
            let mut hello = link.open().await.unwrap();
            hello.send(&(false, "stranger", proof)).await.unwrap();
            assert_eq!(hello.receive::<(u32, String, String)>().await.unwrap().0, 1);
        }

        let rogue = Rogue::join(&lab).await;
        let mut files = rogue.link.open().await.unwrap();
        files.send(&(SYNC, [0_u8; 32], None::<[u8; 32]>)).await.unwrap();
        assert!(!files.receive::<bool>().await.unwrap());
        let mut command = rogue.link.open().await.unwrap();
        command.send(&(COMMAND, vec!["events"], Vec::<u8>::new())).await.unwrap();
        assert_has(rogue.link.closed().await.to_string(), "does not allow that");
    });
    assert_eq!(lab.owner.list("peer", "role"), ["broker"]);
}

#[test]
fn an_honest_broker_carries_on_through_a_flood_and_bad_frames() {
    let lab = lab();
    let ticket: Ticket = lab.invite("broker", &[]).parse().unwrap();
    let proposes = r#"yes 'AGORA {"propose": "Raise it in tens"}' | head -n 50"#;
    let _honest = lab.broker(&format!("{CLIMB}; {proposes}"), &[]);
    let mut job = lab.owner.start(&optimize("2", "1"));
    block_on(async {
        let lax = Limits { frame_bytes: 8 << 20, ..Limits::default() };
        let dialer = Dialer::new(&Identity::from_secret(&[7; 32]), PROTOCOL, lax).unwrap();
        let mut silent = Vec::new();
        for _ in 0..300 {
            silent.extend(dialer.dial(ticket.owner(), ticket.addresses()).await);
        }
        for frame in [vec![1_u8; 2 << 20], Vec::new()] {
            let link = dialer.dial(ticket.owner(), ticket.addresses()).await.unwrap();
            _ = link.open().await.unwrap().send(&frame).await;
            silent.push(link);
        }
        assert!(silent.len() > 256);
        for link in silent {
            // Keep-alives would hold it open for ever.
            tokio::time::timeout(Duration::from_secs(60), link.closed()).await.expect("the owner kept a stranger");
        }
    });
    assert!(job.0.wait().unwrap().success());
    assert_eq!(lab.owner.list("peer", "id"), ["m1"]);
    let proposals = lab.owner.log().matches(" proposes ").count();
    assert!((1..10).contains(&proposals), "{proposals} proposals");
}

#[test]
fn a_truncated_or_stalled_submission_holds_nobody_up() {
    let lab = Lab::new(for_brokers());
    block_on(async {
        let mut rogue = Rogue::join(&lab).await;
        let mut job = lab.owner.start(&optimize("1", "1"));
        let token = rogue.lease().await;
        let begin = async || {
            let mut stream = rogue.link.open().await.unwrap();
            stream.send(&(SUBMIT, token, vec![0_u8; 64])).await.unwrap();
            assert_eq!(stream.receive::<Option<Receipt>>().await.unwrap(), None);
            // A blob's length, with none of its bytes.
            stream.send(&1_000_u64).await.unwrap();
            stream
        };
        let mut truncated = begin().await;
        truncated.finish().await.unwrap();
        assert!(truncated.receive::<Receipt>().await.is_err());
        let mut stalled = begin().await;
        rogue.attending.send(&(0_u32, Vec::<String>::new(), Vec::<u64>::new())).await.unwrap();

        let _honest = lab.broker(CLIMB, &[]);
        while job.0.try_wait().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let ended = tokio::time::timeout(Duration::from_secs(60), stalled.receive::<Receipt>());
        assert!(ended.await.expect("the owner waits for ever").is_err());
    });
    assert_eq!(lab.owner.list("run", "executor"), ["m2"]);
    assert_eq!(lab.owner.accepted("value.txt"), "111\n");
}
