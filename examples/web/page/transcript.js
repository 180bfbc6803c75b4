// @ts-check
// One session, drawn from its events alone. So replaying them after a reload or a restart draws the same page.

/** @import { Command, Content, Process, WireEvent } from "./api.js" */
import { send, statusOf } from "./api.js";
import { button, el, markdown } from "./dom.js";
import { forgetDrafts, requestForm } from "./request.js";
import { addResult, toolCard } from "./tool.js";

/** @type {Record<string, string>} */
const COUNT_NAMES = { user: "prompt", unowned: "own turn", background: "task", agent: "subagent", input: "request" };

export class Transcript {
  /** The id of the turn that is running, or "" for none. */
  runningTurn = "";
  #status = el("h2", "status", "Loading");
  #counts = el("ul", "counts");
  #log = el("div", "log");
  /** Where output goes: the running turn's own section, or else the end of the log. @type {HTMLElement} */
  #place = this.#log;
  /** A row for each open turn and each orphan, below the log. */
  #rows = el("div", "rows");
  /** The open turns. @type {Map<string, {row: HTMLElement, prompts: string[]}>} */
  #turns = new Map();
  /** The elements that later events may change, by their kind and id. @type {Map<string, HTMLElement>} */
  #named = new Map();
  #session;
  #complain;

  /** @param {HTMLElement} parent @param {string} session @param {(error: unknown) => void} complain */
  constructor(parent, session, complain) {
    this.#session = session;
    this.#complain = complain;
    const scroller = el("div", "scroller", el("div", "column", this.#log, this.#rows));
    parent.replaceChildren(el("header", "", this.#status, this.#counts), scroller);
  }

  /** @param {WireEvent} event */
  take(event) {
    this.#draw(event);
    const counts = Object.entries(event.outstanding).filter(([, count]) => count);
    const items = counts.map(([name, n]) => el("li", "", `${n} ${COUNT_NAMES[name] ?? name}${n > 1 ? "s" : ""}`));
    this.#counts.replaceChildren(...items);
    this.#status.textContent = statusOf(event.outstanding);
  }

  /** @param {WireEvent} event */
  #draw(event) {
    const turn = event.turn?.id ?? "";
    switch (event.type) {
      case "ack":
        if (event.command === "submit" && !event.repeated) this.#queue(turn, event.ref?.label ?? event.prompt);
        if (event.command === "answer") this.#settle(`request ${event.request}`, event.ref?.label);
        if (event.command === "steer") {
          const steer = el("p", "prompt steer", event.prompt ?? "", el("small", "", "Steering…"));
          this.#add(steer, `steer ${event.steer}`);
        }
        break;
      case "steered": {
        const steer = this.#close(`steer ${event.steer}`);
        steer?.lastElementChild?.replaceChildren(event.state === "joined" ? "Joined the turn" : "Not delivered");
        if (!event.as_turn) break;
        this.#queue(event.as_turn, steer?.firstChild?.textContent ?? "");
        steer?.remove();
        break;
      }
      case "turn_start":
        this.#begin(turn);
        if (event.caused_by) this.#add(el("p", "note", "A background task woke the agent."));
        break;
      case "turn_end": {
        const section = this.#end(turn);
        if (event.outcome === "cancelled") section.append(el("p", "note cancelled", "Cancelled."));
        if (event.error) section.append(el("p", "problem", `The turn failed (${event.failure}): ${event.error}`));
        break;
      }
      case "text_delta":
      case "thinking_delta":
        this.#block(event.type === "text_delta" ? "text" : "thinking").append(event.text);
        break;
      case "thinking":
        this.#block("thinking").textContent = event.text;
        this.#close("thinking");
        break;
      case "text":
        this.#block("text").replaceWith(markdown(event.html ?? ""));
        this.#close("text");
        break;
      case "tool_use":
      case "tool_result":
        this.#content(event, this.#place);
        break;
      case "plan": {
        const items = event.items.map(({ text, status }) => el("li", status, text));
        const card = this.#named.get(`plan ${turn}`) ?? this.#add(el("div", "card plan"), `plan ${turn}`);
        card.replaceChildren(el("h3", "", "Plan"), el("ul", "", ...items));
        break;
      }
      case "task_start": {
        const name = event.task.kind === "agent" ? "Subagent in the background" : "Background task";
        const title = el("h3", "", name, el("code", "", event.action?.command ?? event.summary ?? ""));
        const stop = this.#button("stop", "Stop", { type: "stop_task", task: event.task.id });
        this.#add(el("div", "card task", title, el("div", "actions", stop)), `task ${event.task.id}`);
        break;
      }
      case "task_event":
        this.#content(event.event, this.#workOf(event.task.id, event.tool_use_id), event.html);
        break;
      case "task_end": {
        const exit = event.exit_code === null ? "" : `, exit code ${event.exit_code}`;
        this.#settle(`task ${event.task.id}`, event.status + exit);
        this.#close(`task ${event.task.id}`)?.append(el("pre", "result", event.output ?? ""));
        break;
      }
      case "orphan_start": {
        const row = el("div", "row running orphan", el("span", "", `Left running: ${describe(event.process)}`));
        this.#add(row, `orphan ${event.process.pid}`, this.#rows);
        break;
      }
      case "orphan_end":
        this.#close(`orphan ${event.process.pid}`)?.remove();
        if (event.process.command) this.#add(el("p", "note", `${describe(event.process)}: ${event.status}`));
        break;
      case "input_request":
        this.#add(requestForm(this.#session, event.request), `request ${event.request.id}`);
        break;
      case "input_resolved":
        this.#settle(`request ${event.request}`, event.reason === "answered" ? "" : event.reason.replace("_", " "));
        this.#close(`request ${event.request}`);
        forgetDrafts(this.#session, event.request);
        break;
      case "notice":
        this.#add(el("p", "note", event.text));
        break;
      case "error":
        // A rejected command has been explained to whoever sent it.
        if (!event.ref) this.#add(el("p", "problem", event.error));
        break;
    }
  }

  /** @param {Content} content @param {HTMLElement} parent @param {string} [html] */
  #content(content, parent, html = "") {
    if (content.type === "text") parent.append(markdown(html));
    if (content.type === "tool_use") this.#add(toolCard(content), `tool ${content.tool_use_id}`, parent);
    if (content.type === "tool_result") {
      const card = this.#named.get(`tool ${content.tool_use_id}`) ?? this.#add(el("div", "card tool"), "", parent);
      addResult(card, content);
    }
  }

  /** The place for a subagent's work: its task, or its call. @param {string} task @param {string} [call] */
  #workOf(task, call) {
    const card = this.#named.get(`task ${task}`) ?? this.#named.get(`tool ${call}`) ?? this.#place;
    return this.#named.get(`work ${task}`) ?? this.#add(el("div", "work"), `work ${task}`, card);
  }

  /**
   * Steers that miss a turn together may share the next, so a turn can have several prompts.
   * @param {string} id @param {string} [prompt]
   */
  #queue(id, prompt) {
    let turn = this.#turns.get(id);
    if (!turn) {
      const cancel = this.#button("cancel", "Cancel", { type: "cancel", turn: id });
      turn = { row: el("div", "row", el("span", "", `Queued: ${prompt}`), cancel), prompts: [] };
      this.#turns.set(id, turn);
      this.#rows.append(turn.row);
    }
    if (prompt) turn.prompts.push(prompt);
    return turn;
  }

  /** A section of the log that begins with a turn's prompts. @param {string} id */
  #section(id) {
    const prompts = this.#queue(id).prompts.map((prompt) => el("p", "prompt", prompt));
    return this.#add(el("section", "turn", ...prompts), "", this.#log);
  }

