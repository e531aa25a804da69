//! The part of Ascender's source that it may never change. The running version's list is the one that counts.

/// With each module's parents, which could put another in its place.
pub const KERNEL: &[&str] = &[
    // What is built, and where it starts.
    "Cargo.toml",
    "Cargo.lock",
    "build.rs",
    "/.cargo/",
    "/rust-toolchain*",
    "/src/main.rs",
    "/src/cli/mod.rs",
    "/actors/src/lib.rs",
    // The launcher, and the road to it.
    "/src/launcher/",
    "/src/node/mod.rs",
    "/src/node/autonomous.rs",
    "/src/node/evolution.rs",
    "/src/node/inbox.rs",
    "/actors/src/owner/evolution.rs",
    // The guard and the sandbox.
    "/src/checks/mod.rs",
    "/src/checks/audition.rs",
    "/src/checks/bench.rs",
    "/src/checks/guards/",
    "/src/node/machinery.rs",
    "/src/checks/fetch.rs",
    "/src/gpus.rs",
    "/src/runner.rs",
    "/src/sandbox/",
    "/actors/src/verifier/mod.rs",
    "/actors/src/verifier/compare.rs",
    "/actors/src/verifier/flaky.rs",
    "/actors/src/verifier/screen.rs",
    // The ledger's authentication, and the peers'.
    "/src/ledger/mod.rs",
    "/src/ledger/chain.rs",
    "/src/ledger/copy.rs",
    "/src/ledger/keys.rs",
    "/src/ledger/verify.rs",
    "/net/",
    // Authority, the policy and the ceilings.
    "/src/node/configuration.rs",
    "/src/node/lineup.rs",
    "/src/node/request/mod.rs",
    "/src/node/request/access.rs",
    "/src/settings/*.rs",
    "/actors/src/model/mod.rs",
    "/actors/src/model/policy.rs",
    "/actors/src/model/rules.rs",
    "/actors/src/model/spend.rs",
    "/actors/src/owner/mod.rs",
    "/actors/src/owner/jobs.rs",
    "/actors/src/router/mod.rs",
    "/actors/src/router/meter.rs",
];

/// What a goal may change, less the kernel, unless it is a rebuild.
pub const USUAL_SCOPE: &[&str] = &["/src/", "/actors/src/", "/tests/", "/docs/", "/README.md", "/CHANGELOG.md"];

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::checks::guards::Globs;

    #[test]
    fn each_module_of_the_kernel_is_there_and_so_is_its_parent() {
        let kernel = Globs::new(&KERNEL.iter().map(|glob| glob.to_string()).collect::<Vec<_>>()).unwrap();
        for path in KERNEL.iter().filter(|glob| glob.contains("src/")).map(|glob| glob[1..].replace('*', "mod")) {
            let path = Path::new(&path);
            assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join(path).exists(), "{}", path.display());
            for folder in path.ancestors().skip(1).take_while(|folder| !folder.ends_with("src")) {
                assert!(kernel.covers(folder.join("mod.rs").to_str().unwrap()), "the parent of {}", path.display());
            }
        }
    }
}
