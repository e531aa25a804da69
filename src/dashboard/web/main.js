// Asking, showing and keeping up to date.

const $ = selector => document.querySelector(selector);
const frozen = JSON.parse($("#replies").textContent);
const isLive = frozen === null;
const dialog = $("dialog");
const POLL = 1500;
// Windows move and credit goes stale with no event to say so.
const STALE_AFTER = 60e3;

async function send(args) {
  const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
  const lost = () => Promise.reject(new Error("The dashboard has stopped, so this page is out of date. `ascender dashboard` starts it again."));
  const response = await fetch("command", { method: "POST", headers, body: JSON.stringify(args) }).catch(lost);
  if (!response.ok) throw new Error(capital(await response.text()));
  const reply = await response.json();
  if (!reply.ok) throw new Error(`${capital(reply.error.message)}; ${reply.error.hint}.`);
  return reply;
}

const canAsk = line => isLive || line in frozen;
const ask = async line => (isLive ? send(line.split(" ")) : frozen[line]);

let isLost = false;
function complain(error) {
  $("#trouble").hidden = !error;
  $("#trouble").replaceChildren(...prose(error?.message));
}

async function act(...commands) {
  try {
    for (const args of commands) await send(args);
    complain(null);
    await show();
    return true;
  } catch (error) {
    complain(error);
    $("#trouble").scrollIntoView({ block: "nearest" });
    return false;
  }
}

let [turn, shown] = [0, {}];
async function show() {
  const [mine, name] = [++turn, Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "overview"];
  const vitals = await ask("vitals");
  // Making a view moves the goal form into it, which takes the focus away.
  const focused = document.activeElement;
  const view = await VIEWS[name](vitals);
  if (mine !== turn) return;
  document.title = `${vitals.needs.some(need => need.blocks) ? "! " : ""}${vitals.product} · Ascender`;
  $("#product").textContent = [vitals.product, vitals.base].filter(Boolean).join(" · ");
  $("#state").replaceChildren(isLive ? pill(vitals.state) : h("small", "Report of ", when(vitals.at)));
  $("nav").replaceChildren(...Object.keys(VIEWS).map(it => h("a", { href: `#${it}`, "aria-current": it === name && "page" }, capital(it))));
  $("main").replaceChildren(...[view].flat().filter(Boolean));
  $("main").dataset.view = name;
  (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
}

// Only the ledger's length is polled. A slow refresh earns a longer rest, so an open page never crowds out the work.
async function follow() {
  const start = Date.now();
  try {
    if (!document.hidden || !shown.at) {
      const { events, owner_running } = await ask("report status");
      const version = `${events} ${owner_running}`;
      const isChoosing = document.activeElement.matches("select") || (goalForm.contains(document.activeElement) && goalForm.elements.text.value) || !getSelection().isCollapsed;
      if (!isChoosing && (version !== shown.version || start - shown.at > STALE_AFTER)) {
        await show();
        shown = { version, at: start };
      }
      if (isLost) complain(null);
      isLost = false;
    }
  } catch (error) {
    complain(error);
    isLost = true;
  }
  setTimeout(follow, Math.max(POLL, 5 * (Date.now() - start)));
}

addEventListener("click", async ({ target }) => {
  const run = target.closest("[data-run]")?.dataset.run;
  if (target === dialog && getSelection().isCollapsed) dialog.close();
  if (!run || !canAsk(`run show ${run}`)) return;
  dialog.replaceChildren(await ask(`run show ${run}`).then(runDetail, error => none(error.message)));
  dialog.showModal();
});
addEventListener("hashchange", () => show().catch(complain));
$("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
});
if (isLive) follow();
else show().catch(complain);
