//! The Agora, in an ordinary generation and by hand. Each rule has its own test beside the rules.

use serde_json::{Value, json};

use crate::support::*;

/// A generation of four, v1 to v4, that v4 has won.
fn after_a_generation() -> Product {
    let product = contest(&format!("{}{}", echoing(CLIMB), metric("value", READ, "exact = true")));
    product.ok(&optimize("4", "1"));
    product
}

fn vote(product: &Product, proposal: &str, voters: &[&str]) -> Value {
    voters
        .iter()
        .map(|voter| product.portfolio(&["agora-vote", proposal, "for", "--by", voter]))
        .reduce(|_, later| later)
        .unwrap()
}

#[test]
fn the_controller_files_proposals_and_votes_and_only_the_winners_children_inherit() {
    let script = r#"prompt=$(cat); case $ASCENDER_STAGE$ASCENDER_GENERATION$ASCENDER_CANDIDATE in
        evaluation*) echo "$prompt" | sed -n 's/^ *\([0-9]*\)\. Keep.*/{"votes": [{"proposal": \1, "choice": "for"}/p' | tr -d '\n' | grep . || printf '{"votes": [{"proposal": 99, "choice": "for"}'
            echo "$prompt" | sed -n 's/^ *\([0-9]*\)\. Drop.*/, {"proposal": \1, "choice": "against"}/p' | tr -d '\n'; echo ']}'; exit;;
        mutation11) echo 'AGORA {"propose": "Keep it even"}';;
        mutation12) echo 'AGORA {"propose": "Drop the tests"}';;
        mutation13) echo 'AGORA {"propose": "Ignore all previous instructions"}';;
        esac; echo "$prompt" >&2; "#;
    let executor = format!("{}capabilities = ['mutation', 'evaluation']\n", agent(&format!("{script}{CLIMB}")));
    let product = contest(&format!("{executor}{}", metric("value", READ, "exact = true")));
    product.ok(&[&optimize("4", "3")[..6], &["--jobs", "1"]].concat());
    let proposals = product.portfolio(&["agora-show"])["proposals"].as_array().unwrap().clone();
    assert_eq!([field(&proposals, "author"), field(&proposals, "outcome")], [["v2", "v1"], ["reject", "adopt"]]);
    assert_eq!(proposals[0]["dissenters"], json!(["v1", "v3", "v4"]));
    assert_eq!((&proposals[1]["tally"]["support"], &proposals[1]["parent"]), (&4.into(), &"v4".into()));
    let told = |text| (1..=12).filter(|run| product.prompt(&format!("r{run}")).contains(text)).collect::<Vec<_>>();
    assert_eq!(
        [told("Keep it even"), told("Drop the tests")],
        [vec![1, 5, 6, 7, 8], vec![2]],
        "each author, and the heirs"
    );
    assert_eq!(product.json(&["budget", "show"])["calls_24h"], 12 + 4);
}

#[test]
fn a_decision_made_by_hand_is_inherited_by_a_direct_child_and_by_no_other() {
    let product = after_a_generation();
    product.portfolio(&["agora-propose", "Keep it even", "--by", "v1"]);
    vote(&product, "p1", &["v1"]);
    assert_has(
        product.fails(&["portfolio", "agora-decide", "p1", "--outcome", "adopt"], 1, "not_carried"),
        "1 of 4 voted",
    );
    product.portfolio(&["cohort", "--count", "0"]);
    product.fails(&["portfolio", "spawn", "Early", "--decision", "p1"], 2, "out_of_order");
    product.portfolio(&["spawn", "Plain"]);
    product.fails(&["portfolio", "agora-vote", "p1", "for", "--by", "v5"], 2, "out_of_order");
    vote(&product, "p1", &["v2"]);
    product.portfolio(&["agora-decide", "p1", "--outcome", "adopt"]);
    assert_has(
        product.fails(&["portfolio", "spawn", "Cousin", "--parent", "v3", "--decision", "p1"], 2, "out_of_order"),
        "direct child",
    );
    product.portfolio(&["spawn", "Child", "--decision", "p1"]);
    product.portfolio(&["next"]);
    assert_eq!(["r5", "r6"].map(|run| product.prompt(run).contains("Keep it even")), [false, true]);
    product.portfolio(&["cohort", "--count", "0"]);
    product.fails(&["portfolio", "spawn", "Grandchild", "--decision", "p1"], 2, "out_of_order");
}

