// @ts-check
// One session, drawn from its events alone. So replaying them after a reload draws the same page.

/** @import { InputRequest, Send, State, Task, Update, WireEvent } from "./api.js" */
import { button, el, figures } from "./dom.js";
import { requestForm } from "./request.js";

export class Transcript {
  #status = el("h2", "status", "Starting");
  #counts = el("ul", "counts");
  #log = el("div", "log");
  /** A row for each open turn, below the log, so that a queued prompt does not split the running answer. */
  #rows = el("div", "rows");
  /** @type {Map<string, {row: HTMLElement, prompt?: string}>} */
  #turns = new Map();
  /** Blocks, tool calls, tasks and requests that have not ended. @type {Map<string, Element>} */
  #open = new Map();
  #send;

  /** @param {HTMLElement} parent @param {Send} send */
  constructor(parent, send) {
    this.#send = send;
    const scroller = el("div", "scroller", el("div", "column", this.#log, this.#rows));
    parent.replaceChildren(el("header", "", this.#status, this.#counts), scroller);
  }

  /** @param {Update} update */
  take(update) {
    if (update.name === "end") {
      this.#status.textContent = "Ended";
      return;
    }
    if (update.name === "missed") this.#catchUp(update.data);
    else this.#draw(update.data);
    const counts = update.data.outstanding;
    this.#counts.replaceChildren(...figures(counts));
    this.#status.textContent = counts.input ? "Needs you" : Object.values(counts).some(Boolean) ? "Working" : "Idle";
  }

  /** @param {WireEvent} event */
  #draw(event) {
    const turn = event.turn?.id ?? "";
    switch (event.type) {
      case "ack":
        if (event.request) this.#settle(`request ${event.request}`, event.ref?.answer);
        else if (turn && !this.#turns.has(turn)) this.#queue(turn, event.ref?.prompt);
        break;
      case "turn_start":
        if (event.caused_by) this.#add(el("p", "note", "A background task woke the agent."));
        this.#begin(turn);
        break;
      case "text_delta":
      case "thinking_delta":
        this.#block(event.type === "text_delta" ? "text" : "thinking").append(event.text);
        break;
      case "text":
      case "thinking":
        this.#block(event.type).textContent = event.text;
        this.#close(event.type);
        break;
      case "tool_use": {
        const title = el("h3", "", event.tool, el("code", "", plain(event.input)));
        this.#add(el("div", "card tool", title), event.tool_use_id);
        break;
      }
      case "tool_result": {
        const card = this.#close(event.tool_use_id) ?? this.#add(el("div", "card tool"));
        card.append(el("pre", event.is_error ? "result failed" : "result", plain(event.content) || "(no output)"));
        break;
      }
      case "task_start":
        this.#task({ ...event, id: event.task.id });
        break;
      case "task_end":
        this.#settle(`task ${event.task.id}`, event.status);
        this.#close(`task ${event.task.id}`)?.append(el("pre", "result", event.output ?? ""));
        break;
      case "input_request":
        this.#request(event.request);
        break;
      case "input_resolved":
        this.#settle(`request ${event.request}`, event.reason === "answered" ? "" : event.reason.replace("_", " "));
        this.#close(`request ${event.request}`);
        break;
      case "turn_end":
        // One that ends in the queue has no part in the text that is streaming.
        if (this.#turns.get(turn)?.row.matches(".running")) ["text", "thinking"].forEach((kind) => this.#close(kind));
        this.#begin(turn).remove();
        this.#turns.delete(turn);
        if (event.outcome === "cancelled") this.#add(el("p", "note cancelled", "Cancelled."));
        if (event.error) this.#add(el("p", "problem", `The turn failed (${event.failure}): ${event.error}`));
        break;
      case "notice":
        this.#add(el("p", "note", event.text));
        break;
      case "error":
        this.#add(el("p", "problem", event.error));
        break;
    }
  }

  /** Events are lost, so only the state can say what is still open. @param {State} state */
  #catchUp(state) {
    for (const key of [...this.#open.keys()]) {
      this.#settle(key);
      this.#close(key);
    }
    this.#turns.clear();
    this.#rows.replaceChildren();
    this.#add(el("p", "note missed", "Some earlier events are no longer kept."));
    for (const turn of state.turns) turn.state === "running" ? this.#begin(turn.id) : this.#queue(turn.id);
    state.tasks.forEach((task) => this.#task(task));
    state.input_requests?.forEach((request) => this.#request(request));
  }

  /** @param {string} turn @param {string} [prompt] */
  #queue(turn, prompt) {
    const cancel = button("cancel", "Cancel", () => this.#send({ type: "cancel", turn }));
    const open = { row: el("div", "row", el("span", "", `Queued: ${prompt ?? turn}`), cancel), prompt };
    this.#rows.append(open.row);
    this.#turns.set(turn, open);
    return open;
  }

  /** Moves a turn's prompt from the queue to the log. @param {string} turn */
  #begin(turn) {
    const open = this.#turns.get(turn) ?? this.#queue(turn);
    if (open.prompt) this.#add(el("p", "prompt", open.prompt));
    open.prompt = undefined;
    open.row.classList.add("running");
    open.row.firstElementChild?.replaceChildren("Running");
    this.#rows.prepend(open.row);
    return open.row;
  }

  /** @param {"text" | "thinking"} kind */
  #block(kind) {
    return this.#open.get(kind) ?? this.#add(el("p", kind), kind);
  }

  /** @param {Task} task */
  #task({ id, summary, command }) {
    const title = el("h3", "", "Background task", el("code", "", command ?? summary ?? id));
    const stop = button("stop", "Stop", () => this.#send({ type: "stop_task", task: id }));
    this.#add(el("div", "card task", title, el("div", "actions", stop)), `task ${id}`);
  }

  /** @param {InputRequest} request */
  #request(request) {
    this.#add(requestForm(request, this.#send), `request ${request.id}`);
  }

  /** Puts an outcome in the place of a card's controls. @param {string} key @param {string} [outcome] */
  #settle(key, outcome) {
    const card = this.#open.get(key);
    card?.querySelectorAll("label, input, button").forEach((control) => control.remove());
    if (outcome) card?.querySelector(".actions")?.replaceChildren(el("span", "outcome", outcome));
  }

  /** @param {Element} element @param {string} [key] Keeps it open under this name. */
  #add(element, key) {
    this.#log.append(element);
    if (key) this.#open.set(key, element);
    element.classList.toggle("open", !!key);
    return element;
  }

  /** @param {string} key */
  #close(key) {
    const element = this.#open.get(key);
    element?.classList.remove("open");
    this.#open.delete(key);
    return element;
  }
}

/** A tool's input or result, which may be any JSON, as text. @param {any} value @returns {string} */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain).join("\n");
  const gist = value?.command ?? (value?.type === "text" ? value.text : value) ?? "";
  return typeof gist === "string" ? gist : JSON.stringify(gist);
}
