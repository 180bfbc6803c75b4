// @ts-check
// The list of sessions, and which of them is on show.

/** @import { Agent, Summary } from "./api.js" */
import { Refusal, call, explain, follow, pause, statusOf } from "./api.js";
import { attach, focusDraft, offerSteering } from "./composer.js";
import { button, byId, el } from "./dom.js";
import { Transcript } from "./transcript.js";

/** @type {Agent[]} */
let agents = [];
/** The key of the session on show, or "" for none. Only the user changes it, so no text goes to another agent. */
let selected = "";
let reader = new AbortController();
/** The list's lines by key. They are updated in place, which keeps the focus. @type {Map<string, HTMLElement>} */
const lines = new Map();
let refreshes = 0;

// A click can put another button under the pointer, which the rest of a double click must not press.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
addEventListener("resize", revealSelected);

/** @param {unknown} error */
function complain(error) {
  byId("problem").textContent = explain(error);
}

async function refresh() {
  const own = ++refreshes;
  try {
    if (!agents.length) offer(await call("GET", "agents"));
    const sessions = await call("GET", "sessions");
    // An overtaken reply may lack a session that has just been made.
    if (own === refreshes) draw(sessions);
    byId("offline").textContent = "";
  } catch (error) {
    byId("offline").textContent = explain(error);
  }
}

/** @param {Agent[]} offered */
function offer(offered) {
  agents = offered;
  byId("scripted").hidden = !agents.some((agent) => agent.scripted);
  byId("new").replaceChildren(...agents.map(({ name }) => button("", `+ ${name}`, () => create(name))));
}

/** @param {Summary[]} sessions */
function draw(sessions) {
  for (const [key, line] of lines) {
    if (sessions.some((session) => session.key === key)) continue;
    line.remove();
    lines.delete(key);
  }
  for (const session of sessions.toReversed()) drawLine(session);

  // A page that has just loaded goes back to its session, or else to the newest.
  if (!selected && sessionStorage.getItem("selected") !== "") {
    const key = sessionStorage.getItem("selected") ?? sessions[0]?.key;
    if (key) select(key, sessions.find((session) => session.key === key)?.agent);
  }
  const isGone = !!selected && !lines.has(selected);
  byId("gone").hidden = !isGone;
  byId("transcript").inert = isGone;
  if (isGone) reader.abort();
}

/** @param {Summary} session */
function drawLine({ key, agent, title, outstanding }) {
  let line = lines.get(key);
  if (!line) {
    const close = button("close", "×", () => remove(key).catch(complain));
    close.title = "Delete the session";
    close.ariaLabel = close.title;
    line = el("div", "", button("select", el("span", "", el("b"), el("small")), () => select(key, agent)), close);
    line.classList.toggle("selected", key === selected);
    lines.set(key, line);
    byId("sessions").prepend(line);
    revealSelected();
  }
  const status = statusOf(outstanding).toLowerCase();
  const [name, detail] = line.querySelectorAll("b, small");
  name.textContent = title ?? "New session";
  detail.textContent = `${agent} · ${status}`;
  detail.className = status;
}

function revealSelected() {
  lines.get(selected)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** @param {string} key @param {string} [agent] */
function select(key, agent) {
  selected = key;
  sessionStorage.setItem("selected", key);
  reader.abort();
  reader = new AbortController();
  for (const [other, line] of lines) line.classList.toggle("selected", other === key);
  byId("session").hidden = !key;
  byId("empty").hidden = !!key;
  byId("empty").textContent = "Start a session, or choose one.";
  byId("problem").textContent = "";
  byId("gone").hidden = true;
  byId("transcript").inert = false;
  if (!key) return;

  attach(key, agents.find(({ name }) => name === agent)?.scripted ?? []);
  const transcript = new Transcript(byId("transcript"), key, complain);
  follow(key, reader.signal, (event) => {
    const focused = document.activeElement;
    transcript.take(event);
    offerSteering(transcript.runningTurn);
    // The focus never goes to an approval, where a stray key would press Allow.
    if (!focused?.isConnected) focusDraft();
  });
  revealSelected();
}

/** @param {string} agent */
async function create(agent) {
  select("");
  const own = reader;
  byId("empty").textContent = `Starting ${agent}…`;
  try {
    const key = await call("POST", "sessions", { agent });
    // The user may have chosen another session meanwhile.
    if (own === reader) select(key, agent);
  } catch (error) {
    if (own === reader) select("");
    complain(error);
  }
  await refresh();
}

/** @param {string} key */
async function remove(key) {
  try {
    await call("DELETE", `sessions/${key}`);
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 409)) throw error;
    if (!(await confirmed())) return;
    await call("DELETE", `sessions/${key}?force=true`);
  }
  sessionStorage.removeItem(`draft ${key}`);
  if (key === selected) select("");
  if (selected) focusDraft();
  else byId("new").querySelector("button")?.focus();
  await refresh();
}

/** @returns {Promise<boolean>} */
function confirmed() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "delete")));
}

// The store has no stream of its list.
for (;;) await refresh().then(pause);
