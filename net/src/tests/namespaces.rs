//! Discovery between two new network namespaces, joined by veth pairs and to nothing else. The test runs itself again
//! in each, and they vanish with their processes.

use std::io::{BufRead, BufReader, Write, stdin};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use super::*;
use crate::discovery::{advertise, browse, find};

const ROLE: &str = "ASCENDER_TEST_ROLE";
const OUTSIDE: &str = "ASCENDER_TEST_OUTSIDE";
const LONG: Duration = Duration::from_secs(30);
const QUIET: Duration = Duration::from_secs(3);

#[test]
#[ignore = "needs network namespaces"]
fn discovery() {
    let Ok(role) = env::var(ROLE) else { return assert!(isolated("seeker").status().unwrap().success()) };
    assert_ne!(namespace(), env::var(OUTSIDE).unwrap());
    ip("link set lo up");
    if role == "seeker" { seeker() } else { owner() }
}

fn namespace() -> String {
    fs::read_link("/proc/self/ns/net").unwrap().display().to_string()
}

fn isolated(role: &str) -> Command {
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env(ROLE, role).env(OUTSIDE, namespace());
    command.args(["--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "--exact", "tests::namespaces::discovery"]);
    command
}

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success(), "ip {arguments}");
}

/// Obeys one line at a time, and reports on standard error, which the test harness leaves alone.
fn owner() {
    eprintln!("done");
    let mut advertisement = None;
    for line in stdin().lines().map(Result::unwrap) {
        match line.split_once(' ') {
            Some(("ip", arguments)) => ip(arguments),
            Some(("advertise", bound)) => {
                advertisement = Some(advertise(key(OWNER), 7, bound.parse().unwrap()).unwrap())
            }
            _ => drop(advertisement.take()),
        }
        eprintln!("done");
    }
}

fn seeker() {
    let mut owner = isolated("owner").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut orders, mut reports) = (owner.stdin.take().unwrap(), BufReader::new(owner.stderr.take().unwrap()).lines());
    assert_eq!(reports.next().unwrap().unwrap(), "done");
    let mut tell = move |order: &str| {
        writeln!(orders, "{order}").unwrap();
        assert_eq!(reports.next().unwrap().unwrap(), "done");
    };
    for n in [1, 2] {
        ip(&format!("link add near{n} type veth peer name far{n} netns {}", owner.id()));
        ip(&format!("address add 10.0.{n}.1/24 dev near{n}"));
        ip(&format!("link set near{n} up"));
        tell(&format!("ip address add 10.0.{n}.2/24 dev far{n}"));
        tell(&format!("ip link set far{n} up"));
    }
    let at = |ips: &[&str]| ips.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 7)).collect::<Vec<_>>();

    tell("advertise 127.0.0.1");
    assert_eq!(browse(QUIET), Ok(vec![]));

    tell("advertise 10.0.2.2");
    assert_eq!(find(key(OWNER), LONG), Ok(at(&["10.0.2.2"])));
    assert_eq!(browse(QUIET), Ok(vec![(key(OWNER), at(&["10.0.2.2"]))]));
    assert_eq!(find(key(STRANGER), QUIET), Ok(vec![]));
    ip("link set near2 down");
    assert_eq!(browse(QUIET), Ok(vec![]), "nothing is said on the other interface");
    ip("link set near2 up");

    let browsing = thread::spawn(|| browse(QUIET * 2));
    thread::sleep(QUIET);
    tell("stop");
    assert_eq!(browsing.join().unwrap(), Ok(vec![]), "the goodbye withdraws what was heard");

    tell("advertise ::");
    let heard = browse(QUIET * 2).unwrap().remove(0).1;
    assert!(heard.iter().any(SocketAddr::is_ipv4));
    assert!(heard.iter().any(|address| matches!(address, SocketAddr::V6(address) if address.scope_id() != 0)));
    tell("stop");

    tell("advertise 0.0.0.0");
    assert_eq!(browse(QUIET * 2), Ok(vec![(key(OWNER), at(&["10.0.1.2", "10.0.2.2"]))]));
    tell("ip address del 10.0.1.2/24 dev far1");
    tell("ip address add 10.0.1.9/24 dev far1");
    let moved = vec![(key(OWNER), at(&["10.0.1.9", "10.0.2.2"]))];
    assert!((0..10).any(|_| browse(QUIET).unwrap() == moved));

    drop(tell);
    assert!(owner.wait().unwrap().success());
}
