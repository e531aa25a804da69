// The views. Each asks for what it shows; a report holds the answers to the same lines, which `report/mod.rs` lists.

const chosen = { search: null, before: null };
const runLink = (run, text = run) => (canAsk(`run show ${run}`) ? h("button.id", { "data-run": run }, text) : h("span.id", text));
const spent = ({ calls, leased, usd, known_usd }) =>
  usd != null && (calls || !leased) ? dollars(usd) : known_usd ? `over ${dollars(known_usd)}` : "unknown";

function gain({ from, to, measure }) {
  const share = Math.abs((to - from) / from);
  const relative = Number.isFinite(share) && `${to > from ? "+" : "−"}${figure(share * 100, "output", 3)}%`;
  return { span: `${figure(from, measure)} → ${figure(to, measure)}`, relative };
}

function headline({ last_24h: day, last_30d: month, progress, needs }) {
  const [period, name] = Object.values(day.runs).some(Boolean) || !month.accepted ? [day, "24 hours"] : [month, "30 days"];
  const runs = Object.values(period.runs).reduce((sum, count) => sum + count);
  const best = period.gains > 0 && progress.find(search => search.to != null);
  const tile = (title, value, note, tone = "") => h(`section.card.figure.${tone}`, h("h3", title), h("strong", value), h("small", note));
  const each = period.per_change.usd ? `, ${dollars(period.per_change.usd)} a change` : "";
  const blockers = needs.filter(need => need.blocks).length;
  const unchecked = period.accepted - period.proven;
  return h(
    "div.figures",
    tile(`Accepted in ${name}`, counted(period.accepted, "change"), `from ${counted(runs, "run")}${period.undone ? `; ${period.undone} undone` : ""}`),
    best
      ? tile(`Proved on ${best.goal} so far`, gain(best).relative || gain(best).span, `${best.metric} ${gain(best).span}`, "good")
      : tile("Proved", period.accepted ? `${period.proven} of ${period.accepted}` : "Nothing yet", unchecked ? `${unchecked} unchecked` : "by gates or fresh measurements", period.proven ? "good" : ""),
    tile(`Cost in ${name}`, capital(spent(period)), `${counted(period.calls, "paid call")}${each}${period.leased ? `; brokers paid for ${whole(period.leased)} more` : ""}`),
    tile("Needs you", needs.length ? counted(needs.length, "thing") : "Nothing", blockers ? "work is held up" : "no work is held up", blockers ? "bad" : needs.length ? "warn" : ""),
  );
}

const needList = needs =>
  list(needs, "Nothing.", need => [
    h("div.grow", prose(/^[gp]\d/.test(need.message) ? need.message : capital(need.message)), h("small", prose(need.cure))),
    h(`span.pill.${need.blocks ? "bad" : "warn"}`, need.blocks ? "blocking" : need.kind),
  ]);

function spend({ last_24h: day, last_30d: month, caps }) {
  const against = (name, used, cap, show, isKnown = true) => {
    const share = cap ? used / cap : 1;
    const value = isKnown ? show(used) : used ? `over ${show(used)}` : "unknown";
    return meter(name, `${value} of ${show(cap)}`, [[share, share >= 1 ? "bad" : share > 0.8 ? "warn" : "good"]]);
  };
  return h(
    "div.meters",
    against("Calls, 24 hours", day.calls, caps.daily_calls, whole),
    against("Calls, 30 days", month.calls, caps.monthly_calls, whole),
    against("Tokens, 24 hours", day.known_tokens, caps.daily_tokens, compact, day.tokens != null),
    against("Money, 24 hours", day.known_usd, caps.daily_usd, dollars, day.usd != null),
  );
}

function scorecard({ scorecard: { parts, total, withheld }, last_30d: { evolution } }) {
  const scored = (name, score, note) => meter(name, score == null ? "–" : percent(score), score == null ? [] : [[score, "info"]], note);
  return h(
    "div.meters",
    parts.map(part => scored(capital(words(part.name)).replace("Safety", "Safety and"), part.score, part.basis)),
    total == null ? h("div", h("b", "No total"), h("br"), h("small", prose(capital(withheld)))) : scored(h("b", "Total"), total),
    scored("Evolution", evolution.score, `confidence ${percent(evolution.confidence)}`),
  );
}

function evidenceOf({ confirmation: it, proven, reason, stale }) {
  if (reason) return prose(reason);
  if (!it) return proven ? "The goal's gates failed before it, and pass with it" : "Nothing broke, but the goal itself is unchecked";
  const [low, high] = it.interval.map(value => figure(value, it.measure, 3));
  const span = gain({ from: it.parent, to: it.candidate, measure: it.measure }).span;
  return `${it.metric} ${span}; gain ${low} to ${high} at 95%, on ${counted(it.pairs, "fresh pair")}${stale ? "; the code has moved on" : ""}`;
}

