//! A ledger that was tampered with stops the owner, and `ledger recover` gets it going again.

use std::fs;

use crate::support::*;

fn with_a_change() -> Product {
    let product = Product::new(
        &[("value.txt", "100\n")],
        &format!("gate = []\n{}{}", agent(CLIMB), metric("value", READ, "exact = true")),
    );
    product.ok(&optimize("1", "1"));
    product
}

#[test]
fn an_edited_reordered_or_cut_off_ledger_stops_the_owner_until_it_is_recovered() {
    let at = "(SELECT min(seq) FROM events WHERE body LIKE '%call_reserved%')";
    for damage in [
        format!("UPDATE events SET body = replace(body, 'true', 'false') WHERE seq = {at}"),
        format!("CREATE TEMP TABLE old AS SELECT * FROM events WHERE seq IN ({at}, {at} + 1); DELETE FROM events WHERE seq IN (SELECT seq FROM old);
            INSERT INTO events SELECT (SELECT sum(seq) FROM old) - seq, body, hash, tag FROM old"),
        format!("DELETE FROM events WHERE seq >= {at}; DELETE FROM checkpoint"),
    ] {
        let product = with_a_change();
        let commit = product.git(&["rev-parse", ACCEPTED]);
        product.ledger().execute_batch(&damage).unwrap();
        let events = product.events();
        assert_has(product.fails(&["auto", "--cycles", "1"], 4, "ledger_damaged"), "ledger recover");
        product.fails(&optimize("1", "1"), 4, "ledger_damaged");
        assert_eq!(product.events(), events, "{damage}");

        let recovery = &product.json(&["ledger", "recover"])["recovery"];
        assert!(fs::exists(format!("{}/ledger.db", recovery["aside"].as_str().unwrap())).unwrap());
        assert_eq!(product.git(&["rev-parse", recovery["branch"].as_str().unwrap()]), commit);
        product.ok(&["verify"]);
        assert_eq!((product.list("goal", "text"), &product.json(&["budget", "show"])["calls_24h"]), (vec!["Raise it".into()], &50.into()));
        product.fails(&optimize("1", "1"), 3, "budget_spent");
        product.ok(&["budget", "set", "--daily-calls", "51", "--daily-tokens", "60000000", "--daily-usd", "21"]);
        product.ok(&optimize("1", "1"));
        assert_eq!(product.json(&["ledger", "recover"])["recovery"], serde_json::Value::Null);
    }
}

#[test]
fn damage_to_what_derives_from_the_events_loses_nothing() {
    let product = with_a_change();
    product.ledger().execute_batch("UPDATE checkpoint SET body = '{}'; DELETE FROM changes").unwrap();
    product.fails(&["check"], 4, "ledger_damaged");
    assert_eq!(product.json(&["ledger", "recover"])["recovery"]["events_lost"], false);
    assert_eq!(
        (product.list("change", "id"), &product.json(&["budget", "show"])["calls_24h"]),
        (vec!["c1".into()], &1.into())
    );
}

#[test]
fn any_file_of_the_state_can_be_lost_or_garbled() {
    for file in ["ledger.db", "head", "secrets/keys", "artifacts.db"] {
        for garbled in [false, true] {
            let product = with_a_change();
            let path = product.state().join(file);
            fs::remove_file(&path).unwrap();
            garbled.then(|| fs::write(&path, "garbage".repeat(999)).unwrap());
            product.ok(&["ledger", "recover"]);
            product.ok(&["verify"]);
            product.ok(&["init"]);
            product.ok(&["auto", "--cycles", "1"]);
            let (calls, lost) = (product.json(&["budget", "show"])["calls_24h"].clone(), file != "artifacts.db");
            assert_eq!(calls, if lost { 50 } else { 1 }, "{file}");
        }
    }
}
