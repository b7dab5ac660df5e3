// Prints labels into the folder LABELS, and waits while that holds a file named `paused`.
// It has no helper library: the lower half of this file is the whole of worker.proto.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const { LABELS = ".", MEMQL_WORKER_URL = "http://127.0.0.1:8081", MEMQL_WORKER_TOKEN } = process.env;
const capabilities = { "integration.labels.print": "SIDE_EFFECT_WRITE" };

async function printLabel(call, log, signal) {
  const file = `${call.operation}.txt`;
  const printed = { resultJson: JSON.stringify({ file }) };
  if (call.lookup) return existsSync(join(LABELS, file)) ? printed : { absent: true };

  const { text } = JSON.parse(call.argumentsJson);
  if (!text.trim()) return { failure: { code: "label_blank", message: "a label needs some text" } };
  log("waiting for the printer");
  while (existsSync(join(LABELS, "paused"))) await sleep(100, null, { signal });
  appendFileSync(join(LABELS, file), `${text}\n`);
  log("printed");
  return printed;
}

const proto = loader.loadSync(fileURLToPath(new URL("worker.proto", import.meta.url)));
const { Workers } = grpc.loadPackageDefinition(proto).memql.worker.v1;
const url = new URL(MEMQL_WORKER_URL);
const tls = url.protocol === "https:" ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
const engine = new Workers(url.host, tls, { "grpc.max_reconnect_backoff_ms": 2000 });
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${MEMQL_WORKER_TOKEN}`);
const refusals = ["UNAUTHENTICATED", "PERMISSION_DENIED", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND"];

// A call that is cut off becomes uncertain, so a signal lets the one in hand finish.
let stopping = false;
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (stopping = true));

// Sends the request again until an engine answers, which the protocol makes safe.
async function send(method, request) {
  for (;;) {
    try {
      const options = { deadline: Date.now() + 30_000 };
      return await promisify(engine[method]).call(engine, request, metadata, options);
    } catch (error) {
      if (refusals.includes(grpc.status[error.code])) throw error;
      if (stopping && method === "Take") return {};
      await sleep(500);
    }
  }
}

async function serve(call) {
  if (!(call.secondsLeft > 0)) return { failure: { code: "too_late", message: "its time ran out" } };
  const stop = new AbortController();
  const deadline = setTimeout(() => stop.abort(), call.secondsLeft * 1000);
  const unsent = [];
  let outcome;
  const work = printLabel(call, (line) => unsent.push(line), stop.signal)
    .catch((error) => ({ unknown: `its worker threw ${error.name}` }))
    .then((ended) => (outcome = ended));
  for (let sequence = 1; !outcome || unsent.length; sequence++) {
    const report = { callId: call.id, sequence, lines: unsent.splice(0) };
    if ((await send("Report", report)).stop) stop.abort();
    await Promise.race([work, sleep(1000)]);
  }
  clearTimeout(deadline);
  return outcome;
}

try {
  let ticket = randomUUID();
  while (!stopping) {
    const { call } = await send("Take", { ticket, capabilities });
    if (!call) continue;
    await send("Finish", { callId: call.id, ...(await serve(call)) });
    ticket = randomUUID();
  }
  engine.close();
} catch (error) {
  console.error(`error: ${error.details ?? error}`);
  process.exit(1);
}
