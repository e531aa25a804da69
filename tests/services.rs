//! Tests that need a server.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::{fs, thread};

use serde_json::json;

use crate::support::*;

fn service(run: &str, more: &str) -> String {
    format!("[[service]]\nname = 'db'\nrun = {}\n{more}\n", json!(run))
}

#[test]
fn a_service_is_ready_before_each_gate_has_data_of_its_own_and_is_gone_afterwards() {
    let sleepers = Sleepers::new();
    let run = format!("sleep 0.2; echo $ASCENDER_PORT >> $ASCENDER_DATA/port; exec {}", sleepers.command());
    let db = service(
        &run,
        "ready = 'test -s $ASCENDER_DATA/port'\nenv = { DB = '${ASCENDER_DATA}/port', AT = '$ASCENDER_PORT' }",
    );
    let gate = "[[gate]]\nname = 'served'\nrun = 'test \"$(cat $DB)\" = $AT'\n";
    let settings = format!("{TESTS}{gate}{db}{}", agent(&format!("test -s $DB && {FIX}")));
    in_each_tier(
        || Product::new(CALC, &settings),
        |product| {
            product.ok(DELIVER);
            assert_eq!((product.list("run", "status"), sleepers.count()), (vec!["accepted".into()], 0));
        },
    );
}

#[test]
fn a_service_that_fails_is_named_with_its_output_and_no_call_is_made() {
    for (run, why) in
        [("echo no disk; exit 3", "ended before it was ready"), ("echo no disk; sleep 600", "not ready within 1s")]
    {
        let product = Product::new(CALC, &format!("{TESTS}{}{}", service(run, "timeout = '1s'"), agent(FIX)));
        let said = product.fails(DELIVER, 2, "gate_red");
        [why, "`db`", "no disk"].into_iter().for_each(|part| assert_has(&said, part));
        assert_eq!(product.list("run", "id"), [""; 0]);
        assert_eq!(product.ok(&["sandbox", "--", "printf", "still here"]).stdout, "still here");
    }
    let product = calc(FIX);
    product.write("ascender.toml", service("", ""));
    assert_has(product.fails(&["configuration", "accept"], 2, "invalid_settings"), "the service `db` needs a command");
}

#[test]
fn a_gate_can_require_that_the_program_starts_and_answers() {
    let files = [CALC, &[("server.sh", ". ./calc.sh; double 2 > $TMPDIR/$ASCENDER_PORT; sleep 600\n")]].concat();
    let gate = "[[gate]]\nname = 'answers'\nstart = 'sh server.sh'\nrun = 'grep -q 4 $TMPDIR/$ASCENDER_PORT'\n";
    let script = format!("{FIX}; test $ASCENDER_TURN = 2 || echo 'exit 1' > server.sh");
    let product = Product::new(&files, &format!("{gate}{}", agent(&script)));
    product.ok(DELIVER);
    assert_eq!(product.list("run", "status"), ["rejected", "accepted"]);
    assert_has(&product.list("run", "reason")[0], "`answers` ended before it was ready");
}

#[test]
fn skipped_tests_are_reported() {
    let product = calc(FIX);
    product.write("tests/cases.sh", "check doubles 8 double 4\ncount=2; echo 'ok 2 - stores # SKIP no database'\n");
    product.commit();
    assert_has(product.ok(DELIVER).stderr, "1 skipped");
    assert_has(product.json(&["run", "show", "r1"])["caveats"].to_string(), "skipped");
}

#[test]
#[ignore = "needs curl"]
fn only_a_forwarded_port_of_the_host_is_reached() {
    let [named, other] = [(); 2].map(|()| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                _ = stream.read(&mut [0; 1024]).and_then(|_| stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nthe host"));
            }
        });
        port
    });
    in_each_tier(
        || Product::new(CALC, &format!("[sandbox]\nforward = [{named}]\n")).with_tools(&["curl"]),
        |product| {
            let get = |port: u16| product.run(&["sandbox", "--", "curl", "-s", &format!("http://127.0.0.1:{port}")]);
            assert_eq!(get(named).expect(0).stdout, "the host");
            assert_eq!(get(other).expect(7).stdout, "");
        },
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_candidates_at_once_each_have_their_own_postgresql() {
    let bin = fs::read_dir("/usr/lib/postgresql").unwrap().flatten().last().unwrap().path().join("bin");
    let run = "initdb -D $ASCENDER_DATA -U app -A trust --no-sync && exec postgres -D $ASCENDER_DATA -p $ASCENDER_PORT -k $ASCENDER_DATA -F";
    let env = "env = { PGHOST = '127.0.0.1', PGPORT = '$ASCENDER_PORT', PGUSER = 'app', PGDATABASE = 'postgres' }";
    // Each executor waits for the other, and making the table would fail in a database that had one.
    let sleepers = Sleepers::new();
    let script = format!(
        "psql -c 'create table mine (id int)' && {{ {}; echo \"create table t (n int); insert into t values ($ASCENDER_CANDIDATE);\" > schema.sql; }}",
        sleepers.command()
    );
    let settings = format!("gate = []\n{}{}", service(run, &format!("ready = 'pg_isready -q'\n{env}")), agent(&script));
    let mut product = Product::committed(&[("schema.sql", ""), ("ascender.toml", &settings)]);
    product.prepend_path(&bin);
    product.ok(&["init"]);
    let gate = "psql -q -v ON_ERROR_STOP=1 -f schema.sql && test $(psql -At -c 'select count(*) from t') = 1";
    let mut job = product.start(&["deliver", "Store a row", "--gate", gate, "--candidates", "2", "--max-turns", "1"]);
    wait_for("both executors", || sleepers.count() == 2);
    sleepers.wake();
    assert!(job.0.wait().unwrap().success());
    for run in ["r1", "r2"] {
        assert_eq!(product.json(&["run", "show", run])["gates"][0]["passed"], true);
    }
}