  /** @param {string} id */
  #begin(id) {
    this.runningTurn = id;
    this.#place = this.#section(id);
    const { row } = this.#queue(id);
    row.classList.add("running");
    row.firstElementChild?.replaceChildren("Running");
    if (row !== this.#rows.firstChild) this.#rows.prepend(row);
  }

  /** Gives the turn's section. One that ends in the queue leaves the running turn alone. @param {string} id */
  #end(id) {
    const section = id === this.runningTurn ? this.#place : this.#section(id);
    this.#turns.get(id)?.row.remove();
    this.#turns.delete(id);
    if (id === this.runningTurn) {
      this.#close("text");
      this.#close("thinking");
      this.runningTurn = "";
      this.#place = this.#log;
    }
    return section;
  }

  /** @param {"text" | "thinking"} kind */
  #block(kind) {
    return this.#named.get(kind) ?? this.#add(el("p", kind), kind);
  }

  /** @param {string} className @param {string} label @param {Command} command */
  #button(className, label, command) {
    return button(className, label, () => send(this.#session, command).catch(this.#complain));
  }

  /** Puts an outcome in the place of a card's controls. @param {string} name @param {string} [outcome] */
  #settle(name, outcome) {
    const card = this.#named.get(name);
    for (const control of card?.querySelectorAll("label, input, button, .problem") ?? []) control.remove();
    if (outcome) card?.querySelector(".actions")?.replaceChildren(el("span", "outcome", outcome));
  }

  /** @param {HTMLElement} element @param {string} [name] @param {HTMLElement} [parent] */
  #add(element, name, parent = this.#place) {
    parent.append(element);
    if (name) this.#named.set(name, element);
    element.classList.toggle("open", !!name);
    return element;
  }

  /** @param {string} name */
  #close(name) {
    const element = this.#named.get(name);
    element?.classList.remove("open");
    this.#named.delete(name);
    return element;
  }
}

/** @param {Process} process */
function describe({ command, pid }) {
  return `${command ?? "a process"} (pid ${pid})`;
}
