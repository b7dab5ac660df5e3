// A client for one installation. Its types come from that installation's /openapi.json.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

export type Concept = components["schemas"]["Concept"];
export type Version = components["schemas"]["Version"];
export type Problem = components["schemas"]["Problem"];

export class MemqlError extends Error {
  constructor(readonly problem: Problem) {
    super(`${problem.detail} [${problem.code}]`);
  }
}

export class MirrorWriteRefused extends MemqlError {
  /** The connector that alone may write the concept. */
  readonly origin: string;

  constructor(problem: components["schemas"]["MirrorWriteRefused"]) {
    super(problem);
    this.origin = problem.origin;
  }
}

export function connect(url: string, key: string) {
  return createClient<paths>({ baseUrl: url, headers: { Authorization: `Bearer ${key}` } });
}

/** The result of a call, or its problem thrown as a typed error. */
export async function result<T>(
  call: Promise<{ data?: { result: T }; error?: Problem }>,
): Promise<T> {
  const { data, error } = await call;
  if (data) return data.result;
  if (isMirrorRefusal(error!)) throw new MirrorWriteRefused(error);
  throw new MemqlError(error!);
}

/** Pages of a concept's changes, for ever. Save each one's cursor with the work that it causes. */
export async function* follow(
  memql: ReturnType<typeof connect>,
  concept: string,
  cursor?: string,
): AsyncGenerator<{ result: Version[]; cursor: string }> {
  for (;;) {
    const { data, error } = await memql.GET("/v1/changes/{concept}", {
      params: { path: { concept }, query: { cursor, wait: 20 } },
    });
    if (typeof data !== "object") throw new MemqlError(error!);
    cursor = data.cursor;
    if (data.result.length > 0) yield data;
  }
}

export function badge({ dataState, dataOrigin, dataMirroredTo }: Concept): string {
  switch (dataState) {
    case "mirror":
      return `Mirror of ${dataOrigin}`;
    case "origin":
      return `Origin, mirrored to ${dataMirroredTo.join(", ")}`;
    case "native":
      return "Native";
  }
}

function isMirrorRefusal(problem: Problem): problem is components["schemas"]["MirrorWriteRefused"] {
  return problem.code === "mirror_write_refused";
}
