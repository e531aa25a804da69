//! An owner that listens on loopback, and other machines that join it. No test here uses mDNS.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::unix::process::CommandExt;

use serde_json::Value;

use super::product::Running;
use super::{Product, wait_for};

pub struct Lab {
    running: Option<Running>,
    pub owner: Product,
    pub address: String,
}

/// A broker or a verifier.
pub struct Worker {
    pub running: Option<Running>,
    pub machine: Product,
    pub args: Vec<String>,
}

/// So that a test does not wait long for a lease to lapse.
pub const SHORT_LEASE: &str = "[fleet]\nlease = '4s'\n";

impl Lab {
    pub fn new(owner: Product) -> Self {
        let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut lab = Self { running: None, owner, address };
        lab.start();
        lab
    }

    pub fn start(&mut self) {
        let args = ["auto", "--interval", "100000", "--listen", &self.address];
        self.running = Some(self.owner.start_logged(&args));
        wait_for("the owner to listen", || self.owner.log().contains("listening on"));
    }

    pub fn kill(&mut self) {
        self.running.take().unwrap().kill();
    }

    pub fn invite(&self, role: &str, terms: &[&str]) -> String {
        let reply = self.owner.json(&[&["peer", "invite", "--role", role, "--address", &self.address], terms].concat());
        reply["ticket"].as_str().unwrap().into()
    }

    /// A machine on which this owner is `--remote lab`.
    pub fn remote(&self, role: &str) -> Product {
        let machine = Product::bare();
        machine.ok(&["peer", "join", &self.invite(role, &[]), "--name", "lab"]);
        machine
    }

    pub fn broker(&self, script: &str, more: &[&str]) -> Worker {
        Worker::new(Product::bare(), &[&["--join", &self.invite("broker", &[]), "--agent", script], more].concat())
    }

    pub fn peer(&self, id: &str) -> Value {
        let peers = self.owner.json(&["peer", "list"])["peers"].take();
        peers.as_array().unwrap().iter().find(|peer| peer["id"] == id).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_runs(&self, status: &str, count: usize) {
        wait_for(status, || self.owner.list("run", "status").iter().filter(|it| *it == status).count() >= count);
    }
}

impl Worker {
    /// Returns once it has joined.
    pub fn new(machine: Product, args: &[&str]) -> Self {
        let args = ["broker"].iter().chain(args).map(|arg| arg.to_string()).collect();
        let mut worker = Self { running: None, machine, args };
        worker.start();
        worker.wait_to_say("Working as");
        worker
    }

    pub fn start(&mut self) {
        self.running = Some(self.machine.start_logged(&self.args.iter().map(String::as_str).collect::<Vec<_>>()));
    }

    pub fn kill(&mut self) {
        self.running.take().unwrap().kill();
    }

    #[track_caller]
    pub fn wait_to_say(&self, words: &str) {
        wait_for(words, || self.machine.log().contains(words));
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> Option<i32> {
        let child = &mut self.running.as_mut().unwrap().0;
        wait_for("it to leave", || child.try_wait().unwrap().is_some());
        child.wait().unwrap().code()
    }
}

impl Product {
    pub fn start_logged(&self, args: &[&str]) -> Running {
        let log = File::create(self.base.path().join("log")).unwrap();
        Running(self.ascender(args).process_group(0).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// All that the last such command has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(self.base.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("a worker said:\n{}", self.machine.log());
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the owner said:\n{}", self.owner.log());
        }
    }
}