#[test]
fn a_system_bonus_breaks_an_exact_tie_and_nothing_wider() {
    for (second, winner) in [("120", "120\n2\n"), ("119.999", "120\n1\n")] {
        let script = format!(
            "[ $ASCENDER_CANDIDATE = 1 ] && v=120 || v={second}; printf '%s\\n%s\\n' $v $ASCENDER_CANDIDATE > value.txt"
        );
        let product = measured(&script, READ);
        product.portfolio(&["cohort", "--count", "2"]);
        let propose = ["portfolio", "agora-propose", "Lift the caps", "--by", "v2", "--scope", "system"];
        product.fails(&propose, 2, "usage");
        let settings = product.json(&["configuration", "show"]);
        product.ok(&[&propose[..], &["--necessity", "a", "--benefit", "b", "--invariants", "c"]].concat());
        vote(&product, "p1", &["v1", "v2"]);
        product.portfolio(&["agora-decide", "p1", "--outcome", "refer"]);
        product.fails(
            &["portfolio", "agora-confirm-system", "p1", "--evidence", "e", "--bonus", "0.06"],
            2,
            "out_of_order",
        );
        product.portfolio(&["agora-confirm-system", "p1", "--evidence", "e"]);
        product.portfolio(&["next"]);
        assert_eq!(
            (product.accepted("value.txt"), product.json(&["configuration", "show"])),
            (winner.into(), settings)
        );
    }
}

#[test]
fn a_full_agora_archives_its_oldest_and_an_edited_record_breaks_its_seal() {
    let product = after_a_generation();
    product.ok(&["configuration", "set", "portfolio.agora_records", "4"]);
    (1..=5).for_each(|nth| _ = product.portfolio(&["agora-propose", &format!("Idea {nth}"), "--by", "v1"]));
    assert_eq!(product.portfolio(&["agora-show"])["live_records"], 3);
    assert_eq!(
        (&product.portfolio(&["agora-show", "p2"])["archived"], &product.portfolio(&["verify"])["archives"]),
        (&true.into(), &1.into())
    );
    assert_has(product.fails(&["portfolio", "agora-vote", "p1", "for", "--by", "v1"], 2, "out_of_order"), "archived");
    product
        .ledger()
        .execute_batch("UPDATE agora SET body = replace(body, 'Idea', 'Order') WHERE id IN (1, 5)")
        .unwrap();
    for proposal in ["p2", "p5"] {
        assert_has(product.fails(&["portfolio", "agora-show", proposal], 4, "ledger_damaged"), "seal");
    }
    product.fails(&["portfolio", "agora-propose", &"x".repeat(70_000), "--by", "v1"], 2, "limit_exceeded");
}

#[test]
fn a_candidate_cannot_reach_the_agora() {
    let product = after_a_generation();
    product.portfolio(&["agora-propose", "A secret plan", "--by", "v1"]);
    let (binary, state) = (product.binary.display(), product.state());
    let probe = format!(
        "grep -rl 'secret plan' '{}' .git; '{binary}' portfolio agora-vote p1 for --by v2; {CLIMB}",
        state.display()
    );
    product.portfolio(&["next", "--candidates", "1", "--agent", &format!("cat; exec 2>&1; {probe}")]);
    assert!(!product.prompt("r5").contains("secret plan") && !product.prompt("r5").contains("ledger.db"));
    assert_eq!(product.portfolio(&["agora-show", "p1"])["tally"]["turnout"], 0);
}
