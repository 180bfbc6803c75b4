// @ts-check
// The server's API, and the part of the wire (docs/wire.md) that the page reads.

/**
 * @typedef {Record<string, number>} Counts
 * @typedef {{label: string, prompt: string, script: string}} ReadyPrompt
 * @typedef {{name: string, scripted: ReadyPrompt[] | null}} Agent
 * @typedef {{key: string, agent: string, title: string | null, outstanding: Counts}} Summary
 *
 * @typedef {{kind: string, command?: string, paths?: string[], url?: string}} Action
 * @typedef {{path: string, old_path?: string, change: string, diff: string}} Diff
 * @typedef {{type: "tool_use", tool_use_id: string, tool: string, input: unknown, action: Action}} ToolUse
 * @typedef {{type: "tool_result", tool_use_id: string, status: string, output: string, content: unknown,
 *   exit_code?: number, diffs?: Diff[]}} ToolResult
 * @typedef {{type: "text", text: string} | ToolUse | ToolResult} Content
 *
 * @typedef {{id: string, label: string, description: string}} Choice
 * @typedef {{id: string, question: string, options: Choice[], multi_select: boolean, allow_text: boolean,
 *   secret: boolean}} Question
 * @typedef {{kind: "permission", tool: string, operation: string, reason?: string, diffs?: Diff[], allowable: boolean,
 *   permission: object}} Approval
 * @typedef {{id: string, questions: Question[]} & (Approval | {kind?: undefined})} InputRequest
 * @typedef {{pid: number, command: string | null}} Process
 *
 * A command's `ref` comes back on its `ack`. Its label is what to show for an answer or a ready prompt.
 * @typedef {{label?: string}} Ref
 * @typedef {{type: string, ref?: Ref, [field: string]: unknown}} Command
 *
 * @typedef {{seq: number, turn?: {id: string}, outstanding: Counts, ref?: Ref, html?: string} & (
 *   | Content
 *   | {type: "ack", command: string, prompt?: string, repeated?: boolean, request?: string, steer?: string}
 *   | {type: "turn_start", caused_by?: string}
 *   | {type: "thinking" | "text_delta" | "thinking_delta" | "notice", text: string}
 *   | {type: "plan", items: {text: string, status: string}[]}
 *   | {type: "steered", steer: string, state: string, as_turn?: string}
 *   | {type: "turn_end", outcome: string, failure?: string, error?: string}
 *   | {type: "task_start", task: {id: string, kind: string}, summary: string | null, action?: Action}
 *   | {type: "task_event", task: {id: string}, tool_use_id?: string, event: Content}
 *   | {type: "task_end", task: {id: string}, status: string, exit_code: number | null, output: string | null}
 *   | {type: "orphan_start", process: Process}
 *   | {type: "orphan_end", process: Process, status: string}
 *   | {type: "input_request", request: InputRequest}
 *   | {type: "input_resolved", request: string, reason: string}
 *   | {type: "error", error: string}
 * )} WireEvent
 */

// The token leaves the address bar at once.
if (location.hash) sessionStorage.setItem("token", location.hash.slice(1));
history.replaceState(null, "", "/");
addEventListener("hashchange", () => location.reload());
const token = sessionStorage.getItem("token") ?? "none";

/** The server's reason for a status that is no success. */
export class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "The server is not answering.");

export const pause = () => new Promise((resolve) => setTimeout(resolve, 1000));

/** @param {string} method @param {string} path @param {object} [body] */
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
  const response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.status === 204 ? null : response.json();
}

/**
 * Sends a command. Each has a `ref`, which tells its rejection in the stream from an error of the session's.
 * A prompt with a key runs only once, so it is safe to send again when the reply is lost.
 * @param {string} session @param {Command} command
 */
export async function send(session, command) {
  for (let retries = command.key ? 2 : 0; ; retries--) {
    try {
      return await call("POST", `sessions/${session}/commands`, { ref: {}, ...command });
    } catch (error) {
      if (error instanceof Refusal || !retries) throw error;
      await pause();
    }
  }
}

/**
 * Gives each event of a session once, from the first, across broken connections.
 * @param {string} session @param {AbortSignal} signal @param {(event: WireEvent) => void} take
 */
export async function follow(session, signal, take) {
  let seen = 0;
  while (!signal.aborted) {
    const url = `ws://${location.host}/api/sessions/${session}/events?from=${seen + 1}`;
    const socket = new WebSocket(url, ["bearer", token]);
    signal.onabort = () => socket.close();
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      seen = event.seq;
      take(event);
    };
    await new Promise((resolve) => (socket.onclose = resolve));
    await pause();
  }
}

/** What a session is doing, in a word or two. @param {Counts} counts */
export function statusOf(counts) {
  if (counts.input) return "Needs you";
  if (counts.user || counts.unowned) return "Working";
  return Object.values(counts).some(Boolean) ? "Running in the background" : "Idle";
}
