//! Any program as an executor: it gets the prompt on stdin, and edits the workspace.

use ascender_actors::model::text::{headline, last_lines};
use ascender_actors::model::{Call, Code, Fault, Refusal, Result, Status, Verdict};

use super::{Executors, Work};
use crate::bases::{Base, Edits, freeze};
use crate::sandbox::{Exit, Streams};
use crate::settings::Executor;

impl Executors {
    pub(super) fn run_command(&self, executor: &Executor, call: &Call, base: &Base) -> Result<Result<Work, Refusal>> {
        let command = executor.run.as_ref().ok_or_else(|| Fault::internal("a command executor has no command"))?;
        let env = [
            ("ASCENDER_STAGE", "mutation".into()),
            ("ASCENDER_RUN_ID", call.run.to_string()),
            ("ASCENDER_TURN", call.generation.to_string()),
            ("ASCENDER_GENERATION", call.generation.to_string()),
            ("ASCENDER_CANDIDATE", call.number.to_string()),
        ];
        let mut workspace = self.runner.sandbox().workspace(&base.stack(false, None, None))?;
        let prompt = Streams::Captured(call.prompt.as_bytes());
        let ran = self.runner.command(command, executor.timeout).env(env).streams(prompt).run(workspace.as_mut())?;

        let (edits, trouble) = match freeze(base, workspace.as_mut(), &self.limits)? {
            Ok(edits) => (edits, ran.failure().map(|how| Verdict::new(Status::Failed, format!("the executor {how}")))),
            Err(why) => (Edits::default(), Some(Verdict::new(Status::Rejected, why))),
        };
        // Only a command that printed nothing can be taken never to have started. Any other may have cost money.
        if edits.0.is_empty() && ran.finished.stdout.is_empty() && matches!(ran.finished.exit, Exit::Code(126 | 127)) {
            return Ok(Err(Refusal::Unfit(Fault::new(
                Code::MissingProgram,
                format!("the executor `{}` could not be started: {}", call.executor, headline(&ran.stderr(), 200)),
                "install the program, or add its folder to `sandbox.read` in ascender.toml; `ascender sandbox -- COMMAND` \
                 shows what it sees",
            ))));
        }
        Ok(Ok(Work {
            edits,
            trouble,
            summary: last_lines(&ran.stdout(), 10).into(),
            log: ran.output(),
            ..Work::default()
        }))
    }
}
