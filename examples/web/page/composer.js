// @ts-check
// The box in which prompts and steers are written. Each session has its own draft, which outlasts a reload.

/** @import { Command, ReadyPrompt } from "./api.js" */
import { explain, send } from "./api.js";
import { button, byId } from "./dom.js";

const draft = /** @type {HTMLTextAreaElement} */ (byId("draft"));
const composer = /** @type {HTMLFormElement} */ (byId("composer"));
let shown = "";
let runningTurn = "";

/** @param {string} session @param {ReadyPrompt[]} prompts */
export function attach(session, prompts) {
  shown = session;
  draft.value = draftOf(session);
  const buttons = prompts.map(({ label, prompt, script }) => {
    const command = { type: "submit", text: `${prompt}\n${script}`, ref: { label: prompt } };
    return button("", label, () => deliver(session, { ...command, key: crypto.randomUUID() }));
  });
  byId("prompts").replaceChildren(...buttons);
  offerSteering("");
  focusDraft();
}

/** @param {string} turn The running turn, or "" for none. */
export function offerSteering(turn) {
  if (turn === runningTurn) return;
  runningTurn = turn;
  byId("steer").hidden = !turn;
  byId("send").textContent = turn ? "Queue" : "Send";
}

export function focusDraft() {
  draft.focus();
}

/** @param {string} session */
function draftOf(session) {
  return sessionStorage.getItem(`draft ${session}`) ?? "";
}

/** @param {string} session @param {string} text */
function setDraft(session, text) {
  if (session === shown) draft.value = text;
  sessionStorage.setItem(`draft ${session}`, text);
}

/** Says whether the command was accepted. @param {string} session @param {Command} command */
async function deliver(session, command) {
  // The scroller is reversed, so this is its end.
  document.querySelector(".scroller")?.scrollTo(0, 0);
  focusDraft();
  const problem = await send(session, command).then(() => "", explain);
  byId("problem").textContent = problem;
  return !problem;
}

/** Sends the draft, and puts it back if that fails. @param {Command} command */
async function deliverDraft(command) {
  const session = shown;
  const text = draft.value;
  if (!text.trim()) return;
  setDraft(session, "");
  if (await deliver(session, { ...command, text })) return;
  // The prompt may have arrived all the same. With the same key, sending it again cannot run it twice.
  sessionStorage.setItem(`unconfirmed ${session}`, JSON.stringify({ text, key: command.key }));
  setDraft(session, text + draftOf(session));
}

draft.oninput = () => sessionStorage.setItem(`draft ${shown}`, draft.value);
draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const unconfirmed = JSON.parse(sessionStorage.getItem(`unconfirmed ${shown}`) ?? "{}");
  const isRepeat = unconfirmed.key && unconfirmed.text === draft.value;
  sessionStorage.removeItem(`unconfirmed ${shown}`);
  deliverDraft({ type: "submit", key: isRepeat ? unconfirmed.key : crypto.randomUUID() });
});
byId("steer").onclick = () => deliverDraft({ type: "steer", turn: runningTurn });
