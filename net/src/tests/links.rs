use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::RngExt;
use tokio::net::UdpSocket;

use super::relay::relay;
use super::*;
use crate::tls::Credentials;
use crate::{Error, Proof, Secret};

fn closed(reason: &str) -> Error {
    Error::Closed { reason: reason.into() }
}

#[tokio::test]
async fn both_ends_know_each_other_and_either_opens_streams() {
    let listener = listener(patient());
    let (near, far) = connect(&dialer(PEER), &listener).await;
    assert_eq!((near.peer(), far.peer()), (key(OWNER), key(PEER)));
    assert_eq!(listener.addresses(), Ok(vec![near.remote_address()]));
    far.admit();
    let blob = noise(&mut StdRng::seed_from_u64(0), 5 << 20);
    for (from, to) in [(&near, &far), (&far, &near)] {
        let (mut opened, mut accepted) = streams(from, to).await;
        let (sent, received) = tokio::join!(opened.send_blob(&blob), accepted.receive_blob(blob.len()));
        assert!(sent.is_ok() && received.unwrap() == blob);
        opened.finish().await.unwrap();
        assert_eq!(accepted.receive::<u8>().await, Err(Error::Finished));
        accepted.send(&7u8).await.unwrap();
        assert_eq!(opened.receive().await, Ok(7u8));
    }
}

#[tokio::test]
async fn a_wrong_pin_is_refused() {
    let listener = listener(patient());
    let address = listener.local_address();
    assert_eq!(dialer(PEER).dial(key(STRANGER), &[address]).await.unwrap_err(), Error::WrongKey { address });
}

#[tokio::test]
async fn showing_a_key_without_holding_it_fails_on_either_side() {
    let credentials = |who| Credentials::new(&identity(who), VERSION).unwrap();
    let posing = |who| credentials(STRANGER).posing_as(&credentials(who));
    let impostor = Listener::presenting(&posing(OWNER), ([127, 0, 0, 1], 0).into(), patient()).unwrap();
    assert!(matches!(dial(&dialer(PEER), &impostor).await, Err(Error::WrongKey { .. })));

    let listener = listener(patient());
    assert!(dial(&Dialer::presenting(posing(PEER), patient()).unwrap(), &listener).await.is_err());
    assert_eq!(connect(&dialer(STRANGER), &listener).await.1.peer(), key(STRANGER));
}

#[tokio::test]
async fn the_right_address_wins_among_dead_wrong_and_malformed_ones() {
    let listener = listener(patient());
    let dead = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let wrong = Listener::bind(&identity(STRANGER), ([127, 0, 0, 1], 0).into(), VERSION, patient()).unwrap();
    let candidates = [
        dead.local_addr().unwrap().to_string(),
        wrong.local_address().to_string(),
        "no port".into(),
        listener.local_address().to_string(),
    ];
    // Spawned, which also shows that a dial may move between threads.
    let link = tokio::spawn(async move { dialer(PEER).dial(key(OWNER), &candidates).await }).await.unwrap();
    assert_eq!(link.unwrap().remote_address(), listener.local_address());
}

#[tokio::test]
async fn a_failed_dial_names_the_address() {
    let dead = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = dead.local_addr().unwrap();
    let dialer = Dialer::new(&identity(PEER), VERSION, Limits { handshake_timeout: BRIEF, ..patient() }).unwrap();
    let failure = dialer.dial(key(OWNER), &[address]).await.unwrap_err();
    assert_eq!(failure, Error::Unreachable(format!("no answer from {address}")));
    assert!(matches!(dialer.dial(key(OWNER), &[""; 0]).await, Err(Error::Unreachable(_))));
}

#[tokio::test]
async fn a_taken_port_and_senseless_limits_are_refused() {
    let first = listener(patient());
    let second = Listener::bind(&identity(OWNER), first.local_address(), VERSION, patient());
    assert!(matches!(second, Err(Error::Bind { kind: std::io::ErrorKind::AddrInUse, .. })));
    for limits in [
        Limits { frame_bytes: usize::MAX, ..patient() },
        Limits { idle_timeout: Duration::MAX, ..patient() },
        Limits { handshakes: 0, ..patient() },
    ] {
        assert!(matches!(Dialer::new(&identity(PEER), VERSION, limits), Err(Error::Setup(_))));
    }
}

