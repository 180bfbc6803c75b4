// @ts-check
// Around the transcript: the list of sessions, the pool's numbers and the composer.

/** @import { Agent, Overview, Send, Summary } from "./api.js" */
import { Refusal, call, follow, pause } from "./api.js";
import { button, el, figures } from "./dom.js";
import { Transcript } from "./transcript.js";

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const draft = /** @type {HTMLTextAreaElement} */ (byId("draft"));
const composer = /** @type {HTMLFormElement} */ (byId("composer"));

/** @type {Agent[]} */
let agents = [];
/** The session on show. @type {{id: number, reader: AbortController} | undefined} */
let shown;
let drawnList = "";
let refreshes = 0;

/** @param {unknown} error */
const explain = (error) => (error instanceof Refusal ? error.message : "The server is not answering.");

/** Does what a person asked for, and shows why if it could not. @param {() => Promise<unknown>} action */
async function attempt(action) {
  const problem = await action().then(() => "", explain);
  byId("problem").textContent = problem;
  refresh();
  return !problem;
}

/** @type {Send} */
function send(command) {
  // The scroller is reversed, so this is its end.
  if (command.type === "submit") document.querySelector(".scroller")?.scrollTo(0, 0);
  return attempt(() => call("POST", `sessions/${shown?.id}/commands`, command));
}

async function refresh() {
  const own = ++refreshes;
  try {
    if (!agents.length) offer(await call("GET", "agents"));
    const overview = await call("GET", "sessions");
    // An overtaken reply may lack the session that was just selected.
    if (own === refreshes) draw(overview);
    byId("offline").textContent = "";
  } catch (error) {
    byId("offline").textContent = explain(error);
  }
}

/** @param {Agent[]} offered */
function offer(offered) {
  agents = offered;
  byId("scripted").hidden = !agents.some((agent) => agent.scripted);
  const open = async (/** @type {string} */ agent) => select(await call("POST", "sessions", { agent }));
  byId("new").replaceChildren(...agents.map(({ name }) => button("", `+ ${name}`, () => attempt(() => open(name)))));
}

/** @param {number} id */
function select(id) {
  sessionStorage.setItem("selected", `${id}`);
  return refresh();
}

/** @param {Overview} overview */
function draw({ sessions, pool }) {
  const selected = sessions.find(({ id }) => `${id}` === sessionStorage.getItem("selected")) ?? sessions.at(-1);
  if (selected?.id !== shown?.id) show(selected);
  byId("pool").replaceChildren(...figures(pool));
  // Needless redrawing would take the focus, or a click, from under the user.
  const list = JSON.stringify([sessions, shown?.id]);
  if (list !== drawnList) byId("sessions").replaceChildren(...sessions.map(line));
  drawnList = list;
}

/** @param {Summary} session */
function line({ id, agent, title, outstanding, ended }) {
  const busy = Object.values(outstanding).some(Boolean);
  const state = ended ? "ended" : outstanding.input ? "needs you" : busy ? "working" : "idle";
  const label = el("span", "", el("b", "", title ?? "New session"), el("small", state, `${agent} · ${state}`));
  const close = button("close", "×", () => attempt(() => call("DELETE", `sessions/${id}`)));
  close.ariaLabel = close.title = "Close the session";
  return el("div", id === shown?.id ? "selected" : "", button("select", label, () => select(id)), close);
}

/** @param {Summary | undefined} session */
function show(session) {
  shown?.reader.abort();
  shown = session && { id: session.id, reader: new AbortController() };
  byId("session").hidden = !shown;
  byId("empty").hidden = !!shown;
  if (!shown) return;

  sessionStorage.setItem("selected", `${shown.id}`);
  const transcript = new Transcript(byId("transcript"), send);
  follow(shown.id, shown.reader.signal, (update) => transcript.take(update));
  draft.value = sessionStorage.getItem(`draft ${shown.id}`) ?? "";
  byId("problem").textContent = "";
  const prompts = agents.find(({ name }) => name === session?.agent)?.scripted ?? [];
  byId("prompts").replaceChildren(
    ...prompts.map(({ label, prompt, script }) =>
      button("", label, () => send({ type: "submit", text: `${prompt}\n${script}`, ref: { prompt } })),
    ),
  );
}

/** @param {number | undefined} id @param {string} text */
function keepDraft(id, text) {
  if (id === shown?.id && draft.value !== text) draft.value = text;
  sessionStorage.setItem(`draft ${id}`, text);
}

draft.oninput = () => keepDraft(shown?.id, draft.value);
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
};
composer.onsubmit = async (event) => {
  event.preventDefault();
  const [id, prompt] = [shown?.id, draft.value];
  if (!prompt.trim()) return;
  keepDraft(id, "");
  const sent = await send({ type: "submit", text: prompt, ref: { prompt } });
  if (!sent) keepDraft(id, prompt + (sessionStorage.getItem(`draft ${id}`) ?? ""));
};

// The pool has no stream of its own numbers.
for (;;) await refresh().then(pause);