const changeList = changes =>
  list(changes, "No change has been accepted yet.", change => [
    runLink(change.run, change.id),
    h("div.grow", change.subject, h("small", evidenceOf(change), " · ", when(change.accepted))),
    pill(change.status !== "accepted" ? change.status : change.proven ? "proven" : "unchecked"),
  ]);

async function overview(vitals) {
  const search = vitals.progress.find(it => it.goal === chosen.search) ?? vitals.progress[0];
  const [{ changes }, history] = await Promise.all([ask("change list --limit 50"), search && ask(`goal history ${search.goal}`)]);
  const option = it => h("option", { value: it.goal, selected: it === search }, `${it.goal}: ${it.text.slice(0, 40)}`);
  const onchange = event => show((chosen.search = event.target.value));
  const searches = search && (vitals.progress.length > 1 ? h("select", { onchange, "aria-label": "Goal" }, vitals.progress.map(option)) : `${search.goal}: ${search.text}`);
  const sinks = vitals.sinks.filter(sink => sink.count);
  return [
    vitals.why && h("p.soft", prose(capital(vitals.why))),
    headline(vitals),
    h(
      "div.columns",
      h(
        "div.stack",
        vitals.needs.length > 0 && card("Needs you", null, needList(vitals.needs)),
        search && card([search.metric, h("small", ` · ${search.direction === "max" ? "higher" : "lower"} is better`)], searches, metricChart(history, search)),
        search && card("Lineage", "by generation; + combines gains", lineageChart(history)),
        card("Latest changes", changes.length > 0 && "open one for its diff and evidence", changeList(changes.slice(0, 5))),
      ),
      h(
        "div.stack",
        card("Spend against caps", null, spend(vitals)),
        card("Scorecard", "30 days", scorecard(vitals)),
        sinks.length > 0 && card("Worth a look", null, list(sinks, "", sink => [h("span.grow", sink.meaning), h("b.id", whole(sink.count))])),
      ),
    ),
  ];
}

async function changes() {
  const { changes } = await ask("change list --limit 50");
  return card("Changes", changes.length === 50 ? "the newest 50" : "open one for its diff and evidence", changeList(changes));
}

async function runs() {
  const { runs } = await ask(`run list --limit 50${chosen.before ? ` --before ${chosen.before}` : ""}`);
  const page = (text, before, isThere) => h("button", { disabled: !isThere, onclick: () => show((chosen.before = before)) }, text);
  const pages = isLive ? h("span.actions", page("Newest", null, chosen.before), page("Older", runs.at(-1)?.id, runs.length === 50)) : "the newest 50; runs.csv has them all";
  const row = run => [runLink(run.id), pill(run.status), run.goal, h("span.id", run.executor), when(run.started), prose(run.reason)];
  return card("Runs", pages, table(["Run", "Status", "Goal", "Executor", "Started", "Why"], runs, "Nothing has run yet.", row));
}

// Priority is one part of a goal's score, worth 1/50 a point. What one goal cannot gain, the other gives up.
async function overtake(goal, other) {
  if (other.components.pinned && !goal.components.pinned) return act(["goal", "pin", goal.goal]);
  const priority = it => Math.round(it.components.priority * 50);
  const wanted = priority(goal) + Math.floor((other.score - goal.score) * 50 + 1e-6) + 1;
  const set = (it, to) => ["goal", "prioritize", it.goal, "--floor=0", "--ceiling=100", `--priority=${Math.max(0, Math.min(100, to))}`];
  await act(set(goal, wanted), ...(wanted > 100 ? [set(other, priority(other) - (wanted - 100))] : []));
}

// It is made once, so that a refresh does not take away what is being typed.
const goalForm = h(
  "form",
  {
    async onsubmit(event) {
      event.preventDefault();
      const { text, gate, priority } = Object.fromEntries(new FormData(goalForm));
      const button = goalForm.querySelector("button");
      button.disabled = true;
      if (await act(["add-goal", `--priority=${priority}`, ...(gate.trim() ? [`--gate=${gate}`] : []), "--", text])) goalForm.reset();
      button.disabled = false;
    },
  },
  h("label", "What should be done", h("textarea", { name: "text", rows: 3, required: true })),
  h("label", "A command that passes once it is done (optional)", h("input", { name: "gate", placeholder: "cargo test --test dates", autocapitalize: "off", spellcheck: "false" })),
  h("label", "Priority, from 0 to 100", h("input", { name: "priority", type: "number", min: 0, max: 100, value: 50, required: true })),
  h("button.main", "Add goal"),
);

