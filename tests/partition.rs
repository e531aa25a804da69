//! Three hosts on a bad network. They are namespaces joined by a bridge in a fourth, so no packet leaves the test.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::*;

const SYSTEM: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// A network namespace, which lasts as long as the process that holds it.
struct Host(Running);

impl Host {
    fn new() -> Self {
        let mut holder = Command::new("unshare");
        holder.env_clear().env("PATH", SYSTEM).args(["--net", "sleep", "900"]).process_group(0).stdin(Stdio::null());
        let host = Self(Running(holder.spawn().unwrap()));
        let own = fs::read_link("/proc/self/ns/net").unwrap();
        wait_for("a namespace", || fs::read_link(host.path()).unwrap() != own);
        host.sh("ip link set lo up");
        host
    }

    fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.0.0.id())
    }

    fn sh(&self, script: &str) {
        let mut command = Command::new("nsenter");
        command.env_clear().env("PATH", SYSTEM).arg(format!("--net={}", self.path())).args(["sh", "-ec", script]);
        Output::of(&mut command).expect(0);
    }

    fn plug_into(&self, switch: &Self, number: u8) {
        let id = self.0.0.id();
        switch.sh(&format!(
            "ip link add port{number} type veth peer name eth0 netns {id}; ip link set port{number} master lan up"
        ));
        self.sh(&format!("ip address add 10.9.0.{number}/24 dev eth0; ip link set eth0 up"));
        self.drop_packets("numgen random mod 10 == 0");
    }

    fn drop_packets(&self, which: &str) {
        let chain = format!("chain input {{ type filter hook input priority 0; iif eth0 {which} drop; }}");
        self.sh(&format!("nft flush ruleset; nft 'table inet faults {{ {chain}; }}'"));
    }

    /// Every `ascender` of that machine's runs here.
    fn house(&self, machine: Product) -> Product {
        let mut machine = machine.with_tools(&["nsenter"]);
        let wrapper = machine.base.path().join("bin/housed");
        machine.write_program(
            &wrapper,
            &format!("exec nsenter --net={} '{}' \"$@\"", self.path(), machine.binary.display()),
        );
        machine.binary = wrapper;
        machine
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_cohort_survives_loss_a_partition_a_killed_broker_and_an_owner_that_moves() {
    if !rustix::process::geteuid().is_root() {
        return cannot_run("network namespaces need root");
    }
    let (switch, hosts) = (Host::new(), [(); 3].map(|()| Host::new()));
    switch.sh("ip link add lan type bridge mcast_snooping 0; ip link set lan up");
    hosts.iter().zip(1..).for_each(|(host, number)| host.plug_into(&switch, number));

    let owner = hosts[0].house(contest(&(metric("value", READ, "") + "[fleet]\nlease = '6s'\n")));
    // From before the owner ever listened, so it has no address.
    let ticket = owner.json(&["peer", "invite", "--role", "broker", "--uses", "2"]);
    assert_eq!(ticket["addresses"], serde_json::json!([]));
    let listen = || owner.start_logged(&["auto", "--listen", "0.0.0.0:47000"]);
    let running = listen();
    let args = ["--join", ticket["ticket"].as_str().unwrap(), "--agent", &format!("sleep 1; {CLIMB}")];
    let [cut_off, mut doomed] = [1, 2].map(|host| Worker::new(hosts[host].house(Product::bare()), &args));
    wait_for("an advertisement", || cut_off.machine.ok(&["peer", "discover"]).stdout.contains("10.9.0.1:47000"));

    let _job = owner.start(&optimize("24", "1"));
    let handed_in = |worker: &Worker| worker.machine.log().matches("recorded").count();
    wait_for("work on both", || handed_in(&cut_off) > 0 && handed_in(&doomed) > 0);
    hosts[1].drop_packets("");
    wait_for("the lease to lapse", || owner.log().contains("heartbeats stopped"));
    hosts[1].drop_packets("numgen random mod 10 == 0");
    doomed.kill();
    let before = handed_in(&cut_off);
    wait_for("the partition to heal", || handed_in(&cut_off) > before);
    running.kill();
    assert_eq!(owner.list("change", "id"), [""; 0]);
    hosts[0].sh("ip address flush dev eth0; ip address add 10.9.0.9/24 dev eth0");
    let running = listen();
    wait_for("the winner", || !owner.list("change", "id").is_empty());
    assert_eq!(running.interrupt(), Some(130));

    let reply = owner.json(&["run", "list", "--limit", "0"]);
    let cohort =
        reply["runs"].as_array().unwrap().iter().filter(|run| run["cohort"] == "k1" && run["status"] != "interrupted");
    let mut places: Vec<_> = cohort.clone().map(|run| run["candidate"].as_u64().unwrap()).collect();
    places.sort();
    assert_eq!(places, (1..=24).collect::<Vec<_>>(), "{}", owner.log());
    let winners: Vec<_> = cohort.filter(|run| run["status"] == "accepted").cloned().collect();
    assert_eq!(field(&winners, "candidate"), ["24"]);
    owner.ok(&["verify"]);
}
