use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::relay::stalling;
use super::*;
use crate::Error;

const SEATS: usize = 8;

fn cramped() -> Limits {
    Limits { handshakes: SEATS, unadmitted: SEATS, ..patient() }
}

async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.expect("the condition never held");
}

#[tokio::test]
async fn silent_links_displace_their_own_oldest_and_nobody_else() {
    let listener = listener(cramped());
    let member = connect(&dialer(PEER), &listener).await;
    member.1.admit();
    let joining = connect(&dialer(PEER), &listener).await;

    let (flooder, mut silent) = (dialer(STRANGER), Vec::new());
    for _ in 0..3 * SEATS {
        silent.push(connect(&flooder, &listener).await);
        assert!(listener.strangers().1 <= SEATS);
    }
    let (displaced, seated) = silent.split_at(2 * SEATS + 1);
    for (near, _) in displaced {
        assert_eq!(near.closed().await, Error::Busy);
    }
    let newcomer = connect(&dialer(PEER), &listener).await;
    for (near, far) in [&member, &joining, &newcomer, &seated[SEATS - 2]] {
        streams(near, far).await;
    }
}

#[tokio::test]
async fn endless_handshakes_and_noise_keep_nobody_out() {
    let listener = listener(cramped());
    let (path, flooder) = (stalling(listener.local_address()).await, dialer(STRANGER));
    let stall = |flooder: Dialer| async move { flooder.dial(key(OWNER), &[path]).await };
    let _flood: JoinSet<_> = (0..8 * SEATS).map(|_| stall(flooder.clone())).collect();
    until(|| listener.strangers().0 == SEATS).await;

    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for (_, mut rng) in seeds(100) {
        socket.send_to(&noise(&mut rng, 1200), listener.local_address()).await.unwrap();
    }
    let (near, far) = connect(&dialer(PEER), &listener).await;
    assert_eq!(far.peer(), key(PEER));
    streams(&near, &far).await;
    assert!(listener.strangers().0 <= SEATS);
}

#[tokio::test]
async fn a_stalled_handshake_gives_up_its_seat() {
    let listener = listener(Limits { handshake_timeout: BRIEF * 5, ..patient() });
    let path = stalling(listener.local_address()).await;
    let stalled = tokio::spawn(async move { dialer(STRANGER).dial(key(OWNER), &[path]).await });
    until(|| listener.strangers().0 == 1).await;
    stalled.abort();
    until(|| listener.strangers().0 == 0).await;
    assert_eq!(listener.strangers(), (0, 0));
}

#[tokio::test]
async fn only_an_admitted_link_outlives_the_admission_timeout() {
    let listener = listener(Limits { admission_timeout: BRIEF * 5, ..patient() });
    let dialer = dialer(PEER);
    let admit = async { listener.accept().await.inspect(Link::admit).unwrap() };
    let (near, far) = tokio::join!(dial(&dialer, &listener), admit);
    let (silent, _held) = connect(&dialer, &listener).await;
    assert_eq!(silent.closed().await, Error::NotAdmitted);
    streams(&near.unwrap(), &far).await;
}

#[tokio::test]
async fn an_honest_crowd_larger_than_the_lobby_all_gets_in() {
    let listener = listener(cramped());
    let address = listener.local_address();
    let join = |who| async move { dialer(who).dial(key(OWNER), &[address]).await };
    let crowd: JoinSet<_> = (10..40).map(join).collect();
    let mut admitted = Vec::new();
    let admit = async {
        while let Some(link) = listener.accept().await {
            link.admit();
            admitted.push(link);
        }
    };
    tokio::select! {
        links = crowd.join_all() => assert!(links.iter().all(Result::is_ok), "{links:?}"),
        () = admit => panic!("the listener stopped"),
    }
}