#[tokio::test]
async fn a_version_mismatch_says_which_side_to_upgrade() {
    let listener = listener(patient());
    for (ours, advice) in [(VERSION - 1, "upgrade this machine"), (VERSION + 1, "upgrade the other machine")] {
        let failure = dial(&Dialer::new(&identity(STRANGER), ours, patient()).unwrap(), &listener).await.unwrap_err();
        assert_eq!(failure, Error::Version { ours, theirs: VERSION });
        assert!(failure.to_string().ends_with(advice));
    }
    assert_eq!(connect(&dialer(PEER), &listener).await.1.peer(), key(PEER), "neither reached the application");
}

#[tokio::test]
async fn a_proof_holds_for_its_secret_and_its_connection_only() {
    let (listener, dialer, secret) = (listener(patient()), dialer(PEER), Secret::from_bytes([9; 32]));
    let (first, second) = (connect(&dialer, &listener).await, connect(&dialer, &listener).await);
    assert_eq!(first.1.remote_address(), second.1.remote_address(), "one socket serves both");
    let proof = secret.prove(&first.0.binding());
    for ((near, far), holds) in [(first, true), (second, false)] {
        let (mut opened, mut accepted) = streams(&near, &far).await;
        opened.send(&proof).await.unwrap();
        let received: Proof = accepted.receive().await.unwrap();
        assert_eq!(secret.accepts(&far.binding(), &received), holds);
        assert!(!Secret::from_bytes([8; 32]).accepts(&far.binding(), &received));
    }
}

#[tokio::test]
async fn oversized_truncated_and_slow_frames_cost_only_their_stream() {
    let listener = listener(Limits { frame_timeout: BRIEF, ..patient() });
    let (near, far) = connect(&dialer(PEER), &listener).await;
    far.admit();
    for (bytes, ends, refusal) in [
        (&[0xff; 4][..], false, Error::FrameTooLarge { size: u32::MAX.into(), limit: 1 << 20 }),
        (&[0, 0, 0, 8, 1], true, Error::Truncated),
        (&[0, 0, 0, 8, 1], false, Error::SlowFrame(BRIEF)),
        (&[0], false, Error::SlowFrame(BRIEF)),
    ] {
        let (mut raw, _replies) = near.connection().open_bi().await.unwrap();
        raw.write_all(bytes).await.unwrap();
        if ends {
            raw.finish().unwrap();
        }
        assert_eq!(far.accept().await.unwrap().receive::<u64>().await, Err(refusal));
    }
    streams(&near, &far).await;
}

#[tokio::test]
async fn admission_lifts_the_limits_on_frames_and_streams() {
    let listener = listener(patient());
    let (near, far) = connect(&dialer(PEER), &listener).await;
    let ((mut opened, mut accepted), _second) = (streams(&near, &far).await, streams(&near, &far).await);
    assert!(tokio::time::timeout(BRIEF, near.open()).await.is_err());
    let large = "x".repeat(100_000);
    let receive = async {
        assert_eq!(accepted.receive::<String>().await, Err(Error::FrameTooLarge { size: 100_008, limit: 16 << 10 }));
        assert!(far.connection().stats().udp_rx.bytes < 50_000, "the window held the rest back");
        far.admit();
        accepted.receive::<String>().await
    };
    let (sent, received) = tokio::join!(opened.send(&large), receive);
    assert_eq!(sent.and(received), Ok(large));
    streams(&near, &far).await;
}

#[tokio::test]
async fn a_close_reason_reaches_whatever_the_other_side_is_doing() {
    let listener = listener(patient());
    let (near, far) = connect(&dialer(PEER), &listener).await;
    let (mut opened, mut accepted) = streams(&near, &far).await;
    opened.send("already here").await.unwrap();
    opened.finish().await.unwrap();
    far.close("revoked");
    assert_eq!(opened.receive::<u8>().await, Err(closed("revoked")));
    assert_eq!(near.closed().await, closed("revoked"));
    assert_eq!(near.open().await.unwrap_err(), closed("revoked"));
    assert_eq!(near.accept().await.unwrap_err(), closed("revoked"));
    assert_eq!(far.closed().await, Error::ClosedHere);
    assert_eq!(accepted.receive::<String>().await, Err(Error::ClosedHere));
}

