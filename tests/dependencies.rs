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
fn a_new_dependency_is_fetched_once_checked_offline_listed_and_there_for_the_next_change() {
    let registry = Model::start(|_, _| Answer::Raw(200, "", "a package".into()));
    in_each_tier(
        || fetching(&registry, &registry),
        |product| {
            let before = registry.requests().len();
            product.ok(PADS);
            assert_eq!(registry.requests().len(), before + 1);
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
