// @ts-check
// The form for an approval or a question.

/** @import { Approval, InputRequest, Question } from "./api.js" */
import { explain, send } from "./api.js";
import { button, el } from "./dom.js";
import { details, diffView } from "./tool.js";

/** @typedef {(reply: object, label: string) => void} Answer */

/** How long a new approval cannot be allowed, so that a click which was meant for something else does not. */
const ARMING_MS = 500;

/** @param {string} session @param {InputRequest} request */
export function requestForm(session, request) {
  const form = el("form", "card request");
  const problem = Object.assign(el("p", "problem"), { role: "alert" });
  /** @type {Answer} */
  const answer = (reply, label) => {
    problem.textContent = "";
    const command = { type: "answer", request: request.id, ...reply, ref: { label } };
    send(session, command).catch((error) => (problem.textContent = explain(error)));
  };
  if (request.kind === "permission") {
    form.append(...approvalParts(request, answer), problem);
    return form;
  }

  const fields = request.questions.map((question) => field(question, draftName(session, request.id, question.id)));
  const dismiss = button("", "Dismiss", () => answer({ dismiss: true }, ""));
  const actions = el("div", "actions", el("button", "primary", "Answer"), dismiss);
  form.append(...fields.map(({ element }) => element), problem, actions);
  form.oninput = () => (problem.textContent = "");
  form.onsubmit = (event) => {
    event.preventDefault();
    const given = fields.map(({ read }) => read());
    const missing = given.findIndex(({ label }) => !label);
    if (missing >= 0) {
      problem.textContent = `This needs an answer: ${request.questions[missing].question}`;
      fields[missing].element.querySelector("input")?.focus();
      return;
    }
    const answers = Object.fromEntries(given.map(({ id, value }) => [id, value]));
    answer({ answers }, given.map(({ label }) => label).join("; "));
  };
  return form;
}

/** @param {string} session @param {string} request */
export function forgetDrafts(session, request) {
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith(draftName(session, request, ""))) sessionStorage.removeItem(name);
  }
}

/** @param {string} session @param {string} request @param {string} question */
function draftName(session, request, question) {
  return `answer ${session} ${request} ${question}`;
}

/** @param {Approval} approval @param {Answer} answer */
function approvalParts({ tool, operation, reason, diffs = [], allowable, permission }, answer) {
  const actions = el("div", "actions");
  if (allowable) {
    const once = button("allow primary", "Allow once", () => answer({ allow: true }, "Allowed once"));
    const grant = () => answer({ allow: "session" }, "Allowed for the session");
    const always = button("allow", "Allow for the session", grant);
    for (const allow of [once, always]) {
      allow.disabled = true;
      setTimeout(() => (allow.disabled = false), ARMING_MS);
    }
    actions.append(once, always);
  }
  actions.append(button("deny", "Deny", () => answer({ deny: "" }, "Denied")));
  const why = reason ? [el("p", "reason", reason)] : [];
  const title = el("h3", "", "Allow this?", el("code", "", tool));
  return [title, ...why, ...diffs.map(diffView), el("pre", "", operation), details(permission), actions];
}

/** One question, whose unsent answer is kept under this name. @param {Question} question @param {string} name */
function field({ id, question, options, multi_select, allow_text, secret }, name) {
  /** @type {{choices: string[], text: string}} */
  const kept = JSON.parse(sessionStorage.getItem(name) ?? '{"choices": [], "text": ""}');
  const element = el("fieldset", "", el("legend", "", question));
  const boxes = options.map((option) => {
    const box = Object.assign(el("input"), { type: multi_select ? "checkbox" : "radio", name: id });
    box.checked = kept.choices.includes(option.id);
    element.append(el("label", "", box, el("b", "", option.label), el("span", "", option.description)));
    return box;
  });
  const text = Object.assign(el("input"), { type: secret ? "password" : "text", placeholder: "Your own answer" });
  text.ariaLabel = text.placeholder;
  text.value = kept.text;
  if (allow_text) element.append(text);

  const chosen = () => options.filter((_, index) => boxes[index].checked);
  const choices = () => chosen().map((option) => option.id);
  element.oninput = ({ target }) => {
    if (!multi_select && target === text) for (const box of boxes) box.checked = false;
    if (!multi_select && target !== text) text.value = "";
    if (!secret) sessionStorage.setItem(name, JSON.stringify({ choices: choices(), text: text.value }));
  };

  function read() {
    const hasText = !!text.value.trim();
    const words = chosen().map((option) => option.label);
    if (hasText) words.push(text.value);
    // The wire takes choices or text, so ticks beside a text go as words.
    const value = hasText ? { text: words.join(", ") } : { choices: choices() };
    return { id, value, label: secret && words.length ? "(secret)" : words.join(", ") };
  }
  return { element, read };
}
