// @ts-check
// The server's API, and the part of the wire (docs/wire.md) that the page reads.

/**
 * @typedef {Record<string, number>} Counts
 * @typedef {{label: string, prompt: string, script: string}} ReadyPrompt
 * @typedef {{name: string, scripted: ReadyPrompt[] | null}} Agent
 * @typedef {{id: number, agent: string, title: string | null, outstanding: Counts, ended: boolean}} Summary
 * @typedef {{sessions: Summary[], pool: Counts}} Overview
 *
 * @typedef {{id: string, label: string, description: string}} Choice
 * @typedef {{id: string, question: string, options: Choice[], multi_select: boolean, allow_text: boolean,
 *   secret: boolean}} Question
 * @typedef {{id: string, kind?: "permission", permission?: object, questions: Question[]}} InputRequest
 * @typedef {{id: string, summary: string | null, command: string | null}} Task
 * @typedef {{turns: {id: string, state: string}[], tasks: Task[], input_requests?: InputRequest[]}} State
 *
 * The words to show for a prompt or an answer are sent as its command's `ref`, which the `ack` repeats.
 * @typedef {{prompt?: string, answer?: string}} Ref
 * @typedef {(command: {type: string, ref?: Ref, [field: string]: unknown}) => Promise<boolean>} Send
 *
 * @typedef {{seq: number, turn?: {id: string}, outstanding: Counts, ref?: Ref} & (
 *   | {type: "ready"}
 *   | {type: "ack", request?: string, task?: object}
 *   | {type: "turn_start", caused_by?: string}
 *   | {type: "text" | "thinking" | "text_delta" | "thinking_delta" | "notice", text: string}
 *   | {type: "tool_use", tool: string, input: unknown, tool_use_id: string}
 *   | {type: "tool_result", tool_use_id: string, content: unknown, is_error: boolean}
 *   | {type: "turn_end", outcome: string, failure?: string, error?: string}
 *   | {type: "task_start", task: {id: string}, summary: string | null, command: string | null}
 *   | {type: "task_end", task: {id: string}, status: string, output: string | null}
 *   | {type: "input_request", request: InputRequest}
 *   | {type: "input_resolved", request: string, reason: string}
 *   | {type: "error", error: string}
 * )} WireEvent
 * @typedef {{name: "message", data: WireEvent} | {name: "missed", data: State & {outstanding: Counts}}
 *   | {name: "end"}} Update
 */

// The token leaves the address bar at once. A new one is a new launch, whose sessions are not the remembered ones.
const given = location.hash.slice(1);
if (given && given !== sessionStorage.getItem("token")) {
  sessionStorage.clear();
  sessionStorage.setItem("token", given);
}
history.replaceState(null, "", "/");
addEventListener("hashchange", () => location.reload());

/** The server's reason for a status that is no success. */
export class Refusal extends Error {}

/** @param {string} path @param {RequestInit} init */
async function request(path, init) {
  const headers = { ...init.headers, Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}`, { ...init, headers });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** @param {string} method @param {string} path @param {object} [body] */
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, { method, headers, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

export const pause = () => new Promise((resolve) => setTimeout(resolve, 1000));

/**
 * Gives each update of a session once, from the first, across broken connections.
 * `EventSource` would do it, but could send the token only in the URL.
 * @param {number} session @param {AbortSignal} signal @param {(update: Update) => void} take
 */
export async function follow(session, signal, take) {
  for (let seen = "0"; !signal.aborted; await pause()) {
    try {
      const { body } = await request(`sessions/${session}/events`, { signal, headers: { "Last-Event-ID": seen } });
      const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        const frames = (rest + chunk.value).split("\n\n");
        rest = frames.pop() ?? "";
        for (const frame of frames) {
          const fields = Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s)));
          seen = fields.id ?? seen;
          take({ name: fields.event, data: JSON.parse(fields.data) });
          if (fields.event === "end") return;
        }
      }
    } catch (error) {
      if (error instanceof Refusal || signal.aborted) return;
      console.warn(error);
    }
  }
}
