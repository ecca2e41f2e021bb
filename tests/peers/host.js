// The official client, with every capability that a server can ask of one.

import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks";
import {
  CallToolResultSchema,
  CreateMessageRequestSchema,
  CreateTaskResultSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";

const INFO = { name: "test-host", version: "1.0.0" };

export const plainHost = () => new Client(INFO);

/** `roots` are folders, read anew on each request. `beforeSampling` can delay an answer. */
export function fullHost(roots, beforeSampling = () => {}) {
  const taskStore = new InMemoryTaskStore();
  const capabilities = {
    roots: { listChanged: true },
    sampling: {},
    elicitation: { form: {}, url: {} },
    tasks: { requests: { sampling: { createMessage: {} }, elicitation: { create: {} } } },
  };
  const client = new Client(INFO, { capabilities, taskStore });
  client.onclose = () => taskStore.cleanup();

  const answer = (schema, resultFor) =>
    client.setRequestHandler(schema, async ({ params }, extra) => {
      const result = await resultFor(params);
      if (!params?.task) return result;
      const task = { ...(await extra.taskStore.createTask({ ttl: params.task.ttl })) };
      await extra.taskStore.storeTaskResult(task.taskId, "completed", result);
      return { task };
    });
  answer(ListRootsRequestSchema, () => ({ roots: roots.map((root) => ({ uri: pathToFileURL(root).href })) }));
  answer(CreateMessageRequestSchema, async ({ messages }) => {
    await beforeSampling();
    const content = { type: "text", text: `You said: ${messages[0].content.text}` };
    return { role: "assistant", model: "parrot", content };
  });
  answer(ElicitRequestSchema, ({ mode }) =>
    mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "alice", interpretation: "snake" } },
  );
  return client;
}

export async function startTask(client, name, args) {
  const params = { name, arguments: args, task: { ttl: 60_000 } };
  return (await client.request({ method: "tools/call", params }, CreateTaskResultSchema)).task.taskId;
}

export const taskResult = (client, taskId) => client.experimental.tasks.getTaskResult(taskId, CallToolResultSchema);

export const received = (transcript, method) =>
  transcript.flatMap((entry) => (entry.received?.method === method ? [entry.received] : []));
