// @ts-check
// A tool's call and its result, in the words that are the same for every agent.

/** @import { Diff, ToolResult, ToolUse } from "./api.js" */
import { el } from "./dom.js";

/** @type {Record<string, string>} */
const TITLES = { run: "Run", read: "Read", write: "Edit", search: "Search", fetch: "Fetch", subagent: "Subagent" };
/** @type {Record<string, string>} */
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "note" };

/** @param {ToolUse} call */
export function toolCard({ tool, action, input }) {
  const subject = action.command ?? action.url ?? action.paths?.join("\n") ?? "";
  const card = el("div", "card tool", el("h3", "", TITLES[action.kind] ?? tool, el("code", "", subject)));
  card.dataset.kind = action.kind;
  if (!subject || action.kind === "search") card.append(details(input));
  return card;
}

/** @param {HTMLElement} card @param {ToolResult} result */
export function addResult(card, { status, output, exit_code, diffs = [], content }) {
  const shown = [...diffs.map(diffView), ...images(content)];
  if (output && !shown.length) shown.push(el("pre", "result", output));
  const ending = [];
  if (status !== "completed") ending.push(status);
  else if (!shown.length) ending.push("no output");
  if (exit_code !== undefined) ending.push(`exit code ${exit_code}`);
  if (ending.length) shown.push(el("p", status === "completed" ? "outcome" : "outcome failed", ending.join(", ")));
  // A subagent's work is shown as it happens, so its result is folded away.
  const fold = card.dataset.kind === "subagent" && status === "completed" ? card.querySelector("details") : null;
  (fold ?? card).append(...shown);
}

/** @param {Diff} change @returns {HTMLElement} */
export function diffView({ path, old_path, change, diff }) {
  const title = old_path ? `moved ${old_path} to ${path}` : `${change} ${path}`;
  const lines = diff.split("\n").map((line) => el("span", LINE_CLASSES[line[0]], line));
  const hunks = el("pre", "diff");
  if (diff) for (const line of lines) hunks.append(line);
  return el("div", "", el("p", "note", title), hunks);
}

/** The agent's own JSON, folded away. @param {unknown} value */
export function details(value) {
  return el("details", "", el("summary", "", "Details"), el("pre", "", JSON.stringify(value, null, 2)));
}

/**
 * Images have no neutral form, so this finds Claude's and MCP's blocks in the agent's own content.
 * @param {any} content @returns {HTMLElement[]}
 */
function images(content) {
  if (typeof content !== "object" || !content) return [];
  if (content.type !== "image") return Object.values(content).flatMap(images);
  const type = content.source?.media_type ?? content.mimeType;
  const data = content.source?.data ?? content.data;
  if (!/^image\/(png|jpeg|gif|webp)$/.test(type)) return [];
  return [Object.assign(el("img"), { src: `data:${type};base64,${data}`, alt: "The image that the tool returned" })];
}