#[tokio::test]
async fn what_was_finished_can_be_read_after_the_sender_closes() {
    let listener = listener(patient());
    let (near, far) = connect(&dialer(PEER), &listener).await;
    let (mut opened, mut accepted) = streams(&near, &far).await;
    accepted.send("the ticket is spent").await.unwrap();
    accepted.finish().await.unwrap();
    far.close("refused");
    assert_eq!(near.closed().await, closed("refused"));
    assert_eq!(opened.send("again").await, Err(closed("refused")));
    assert_eq!(opened.receive::<String>().await.unwrap(), "the ticket is spent");
}

#[tokio::test]
async fn a_hostile_reason_is_made_short_and_printable() {
    let listener = listener(patient());
    let (near, far) = connect(&dialer(PEER), &listener).await;
    near.connection().close(0u32.into(), format!("\x1b[2J\n{}", "x".repeat(900)).as_bytes());
    assert_eq!(far.closed().await, closed(&format!(" [2J {}", "x".repeat(195))));
}

#[tokio::test]
async fn dropping_and_shutting_down_are_noticed() {
    let (listener, dialer) = (listener(patient()), dialer(PEER));
    for admit in [false, true] {
        let (near, far) = connect(&dialer, &listener).await;
        if admit {
            far.admit();
        }
        drop(far);
        assert_eq!(near.closed().await, closed(""));
    }
    let (_near, far) = connect(&dialer, &listener).await;
    dialer.shut_down("drained").await;
    assert_eq!(far.closed().await, closed("drained"));
    let (near, _far) = connect(&dialer, &listener).await;
    listener.shut_down("stopping").await;
    assert_eq!(near.closed().await, closed("stopping"));
    assert!(listener.accept().await.is_none());
}

#[tokio::test]
async fn a_quiet_link_lives_and_a_partitioned_one_is_lost() {
    let idle_timeout = Duration::from_secs(2);
    let listener = listener(Limits { idle_timeout, ..patient() });
    let cut = Arc::new(AtomicBool::new(false));
    let is_cut = cut.clone();
    let path = relay(listener.local_address(), move |_, _| !is_cut.load(Ordering::Relaxed)).await;
    let near = dialer(PEER).dial(key(OWNER), &[path]).await.unwrap();
    let far = listener.accept().await.unwrap();
    tokio::time::sleep(idle_timeout + BRIEF * 5).await;
    streams(&near, &far).await;
    cut.store(true, Ordering::Relaxed);
    assert!(matches!(tokio::join!(near.closed(), far.closed()), (Error::Lost(_), Error::Lost(_))));
}

#[tokio::test]
async fn a_tenth_of_the_packets_may_be_lost() {
    let trial = |(seed, mut rng): (u64, StdRng)| async move {
        let (listener, blob) = (listener(patient()), noise(&mut rng, 200_000));
        let mut lossy = async || {
            let mut rng = StdRng::from_rng(&mut rng);
            relay(listener.local_address(), move |_, _| rng.random_bool(0.9)).await
        };
        let old = Dialer::new(&identity(PEER), 1, patient()).unwrap().dial(key(OWNER), &[lossy().await]).await;
        assert_eq!(old.unwrap_err(), Error::Version { ours: 1, theirs: VERSION }, "seed {seed}");
        let near = dialer(PEER).dial(key(OWNER), &[lossy().await]).await.unwrap();
        let far = listener.accept().await.unwrap();
        far.admit();
        let (mut opened, mut accepted) = streams(&near, &far).await;
        let (sent, received) = tokio::join!(opened.send_blob(&blob), accepted.receive_blob(blob.len()));
        assert!(sent.is_ok() && received.unwrap() == blob, "seed {seed}");
    };
    seeds(8).map(trial).collect::<tokio::task::JoinSet<_>>().join_all().await;
}
