//! Candidates that need something new, from a mock registry.

use serde_json::json;

use crate::support::*;

const ASKS: &str = "echo left-pad==1.3 >> requirements.txt";
const PADS: &[&str] = &["deliver", "Pad it", "--gate", "grep -q 'a package' out/left-pad", "--max-turns", "1"];

fn get(registry: &Model) -> String {
    format!("curl -fs --noproxy '' -p -x \"$HTTPS_PROXY\" {}", registry.url)
}

fn fetching(listed: &Model, used: &Model) -> Product {
    let host = listed.url.trim_start_matches("http://").trim_end_matches("/v1");
    let fetch = json!(format!("mkdir -p out; {} > out/left-pad", get(used)));
    let offline = format!("[[gate]]\nname = 'offline'\nrun = {}\n", json!(format!("! {}", get(listed))));
    let executor = agent(&format!("if test -e out/left-pad; then touch uses; else {ASKS}; fi"));
    Product::new(CALC, &format!("{offline}{executor}[dependencies]\nregistries = ['{host}']\nfetch = {fetch}\n"))
        .with_tools(&["curl"])
}

#[test]
#[ignore = "needs curl"]
fn a_new_dependency_is_fetched_checked_offline_listed_and_there_for_the_next_change() {
    let registry = Model::start(|_, _| Answer::Raw(200, "", "a package".into()));
    in_each_tier(
        || fetching(&registry, &registry),
        |product| {
            product.ok(PADS);
            assert_has(product.git(&["log", "-1", ACCEPTED]), "New dependencies:\n      left-pad==1.3");
            product.ok(&["deliver", "Use it", "--gate", "test -e uses -a -e out/left-pad", "--max-turns", "1"]);
            assert_eq!(product.git(&["diff", "--name-only", "main", ACCEPTED]), "requirements.txt\nuses\n");
        },
    );
}

#[test]
#[ignore = "needs curl"]
fn a_registry_that_is_not_listed_is_not_reached() {
    let [listed, other] = [(); 2].map(|()| Model::start(|_, _| Answer::Raw(200, "", "a package".into())));
    assert_has(
        fetching(&listed, &other).refuses(PADS),
        "could not fetch its dependencies from `dependencies.registries`",
    );
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn with_no_registry_the_setting_is_named() {
    assert_has(
        calc(ASKS).refuses(PADS),
        "`left-pad==1.3`, and nothing is fetched while `dependencies.registries` is empty",
    );
}

#[test]
fn cargos_cache_is_shown_even_if_this_is_its_first_use() {
    let product = Product::new(CALC, "[dependencies]\nregistries = ['registry.test']\n");
    std::fs::create_dir(product.home.join(".cargo")).unwrap();
    product.ok(&["sandbox", "--", "test -d $CARGO_HOME/registry"]);
}

#[test]
fn what_one_candidate_has_installed_does_not_judge_another() {
    let script = format!("{ASKS}; if test $ASCENDER_TURN = 2; then touch padded; {BREAK}; fi");
    let gate = "[[gate]]\nname = 'installed'\nrun = 'test ! -e out/calc.sh || ! grep -q 3 out/calc.sh'\n";
    let fetch = "[dependencies]\nregistries = ['registry.test']\nfetch = 'mkdir -p out; cp calc.sh out'\n";
    let product = Product::new(CALC, &format!("{gate}{}{fetch}", agent(&script)));
    product.refuses(&["deliver", "Pad it", "--gate", "test -e padded", "--max-turns", "2"]);
    assert_has(&product.list("run", "reason")[1], "the gate `installed`");
}

#[test]
#[ignore = "needs curl"]
fn a_registry_that_is_down_costs_no_turn() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let fetch = json!(format!("curl -fs --noproxy '' -p -x \"$HTTPS_PROXY\" http://{closed}"));
    let settings = format!("{TESTS}{}[dependencies]\nregistries = ['{closed}']\nfetch = {fetch}\n", agent(ASKS));
    let product = Product::new(CALC, &settings).with_tools(&["curl"]);
    assert_has(product.fails(PADS, 2, "setup_failed"), "the registry 127.0.0.1 cannot be reached");
    product.fails(PADS, 2, "setup_failed");
    assert_eq!(product.list("run", "id"), ["r1"]);
}
