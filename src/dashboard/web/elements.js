// Elements and wording. Text only ever becomes a text node, so nothing that a user or an agent wrote can be markup.

function fill(element, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of (hasAttributes ? rest : [first, ...rest]).flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

// `h("p.soft", {title: "…"}, "text")`, and the same for SVG.
const maker = namespace => (selector, ...content) => {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.some(Boolean)) element.classList.add(...classes.filter(Boolean));
  return fill(element, content);
};
const h = maker("http://www.w3.org/1999/xhtml");
const s = maker("http://www.w3.org/2000/svg");

const words = name => String(name).replaceAll("_", " ");
const capital = text => text.charAt(0).toUpperCase() + text.slice(1);
const whole = number => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const compact = number => number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
const dollars = usd => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
const percent = share => `${Math.round(share * 100)}%`;
const firstLine = text => text.trim().split("\n")[0].slice(0, 200);

function figure(value, measure = "output", digits = 5) {
  const round = number => String(Number(number.toPrecision(digits)));
  if (measure === "time") return Math.abs(value) < 1 ? `${round(value * 1e3)} ms` : `${round(value)} s`;
  if (measure === "memory") return `${round(value / 2 ** 20)} MiB`;
  return Number.isInteger(value) && Math.abs(value) < 1e15 ? whole(value) : round(value);
}

function when(time) {
  const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return time && h("time", { datetime: time, title: time }, new Date(time).toLocaleString("en", style));
}

// Ascender's own messages put commands between backticks.
const prose = text => (text ?? "").split("`").map((part, index) => (index % 2 ? h("code", part) : part));

const TONES = {
  good: "accepted merged applied met ok ready connected active adopt passes proven outcome_verified real_user_value_verified",
  warn: "needs_approval waiting capped awaiting awaiting_outcome unresolved suggested concurrent_change draining refer unchecked stale adapter_required",
  bad: "blocked failed failing paused not_met withdrawn reverted fails",
  info: "running open queued dormant",
};
const tone = status => Object.keys(TONES).find(name => TONES[name].split(" ").includes(status)) ?? "";
const pill = status => h(`span.pill.${tone(status)}`, words(status));

const card = (title, aside, ...body) => h("section.card", h("div.title", h("h2", title), aside && h("small", aside)), body);
const none = text => h("p.soft", prose(text));
const list = (items, empty, row) => (items.length ? h("ul", items.map((item, at) => h("li.row", row(item, at)))) : none(empty));

function table(columns, items, empty, row) {
  const cells = item => row(item).map((cell, at) => h("td", { "data-label": columns[at] }, cell));
  const head = h("thead", h("tr", columns.map(name => h("th", { scope: "col" }, name))));
  return items.length ? h("table", head, h("tbody", items.map(item => h("tr", cells(item))))) : none(empty);
}

// Each part is a share and a tone.
const bar = parts => h("div.meter", parts.map(([share, tone]) => h(`i.${tone}`, { style: { width: percent(Math.min(share, 1)) } })));
const meter = (name, value, parts, note) =>
  h("div", h("div.row", h("span.grow", name), h("span.soft", value)), bar(parts), note && h("small", note));

function listing(text, isDiff) {
  const MOST_LINES = 3000;
  const lines = text.trimEnd().split("\n");
  const toneOf = line => (/^(@@|diff |--- |\+\+\+ )/.test(line) ? "info" : { "+": "good", "-": "bad" }[line[0]]);
  const cut = lines.length > MOST_LINES && h("span.warn", `${counted(lines.length - MOST_LINES, "more line")}: see \`ascender run show\``);
  return h("pre", { tabindex: 0 }, lines.slice(0, MOST_LINES).map(line => h(`span.${(isDiff && toneOf(line)) || ""}`, line)), cut);
}

