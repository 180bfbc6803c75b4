// @ts-check
// The form for an approval or a question.

/** @import { InputRequest, Question, Send } from "./api.js" */
import { button, el } from "./dom.js";

/** @param {InputRequest} request @param {Send} send */
export function requestForm(request, send) {
  /** @param {object} reply @param {string} shown */
  const answer = (reply, shown) => send({ type: "answer", request: request.id, ...reply, ref: { answer: shown } });
  const form = el("form", "card request");
  const actions = el("div", "actions");

  if (request.kind === "permission") {
    const [{ id, question, options }] = request.questions;
    const [title, ...operation] = question.split("\n");
    const details = el("pre", "", JSON.stringify(request.permission, null, 2));
    form.append(el("h3", "", title), el("pre", "", operation.join("\n")));
    form.append(el("details", "", el("summary", "", "Details"), details));
    for (const { id: choice, label } of options) {
      const choose = () => answer({ answers: { [id]: { choices: [choice] } } }, label);
      actions.append(button(label === "Deny" ? "deny" : "allow primary", label, choose));
    }
  } else {
    const fields = request.questions.map(field);
    form.append(...fields.map(({ element }) => element));
    const dismiss = () => answer({ dismiss: true }, "");
    actions.append(el("button", "primary", "Answer"), button("", "Dismiss", dismiss));
    form.onsubmit = (event) => {
      event.preventDefault();
      const given = fields.map(({ read }) => read());
      const answers = Object.fromEntries(given.map(({ id, value }) => [id, value]));
      answer({ answers }, given.map(({ shown }) => shown).join("; "));
    };
  }
  form.append(actions);
  return form;
}

/** @param {Question} question */
function field({ id, question, options, multi_select, allow_text, secret }) {
  const element = el("fieldset", "", el("legend", "", question));
  const text = Object.assign(el("input"), { type: secret ? "password" : "text", placeholder: "Your own answer" });
  const boxes = options.map(({ label, description }) => {
    const box = Object.assign(el("input"), { type: multi_select ? "checkbox" : "radio", name: id });
    element.append(el("label", "", box, el("b", "", label), el("span", "", description)));
    // An answer is choices or text, never both.
    box.onchange = () => (text.value = "");
    return box;
  });
  text.oninput = () => boxes.forEach((box) => (box.checked = false));
  if (allow_text) element.append(text);

  function read() {
    const chosen = options.filter((_, index) => boxes[index].checked);
    const value = text.value ? { text: text.value } : { choices: chosen.map((choice) => choice.id) };
    return { id, value, shown: secret ? "(secret)" : text.value || chosen.map(({ label }) => label).join(", ") };
  }
  return { element, read };
}
