//! A broker's runs. Each is a question in its own ledger, so its own router picks the executor and holds it to this
//! machine's caps, and a finished one is on disk until the owner has it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ascender_actors::model::text::excerpt;
use ascender_actors::model::{
    Advice, Code, Digest, Errand, Event, Fault, Made, Purpose, Question, QuestionId, Result, Stage, State, Token,
    to_json,
};
use ascender_actors::ports::Artifacts;
use ascender_net::Identity;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Shop, blocking};
use crate::bases::Edits;
use crate::node::reply::BrokerNews;
use crate::peers::OverNet;
use crate::peers::wire::{self, Ask, Assignment, LARGEST_BLOB, LONGEST_LOG, Receipt, Submission, receive_json};

const AGAIN: Duration = Duration::from_millis(500);
/// Beyond its jobs: runs that wait for a slot, and results that wait for the owner.
const MOST_HELD: usize = 512;

pub struct Leases {
    shop: Arc<Shop>,
    jobs: u32,
    slots: Semaphore,
    /// Each with what calls it off.
    held: Mutex<HashMap<Token, CancellationToken>>,
    identity: Mutex<Option<Arc<Identity>>>,
    /// Why it last had no room, so that this is said once.
    full: Mutex<Option<String>>,
}

fn question(state: &State, token: Token) -> Option<(QuestionId, &Question)> {
    state.questions.iter().find(|(_, it)| it.purpose == Purpose::Lease(token)).map(|(id, question)| (*id, question))
}

impl Leases {
    pub fn new(shop: Arc<Shop>, jobs: u32) -> Self {
        let (held, identity, full) = Default::default();
        Self { shop, jobs, slots: Semaphore::new(jobs as usize), held, identity, full }
    }

    /// Takes up the results that an earlier process left.
    pub fn resume(self: &Arc<Self>, identity: Identity) {
        *self.identity.lock() = Some(identity.into());
        let purposes =
            self.shop.site.journal().read(|state| state.questions.values().map(|it| it.purpose).collect::<Vec<_>>());
        for purpose in purposes {
            if let Purpose::Lease(token) = purpose {
                self.take(token);
            }
        }
    }

    pub fn holding(&self) -> Vec<Token> {
        self.held.lock().keys().copied().collect()
    }

    pub fn is_running(&self) -> bool {
        self.shop.site.journal().read(State::is_asking)
    }

    /// Those that are in use count too.
    pub fn slots(&self) -> u32 {
        let (room, running) =
            (self.shop.site.room(), self.shop.site.journal().read(|state| state.spend.under_way().len()));
        let why = room.clone().err().filter(|_| running == 0);
        if let Some(why) = why.clone().filter(|why| self.full.lock().as_ref() != Some(why)) {
            self.shop.say(BrokerNews::Full { why: &why }, &format!("Taking no work: {why}"));
        }
        *self.full.lock() = why;
        room.unwrap_or(0).saturating_add(running as u64).min(self.jobs.into()) as u32
    }

    pub fn take(self: &Arc<Self>, token: Token) {
        let (mut held, dropped, me) = (self.held.lock(), CancellationToken::new(), self.clone());
        if held.contains_key(&token) || held.len() >= self.jobs as usize + MOST_HELD {
            return;
        }
        held.insert(token, dropped.clone());
        tokio::spawn(async move {
            if let Err(fault) = me.carry(token, dropped).await {
                me.shop.console.notice(&format!("lease {token}: {fault}"));
            }
            me.held.lock().remove(&token);
            me.shop.bell.notify_one();
        });
    }

    pub fn abandon(&self, token: Token) {
        self.held.lock().get(&token).into_iter().for_each(CancellationToken::cancel);
    }

    async fn carry(&self, token: Token, dropped: CancellationToken) -> Result<()> {
        let (site, journal) = (&self.shop.site, self.shop.site.journal());
        let mut slot = None;
        if journal.read(|state| question(state, token).is_none()) {
            let begin = async {
                slot = self.slots.acquire().await.ok();
                again_and_again(|| self.begin(token)).await
            };
            match dropped.run_until_cancelled(begin).await {
                Some(Ok(Some(question))) => {
                    journal.commit(vec![Event::QuestionAsked { question: question.into() }]).await?
                }
                None | Some(Ok(None)) => return Ok(()),
                Some(Err(fault)) => return self.hand_in(token, Submission::refusing(&fault), &dropped).await,
            }
        }
        let answered =
            || journal.until(|state| question(state, token).and_then(|(id, it)| Some((id, it.answer.clone()?))));
        let (id, answer) = loop {
            let pause = async {
                dropped.cancelled().await;
                let id = journal.read(|state| question(state, token).map(|(id, _)| id));
                id.into_iter().for_each(|id| site.stop(Errand::Question(id), "lost its lease"));
                sleep(AGAIN).await;
            };
            tokio::select! {
                answered = answered() => break answered,
                () = pause => {}
            }
        };
        drop(slot);
        self.shop.bell.notify_one();
        self.hand_in(token, self.submission(answer).unwrap_or_else(|fault| Submission::refusing(&fault)), &dropped)
            .await?;
        journal.commit(vec![Event::QuestionClosed { question: id }]).await?;
        site.sweep()
    }