async function goals(vitals) {
  const [{ goals }, { goals: agenda }] = await Promise.all([ask("goal list --limit 200"), ask("goal forecast --limit 200")]);
  const button = (text, label, onclick, disabled = false) => h("button", { id: label, "aria-label": label, title: label, onclick, disabled }, text);
  const obstacle = ({ obstacle: it }) => (typeof it === "string" ? words(it) : Object.entries(it).map(([kind, about]) => (kind === "no_capacity" ? about[0] : `${words(kind)} ${about}`))[0]);
  const canPass = (it, other) => other && Boolean(it.obstacle) === Boolean(other.obstacle);
  const inTurn = (it, at) => [
    h("span.id.soft", it.goal),
    h("div.grow", it.text, h("small", it.components.pinned ? "Pinned" : `Priority ${Math.round(it.components.priority * 50)}`, it.obstacle && [" · waits: ", prose(obstacle(it))], it.at_risk && " · may miss its deadline")),
    isLive &&
      h(
        "span.actions",
        button("↑", `Move ${it.goal} up`, () => overtake(it, agenda[at - 1]), !canPass(it, agenda[at - 1])),
        button("↓", `Move ${it.goal} down`, () => overtake(agenda[at + 1], it), !canPass(it, agenda[at + 1])),
        button("Cancel", `Cancel ${it.goal}`, () => act(["goal", "cancel", it.goal])),
      ),
  ];
  const done = it => [
    h("span.id.soft", it.id),
    h("span.grow", firstLine(it.text)),
    pill(it.status),
    isLive && ["cancelled", "abandoned"].includes(it.status) && button("Resume", `Resume ${it.id}`, () => act(["goal", "resume", it.id])),
  ];
  const finished = goals.filter(it => !["open", "deferred", "disabled"].includes(it.status) && !agenda.some(open => open.goal === it.id));
  const idle = vitals.state === "stopped" && agenda.length > 0 && prose("no owner is running; `ascender auto` works on these");
  return h(
    isLive ? "div.columns" : "div",
    h("div.stack", card("In turn", idle, list(agenda, "There is no open goal.", inTurn)), finished.length > 0 && card("Finished", null, list(finished, "", done))),
    isLive && card("New goal", null, goalForm),
  );
}

async function fleet() {
  const [{ executors }, { peers, listening }] = await Promise.all([ask("executor status --no-probe"), ask("peer list --limit 200")]);
  const executor = it => [h("b", it.id), pill(it.state), it.model ?? it.adapter, whole(it.calls_24h), it.usd_24h == null ? "unknown" : dollars(it.usd_24h), prose(it.reason)];
  const peer = it => [[h("b", it.id), " ", it.name], pill(it.status), it.role, it.slots ? `${it.runs.length} of ${it.slots}` : null, it.labels.join(", "), when(it.last_seen)];
  return [
    card("Executors", "as the ledger knows them", table(["Executor", "State", "Kind", "Calls, 24 h", "Cost, 24 h", "Why"], executors, "There is no executor.", executor)),
    card(
      "Peers",
      listening.length ? `listening on ${listening.join(", ")}` : "not listening",
      table(["Peer", "Status", "Role", "Runs", "Labels", "Last seen"], peers, "No other machine has joined. `ascender peer invite` lets one.", peer),
    ),
  ];
}

async function agora() {
  const { proposals, open, referred } = await ask("portfolio agora-show");
  const row = ({ id, text, author, outcome, tally: { eligible, support, dissent, abstentions } }) => [
    h("span.id.soft", id),
    h(
      "div.grow",
      firstLine(text),
      bar([[support, "good"], [dissent, "bad"], [abstentions, ""]].map(([votes, tone]) => [votes / Math.max(eligible, 1), tone])),
      h("small", `By ${author} · ${support} for, ${dissent} against and ${abstentions} abstaining, of ${eligible}`),
    ),
    pill(outcome ?? "open"),
  ];
  return card("Agora", `${open} open, ${referred} referred`, list(proposals, "No candidate has proposed anything. Proposals are advice for later generations, and decide nothing.", row));
}

function sparkline(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const points = values.map((value, at) => `${2 + (at * 96) / (values.length - 1)},${high > low ? 19 - (17 * (value - low)) / (high - low) : 10}`);
  return values.length > 1 && s("svg.chart", { width: 100, height: 21, "aria-hidden": true }, s("polyline.level", { points: points.join(" ") }));
}

