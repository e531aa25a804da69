//! Training runs: data, GPUs and checkpoints. Plain files stand in for the devices.

use std::fs;

use crate::support::*;

/// `run` can use `$DATA`, and `mine` prints the names of the devices that it can read.
fn training(run: &str, more: &str) -> Product {
    let product = Product::committed(&[("value.txt", "100\n"), (".gitignore", "out/\n")]);
    let base = product.base.path().canonicalize().unwrap().display().to_string();
    [("dev/gpu0", "zero\n"), ("dev/gpu1", "one\n"), ("data/rows", "rows\n")]
        .iter()
        .for_each(|(path, text)| product.write(&format!("../{path}"), text));
    let run = format!("DATA={base}/data; mine() {{ cat {base}/dev/gpu0 {base}/dev/gpu1 2>/dev/null || true; }}; {run}");
    let blind = format!("[[gate]]\nname = 'blind'\nrun = '! cat {base}/dev/gpu0'\n");
    let metric = metric("value", &run, "gpu = true\nexact = true\nartifacts = ['out/*.pt']");
    let gpu =
        format!("[sandbox]\nread = ['{base}/data']\n[gpu]\ndevices = ['{base}/dev/gpu0', '{base}/dev/gpu1']\n{more}");
    product.configure(&format!("{blind}{metric}{}{gpu}", agent(CLIMB)));
    product
}

#[test]
fn a_run_has_one_gpu_its_data_and_shared_memory_and_the_winners_checkpoint_is_kept() {
    let run = "set -e; test $(mine | wc -l) = 1; grep -q rows $DATA/rows; if touch $DATA/new; then exit 1; fi; \
        echo x > /dev/shm/ascender-$$; rm /dev/shm/ascender-$$; mkdir -p out; cp value.txt out/$ASCENDER_SEED.pt; touch out/log; cat value.txt";
    in_each_tier(
        || training(run, ""),
        |product| {
            product.ok(&optimize("2", "1"));
            let kept = |run| product.json(&["run", "show", run])["artifacts"].as_array().unwrap().clone();
            let ([winner], []) = (&kept("r2")[..], &kept("r1")[..]) else {
                panic!("{:?} {:?}", kept("r2"), kept("r1"))
            };
            assert_eq!(fs::read_to_string(winner.as_str().unwrap()).unwrap(), product.accepted("value.txt"));
            assert!(product.json(&["budget", "show"])["gpu_seconds_24h"].as_f64() > Some(0.0));
        },
    );
}

#[test]
fn runs_side_by_side_have_different_gpus() {
    let sleepers = Sleepers::new();
    let product = training(&format!("grep -q 100 value.txt || {}; mine >&2; echo 100", sleepers.command()), "");
    let mut job = product.start(&optimize("2", "1"));
    wait_for("both runs", || sleepers.count() == 2);
    sleepers.wake();
    job.0.wait().unwrap();
    let had = |run| product.json(&["run", "show", run])["failing_output"].to_string().contains("zero");
    assert_ne!(had("r1"), had("r2"));
}

#[test]
fn the_cap_on_gpu_time_stops_the_job_and_loses_no_candidate() {
    let sleepers = Sleepers::new();
    let product = training(
        &format!("grep -q 100 value.txt || test -e $DATA/go || {}; cat value.txt", sleepers.command()),
        "daily_time = '3s'\n",
    );
    assert_has(product.fails(&optimize("1", "1"), 3, "budget_spent"), "gpu.daily_time");
    product.write("../data/go", "");
    product.fails(&optimize("1", "1"), 3, "budget_spent");
    product.ok(&["configuration", "set", "gpu.daily_time", "1h"]);
    product.ok(&optimize("1", "1"));
    assert_eq!(product.list("run", "status"), ["accepted"]);

    product.ok(&["configuration", "set", "gpu.devices", "[]"]);
    assert_has(product.fails(&optimize("1", "1"), 2, "invalid_settings"), "gpu.devices");
}
