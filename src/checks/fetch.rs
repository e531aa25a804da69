//! Fetches what a tree needs beyond the user's own commit: in the sandbox, and from the listed registries alone.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, thread};

use ascender_actors::model::{Charge, Code, CommandLine, Digest, Fault, Result, Tree};
use ascender_actors::ports::{Meter, Miss};
use tokio_util::sync::CancellationToken;

use super::Checks;
use crate::bases::{Base, Edits, Keep, Layer, is_manifest};
use crate::gateway::{Gateway, Tab};
use crate::node::runtime;
use crate::runner::Ran;
use crate::sandbox::{Grants, Workspace, package_caches};

/// A parent's, and those of the candidates beside it.
const KEPT: usize = 8;
/// These run none of a package's code and check what they store, so they alone may add to the user's own caches.
const TRUSTED: [(&str, &str, &str); 2] = [("Cargo.", "cargo", "fetch"), ("go.", "go", "mod download")];

/// No provider is behind this gateway.
struct Unmetered;

impl Meter for Unmetered {
    fn reserve(&self, _: Charge, _: Charge) -> Result<()> {
        Ok(())
    }

    fn settle(&self, _: Charge) -> Result<()> {
        Ok(())
    }
}

impl Checks {
    /// `None` if its manifests are the user's own, or no registry is listed.
    pub(super) fn fetch(
        &self,
        tree: &Tree,
        base: &Base,
        edits: &Edits,
        candidate: Option<&Layer>,
    ) -> Result<Result<Option<Arc<Layer>>, Miss>> {
        if self.settings.dependencies.registries.is_empty() {
            return Ok(Ok(None));
        }
        let committed = self.repository.differing(&tree.footing.0, &tree.commit.0)?;
        let changed: BTreeSet<_> =
            committed.iter().chain(edits.0.keys()).filter(|path| is_manifest(path.as_ref())).collect();
        if changed.is_empty() {
            return Ok(Ok(None));
        }
        // An installer may copy the sources too, so what one candidate has fetched serves no other.
        let asks = edits.0.keys().any(|path| is_manifest(path.as_ref()));
        let (key, candidate) = (
            Digest::of_json(&(&tree.footing, &tree.commit, tree.candidate.filter(|_| asks))),
            candidate.filter(|_| asks),
        );
        // Held throughout, so that the candidates of one parent fetch its own once.
        let mut known = self.fetched.lock();
        if let Some((_, layer)) = known.iter().find(|(other, _)| *other == key) {
            return Ok(Ok(Some(layer.clone())));
        }
        let base = base.with_fetched(None);
        let mut workspace = self.runner.sandbox().workspace(&base.stack(false, candidate, None))?;
        let own = self.settings.dependencies.fetch.as_ref().or(self.settings.product.setup.as_ref());
        let step = |path: &&String| {
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            let trusted = TRUSTED.iter().find(|(start, ..)| name.starts_with(start));
            (trusted.is_none(), trusted.map(|(_, tool, verb)| (*tool, *verb, folder.to_owned())))
        };
        // The trusted ones go first, while nothing has run that could stand in for them.
        for (_, trusted) in changed.iter().map(step).collect::<BTreeSet<_>>() {
            let (command, caches) = match (trusted, own) {
                (Some((tool, verb, folder)), _) => {
                    let line = format!(r#"test -d "./$0" || exit 0; cd "./$0" && {tool} {verb}"#);
                    (CommandLine::Direct(["sh", "-c", &line, &folder].map(String::from).into()), package_caches(tool))
                }
                (None, Some(command)) => (command.clone(), Vec::new()),
                (None, None) => {
                    let how = "has no way to install its dependencies: set `dependencies.fetch`".into();
                    return Ok(Err(Miss { how, output: String::new(), missing_program: false }));
                }
            };
            let ran = self.run_online(&command, caches, workspace.as_mut())?;
            if let Some(how) = ran.failure() {
                let how = format!("could not fetch its dependencies from `dependencies.registries`: that {how}");
                return Ok(Err(Miss { how, output: ran.output(), missing_program: false }));
            }
        }
        let (layer, output) =
            (self.bases.new_layer()?, Keep::Everything.select(&base, workspace.touched(&mut |_, _| false)?));
        layer.absorb(self.runner.sandbox(), workspace.as_mut(), output, &base.output_layers())?;
        known.truncate(KEPT - 1);
        known.push_front((key, layer.clone()));
        Ok(Ok(Some(layer)))
    }

    fn run_online(
        &self,
        command: &CommandLine,
        mut caches: Vec<PathBuf>,
        workspace: &mut dyn Workspace,
    ) -> Result<Ran> {
        let tab = Tab::new(Arc::new(Unmetered), None, self.settings.gateway.clone(), Box::new(|_| {}))?;
        let gateway = Gateway::new(tab.into(), None, self.settings.dependencies.registries.clone());
        let over = CancellationToken::new();
        caches.retain(|cache| cache.is_dir());
        // With a cache to write, no program may come from the candidate's own tree.
        let is_outside = |folder: &PathBuf| {
            folder.is_absolute() && !folder.canonicalize().is_ok_and(|it| it.starts_with(&self.repository.root))
        };
        let path = env::join_paths(env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(is_outside));
        let path = path.ok().and_then(|path| path.into_string().ok()).filter(|_| !caches.is_empty());
        let runtime = runtime()?;
        let entrance = {
            let _within = runtime.enter();
            gateway.open_door(self.runner.sandbox(), false)?
        };
        let ran = thread::scope(|scope| {
            let (over, _guard) = (over.clone(), over.drop_guard());
            scope.spawn(move || runtime.block_on(over.cancelled()));
            let command = self.runner.command(command, self.settings.product.setup_timeout).env(entrance.proxy_env());
            let command = command.env(path.map(|path| ("PATH", path))).env([("UV_NO_SYNC", "0".to_owned())]);
            command.grants(Grants { write: caches, door: Some(&entrance.door), ..Grants::default() }).run(workspace)
        })?;
        // That says nothing of the candidate.
        match gateway.unreached_host().filter(|_| ran.failure().is_some()) {
            Some(host) => Err(Fault::new(
                Code::SetupFailed,
                format!("the registry {host} cannot be reached"),
                "the same command resumes, with its candidates",
            )),
            None => Ok(ran),
        }
    }
}