async function evidence({ outcomes, metrics, vitals, sources }) {
  const { observations } = await ask("metric history --limit 2000");
  const reading = it => (it.value == null ? h("span.soft", "missing: ", prose(it.missing)) : [h("b", figure(it.value)), it.stale && [" ", pill("stale")]]);
  const rates = it => it.rate != null && ` · ${figure(it.rate, "output", 3)} against the control's ${figure(it.control_rate, "output", 3)}, in ${counted(it.windows, "window")}`;
  const outcome = it => [
    h("span.id.soft", it.goal),
    h("div.grow", it.text, h("small", prose(capital(it.reason))), h("small", `${capital(words(it.contract.evidence_kind))} evidence`, rates(it), it.net_benefit_usd != null && ` · net benefit at least ${it.net_benefit_usd.toFixed(2)} USD`)),
    pill(it.status),
  ];
  const trend = name => sparkline(observations.filter(it => it.metric === name).map(it => it.value).reverse());
  const metric = it => [it.name, reading(it), trend(it.name), it.on_target != null && [`${figure(it.target)} `, pill(it.on_target ? "met" : "not_met")], when(it.at)];
  const vital = it => [[it.name, h("small", it.description)], reading(it), `${it.window.replace(/(\d)([a-z])/g, "$1 $2")} ago: ${it.before == null ? "unknown" : figure(it.before)}`];
  const source = it => [[it.id, h("small", it.location)], pill(it.status), words(it.kind), when(it.collected), prose(it.problem ?? it.suggested)];
  const activity = sources.flatMap(it => it.activity.slice(0, 10).map(item => ({ ...item, source: it.id })));
  return [
    card("Outcomes", "accepted is not the same as valuable", list(outcomes, "No goal has an outcome. `add-goal --outcome-measure` gives one.", outcome)),
    card("Outside metrics", "unattributed: nothing shows what moved them", table(["Metric", "Value", "Trend", "Target", "Read"], metrics, "There is none. `ascender add-metric` names one.", metric)),
    vitals.length > 0 && card("Your vitals", null, table(["Vital", "Value", "Before"], vitals, "", vital)),
    card("Sources", null, table(["Source", "Status", "Kind", "Read", "Note"], sources, "There is none. `ascender add-source` adds one.", source)),
    activity.length > 0 && card("Activity", "strangers wrote these titles", list(activity, "", it => [h("div.grow", it.title, h("small", `${it.source} · ${words(it.kind)} · `, when(it.at))), pill(it.state)])),
  ];
}

function runDetail(run) {
  const part = (title, ...body) => h("section", h("h3", title), body);
  const output = (title, text) => text && h("details", h("summary", title), listing(text));
  const cost = run.cost && (run.cost.usd == null ? "cost unknown" : dollars(run.cost.usd));
  const guardrail = it => [h("span.grow", `${it.held_out ? "Held out" : "Guardrail"}: ${it.metric} ${gain({ from: it.parent, to: it.candidate, measure: it.measure }).span}`)];
  const gate = it => [h("span.grow", h("code", it.name), it.tests && ` ${it.tests[0]} passed, ${it.tests[1]} failed`), pill(it.passed ? "passes" : "fails")];
  const checks = [...run.gates.map(gate), ...(run.confirmation?.guardrails ?? []).map(guardrail)];
  return h(
    "div.stack",
    h("div.row", h("h2", run.change ? `${run.change}, from ${run.id}` : run.id), h("span.grow", pill(run.status)), h("button", { onclick: () => dialog.close() }, "Close")),
    h("small", [`Goal ${run.goal}`, `generation ${run.generation}`, `by ${run.executor}`, `on ${run.parent.slice(0, 10)}`, cost].filter(Boolean).join(" · "), " · ", when(run.started)),
    part("What was established", h("p", prose(run.reason)), checks.length > 0 && list(checks, "", row => row)),
    run.reviews.length > 0 && part("Reviews", run.reviews.map(it => h("p", `${capital(it.role)}, ${words(it.stance)}: ${it.summary}`))),
    run.residuals.length > 0 && part("Open residuals", run.residuals.map(it => h("p", `${it.id}: `, prose(it.text)))),
    run.caveats.length > 0 && part("Caveats", run.caveats.map(caveat => h("p", prose(caveat)))),
    run.claim && part("What the executor says, unverified", h("p", run.claim)),
    part("Diff", run.diff ? listing(run.diff, true) : none("There is none, or it is no longer kept.")),
    output("The failing output", run.failing_output),
    output("The executor's output", run.executor_output),
  );
}

const VIEWS = { overview, changes, runs, goals, evidence, fleet, agora };

