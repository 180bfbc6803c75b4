// @ts-check
// The TypeScript SDK as a benchmark host. The contract is in examples/bench_host.rs.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";

const [mode, cli, prompt] = process.argv.slice(2), count = Number(process.argv[5]);
/** @type {import("@anthropic-ai/claude-agent-sdk").Options} */
const options = {
  pathToClaudeCodeExecutable: cli, systemPrompt: { type: "preset", preset: "claude_code" },
  allowedTools: ["Bash"], includePartialMessages: mode === "run" || mode === "streams",
};
let calls = 0;
/** @param {object} figures */
const report = (figures) => console.log(JSON.stringify(figures));
const cpuMs = () => { const { user, system } = process.cpuUsage(); return (user + system) / 1000; };
const stdinClosed = () => once(process.stdin.resume(), "end");

async function open() {
  /** @type {(prompt: string | null) => void} */
  let send;
  /** @returns {Promise<string | null>} */
  const next = () => new Promise((resolve) => (send = resolve));
  let pending = next();
  /** @returns {AsyncGenerator<import("@anthropic-ai/claude-agent-sdk").SDKUserMessage>} */
  async function* input() {
    for (let content; (content = await pending); ) {
      pending = next();
      yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
    }
  }
  const session = query({ prompt: input(), options });
  await session.initializationResult();
  return {
    /** @param {(text: string) => void} [onDelta] */
    async turn(onDelta) {
      const start = performance.now();
      send(prompt);
      let message;
      do {
        message = (await session.next()).value;
        if (message?.event?.delta?.text) onDelta?.(message.event.delta.text);
      } while (message?.type !== "result");
      if (message.is_error) throw new Error(JSON.stringify(message));
      return performance.now() - start;
    },
    async close() { send(null); for await (const _ of session); },
  };
}

/** @param {AbortController} [abortController] */
async function run(abortController) {
  const start = performance.now(), cpu = cpuMs();
  let events = 0, result_ms = null, error = null;
  try {
    for await (const message of query({ prompt, options: { ...options, abortController } })) {
      events++;
      if (message.type === "result" && !message.is_error) result_ms = performance.now() - start;
    }
  } catch (failure) { error = String(failure).slice(0, 160); }
  report({ events, result_ms, cpu_ms: cpuMs() - cpu, error });
}

async function turns() {
  const session = await open(), turn_ms = [];
  await sleep(1000);
  const cpu = cpuMs();
  while (turn_ms.length < count) turn_ms.push(await session.turn());
  report({ turn_ms, cpu_ms: cpuMs() - cpu, calls });
  await session.close();
}

await {
  once: run,
  async run() { await run(); await stdinClosed(); },
  turns,
  async tools() {
    // Only this mode pays for loading it.
    const { z } = await import("zod");
    const echo = tool("echo", "Returns its text.", { text: z.string() }, async ({ text }) => {
      calls++;
      return { content: [{ type: "text", text }] };
    }, { annotations: { readOnlyHint: true }, alwaysLoad: true });
    options.mcpServers = { host: createSdkMcpServer({ name: "host", tools: [echo] }) };
    options.allowedTools?.push("mcp__host__echo");
    await turns();
  },
  async policy() {
    /** @type {import("@anthropic-ai/claude-agent-sdk").HookCallback} */
    const allow = async () => {
      calls++;
      return { hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow" } };
    };
    options.hooks = { PreToolUse: [{ hooks: [allow], onFailure: "block" }] };
    await turns();
  },
  // By default the SDK loads the folder's settings without asking.
  "trusted-policy"() { return this.policy(); },
  async sessions() {
    const all = [];
    while (all.length < count) { const session = await open(); all.push(session); await session.turn(); }
    report({ open: all.length });
    await stdinClosed();
    await Promise.all(all.map((session) => session.close()));
  },
  async streams() {
    const all = [];
    while (all.length < count) all.push(await open());
    /** @type {number[]} */
    const delay_ms = [];
    const cpu = cpuMs();
    /** @param {string} written */
    const note = (written) => { delay_ms.push(performance.timeOrigin + performance.now() - Number(written) / 1000); };
    await Promise.all(all.map((session) => session.turn(note)));
    report({ cpu_ms: cpuMs() - cpu, delay_ms });
    await Promise.all(all.map((session) => session.close()));
  },
  async cancel() {
    const controller = new AbortController();
    process.on("SIGUSR2", () => controller.abort());
    await run(controller);
    await sleep(60_000);
  },
}[mode]?.();