    /// `None` if the lease has ended already.
    async fn begin(&self, token: Token) -> Result<Option<Question>> {
        let link = self.shop.link().await?;
        let mut stream = link.open().await.over_net()?;
        stream.send(&Ask::Fetch(token)).await.over_net()?;
        if !stream.receive::<bool>().await.over_net()? {
            return Ok(None);
        }
        let Assignment { workload, prompt, placement } = receive_json(&mut stream, LARGEST_BLOB).await?;
        let (tree, fetched) = self.shop.mirror.tree(&link, &workload).await?;
        let record = BrokerNews::Leased { run: placement.run, token, fetched_bytes: fetched };
        self.shop.say(
            record,
            &format!(
                "  {:<5} leased, as {token}; {} fetched",
                placement.run.to_string(),
                bytesize::ByteSize(fetched as u64)
            ),
        );
        let (tree, shop) = (self.shop.mirror.with(tree, workload.edits).await?, self.shop.clone());
        blocking(move || {
            // A set-up that fails does so here, before a call is reserved.
            shop.site.prepare(&workload.product)?.bases.get(&tree)?;
            let exhibits = vec![(String::new(), shop.site.store().put(prompt.as_bytes())?)];
            let question = Question::new(Purpose::Lease(token), Stage::Mutation, String::new(), tree);
            Ok(Some(Question { exhibits, placement: Some(placement), ..question }))
        })
        .await
    }

    fn submission(&self, answer: Result<Advice>) -> Result<Submission> {
        let (Advice::Mutation(made), store) = (answer?, self.shop.site.store()) else {
            return Err(Fault::internal("a lease made no files"));
        };
        let Made { attempt, trouble } = *made;
        Ok(Submission {
            edits: Edits::load(&store, attempt.candidate.map(|candidate| candidate.digest))?,
            log: excerpt(&store.text(attempt.log)?.unwrap_or_default(), LONGEST_LOG).into(),
            summary: attempt.summary,
            petitions: attempt.petitions,
            trouble: trouble.map(|verdict| verdict.reason),
            refusal: None,
        })
    }

    /// Until the owner has it, or has no use for it. Sending it twice does no harm.
    async fn hand_in(&self, token: Token, submission: Submission, dropped: &CancellationToken) -> Result<()> {
        let (payload, identity) = (to_json(&submission), self.identity.lock().clone().ok_or_else(Fault::interrupted)?);
        let signature = identity.sign(wire::SUBMISSION, &wire::statement(token, Digest::of(&payload)));
        let send = || async {
            let mut stream = self.shop.link().await?.open().await.over_net()?;
            stream.send(&Ask::Submit { token, signature: signature.into() }).await.over_net()?;
            let receipt = match stream.receive().await.over_net()? {
                Some(receipt) => receipt,
                // One that is too large is answered before all of it is sent.
                None => stream.send_blob(payload.as_bytes()).await.or(Ok(())).and(stream.receive().await).over_net()?,
            };
            if receipt == Receipt::Later {
                Err(Fault::new(Code::Network, "the owner is not ready for it", "wait"))
            } else {
                Ok(receipt)
            }
        };
        let outcome = match (
            dropped.run_until_cancelled(again_and_again(send)).await.unwrap_or(Ok(Receipt::Stale))?,
            submission.refusal,
        ) {
            (_, Some(why)) => format!("given back: {why}"),
            (Receipt::Refused(why), _) => format!("refused: {why}"),
            (Receipt::Recorded, _) => "recorded".into(),
            _ => "stale".into(),
        };
        self.shop.say(BrokerNews::Submitted { token, outcome: &outcome }, &format!("  lease {token}: {outcome}"));
        Ok(())
    }
}

impl Submission {
    fn refusing(fault: &Fault) -> Self {
        Self { refusal: Some(fault.message.clone()), ..Self::default() }
    }
}

async fn again_and_again<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    loop {
        match attempt().await {
            Err(fault) if fault.code == Code::Network => sleep(AGAIN).await,
            outcome => return outcome,
        }
    }
}
