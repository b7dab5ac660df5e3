const REFRESH_MS = 3_000;
const TIMELINE_MS = 30_000;
const PATIENCE_MS = 20_000;
const KEPT_STATES = 200;
const DEAD_LETTERS = 100;

const $ = (selector) => document.querySelector(selector);

/** Strings become text nodes. Nothing on this page is built from markup. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
const line = (className, ...children) => element("div", className, ...children);
const code = (text) => element("code", "", text);
const badge = (className, text) => element("span", `badge ${className}`, text);
const button = (className, label, onclick) =>
  Object.assign(element("button", className, label), { onclick });
const row = (...cells) => element("tr", "", ...cells.map((c) => element("td", "", ...[c].flat())));

/** Rows that have not changed are left alone, and so keep the focus and the selection. */
function fill(section, rows, note = "") {
  const body = $(`${section} tbody`);
  rows.forEach((fresh, index) => {
    const shown = body.rows[index];
    if (!shown) body.append(fresh);
    else if (!shown.isEqualNode(fresh)) shown.replaceWith(fresh);
  });
  while (body.rows.length > rows.length) body.deleteRow(-1);
  $(`${section} table`).hidden = !rows.length;
  $(`${section} .note`).textContent = note;
}

async function request(path, args, reviver) {
  const response = await fetch(path, {
    method: args ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sessionStorage.apiKey}` },
    body: JSON.stringify(args),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  if (response.ok) return JSON.parse(text, reviver);
  const isOurs = response.headers.get("Content-Type") === "application/problem+json";
  const detail = isOurs ? JSON.parse(text).detail : `the server answered ${response.status}`;
  throw Object.assign(new Error(detail), { status: response.status });
}

const datasync = async (verb, args = {}) =>
  (await request(`v1/builtin/platform.datasync${verb}`, args)).result;

function versionsOf(concept, id, cursor, reviver) {
  const path = [concept, id].map(encodeURIComponent).join("/");
  return request(`v1/rows/${path}/history?${new URLSearchParams({ cursor })}`, undefined, reviver);
}

function dataState({ dataState, dataOrigin, dataMirroredTo }) {
  if (dataState === "mirror") return `Mirror of ${dataOrigin}`;
  return dataState === "origin" ? `Origin, mirrored to ${dataMirroredTo.join(", ")}` : "Native";
}

async function showConcepts() {
  const { result } = await request("v1/concepts");
  const concepts = result.filter(({ origin }) => origin !== "core" || $("#core").checked);
  concepts.sort((a, b) => a.id.localeCompare(b.id));
  const rows = concepts.map((concept) =>
    row(code(concept.id), badge(concept.dataState, dataState(concept)), concept.description),
  );
  fill("#concepts", rows, rows.length ? "" : "No bundle declares a concept.");
  const [menu, ids] = [$("#concept"), concepts.map(({ id }) => id)];
  if (String([...menu.options].map(({ value }) => value)) !== String(ids)) {
    menu.replaceChildren(...ids.map((id) => new Option(id, id, false, id === menu.value)));
  }
}

const timelines = new Map();

/** The states of a domain that the engine recorded, and those that this page has seen. */
async function timelineOf(domain) {
  const timeline = timelines.get(domain.id) ?? { seen: [], expires: 0 };
  timelines.set(domain.id, timeline);
  if (timeline.expires < Date.now()) {
    const { result } = await versionsOf("v1:platform:syncState", domain.id, "").catch((error) => {
      if (error.status === 404) return { result: [] }; // no drain has served it yet
      throw error;
    });
    timeline.recorded = result.map((it) => ({ ...it.payload, at: Date.parse(it.createdAt) }));
    timeline.expires = Date.now() + TIMELINE_MS;
  }
  const at = Math.max(Date.now(), timeline.recorded.at(-1)?.at ?? 0); // the clocks may differ
  timeline.seen = [...timeline.seen.slice(-KEPT_STATES), { ...domain, at }];
  return [...timeline.recorded, ...timeline.seen].sort((a, b) => a.at - b.at);
}

/** The latest value, over a chart in steps: a state is recorded when it changes. */
function trend(states, measure, format = (count) => count.toLocaleString()) {
  const values = states.map((state) => measure(state) || 0);
  const [peak, start, end] = [Math.max(...values), states[0].at, states.at(-1).at];
  const x = (state) => Math.round((118 * (state.at - start)) / (end - start || 1));
  const y = (value) => Math.round(24 - (22 * value) / (peak || 1));
  const steps = states.map((state, index) => `H${x(state)}V${y(values[index])}`);
  const chart = $("#chart").content.firstElementChild.cloneNode(true);
  chart.querySelector("path").setAttribute("d", `M0 24${steps.join("")}H120V24`);
  chart.querySelector("title").textContent = `Since ${new Date(start).toLocaleString()}`;
  const highest = element("small", "quiet", peak ? `  peak ${format(peak)}` : "");
  return [line("", format(values.at(-1)), highest), chart];
}

function duration(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function condition({ paused, lastError, deadLetterCount, backfillStatus }) {
  if (paused) return badge("waiting", "Paused");
  if (lastError || deadLetterCount) return badge("bad", "Needs attention");
  const isFilling = ["queued", "running"].includes(backfillStatus);
  return isFilling ? badge("waiting", "Backfilling") : badge("good", "Healthy");
}

async function showSync() {
  const rows = (await datasync("Status")).map(async (domain) => {
    const states = await timelineOf(domain);
    const way = domain.direction === "inbound" ? "from" : "to";
    return row(
      [code(domain.conceptId), line("quiet", `${way} ${domain.connector}`)],
      [condition(domain), line("quiet", domain.lastError ?? "")],
      trend(states, (state) => state.lagSeconds, duration),
      trend(states, (state) => state.driftCount),
      trend(states, (state) => state.outboxDepth + state.inboundDepth),
      line("quiet", duration(Math.round((states.at(-1).at - states[0].at) / 1000))),
    );
  });
  fill("#sync", await Promise.all(rows), rows.length ? "" : "No concept names a connector.");
}

async function showDeadLetters() {
  const entries = await datasync("ListOutbox", { status: "dead", limit: DEAD_LETTERS });
  const rows = entries.map((entry) => {
    const name = button("link", entry.rowRef, () => showHistory(entry.conceptId, entry.rowRef));
    const shown = row(
      [line("", name), element("code", "quiet", entry.conceptId)],
      entry.version,
      entry.target,
      entry.attempts,
      line("", entry.lastError ?? ""),
      [action("Retry", retry, entry), action("Discard", discard, entry)],
    );
    shown.dataset.entry = entry.id;
    return shown;
  });
  const more = `These are the newest ${DEAD_LETTERS}. memql outbox list shows more.`;
  fill("#dead", rows, { 0: "None.", [DEAD_LETTERS]: more }[rows.length]);
}

async function retry({ id, rowRef }) {
  const { retried } = await datasync("RetryOutboxEntry", { entryId: id });
  return retried ? `Queued ${rowRef} again.` : `Not sent: ${rowRef} has a newer version.`;
}

async function discard({ id, rowRef, target, version }) {
  if (!confirm(`Never send version ${version} of ${rowRef} to ${target}?`)) return "";
  await datasync("DiscardOutboxEntry", { entryId: id, reason: "discarded on the status page" });
  return `Discarded version ${version} of ${rowRef}.`;
}

const action = (label, act, entry) =>
  button("", label, async () => {
    $("#outcome").textContent = await act(entry).catch((error) => error.message);
    await refresh();
  });

/** A JavaScript number would round a long id or a decimal. */
const keepDigits = (_, value, context) =>
  typeof value === "number" && context ? JSON.rawJSON(context.source) : value;

const encoded = (fields) => new Map(Object.entries(fields).map(([k, v]) => [k, JSON.stringify(v)]));

function changes({ payload, retired }, earlier) {
  if (retired) return [badge("bad", "Deleted")];
  const before = encoded(earlier && !earlier.retired ? earlier.payload : {});
  const after = encoded(payload);
  const changed = [...new Set([...after.keys(), ...before.keys()])]
    .filter((name) => before.get(name) !== after.get(name))
    .map((name) =>
      line("", element("code", "quiet", `${name}: `), code(after.get(name) ?? "removed")),
    );
  return changed.length ? changed : [line("quiet", "Nothing")];
}

let latestLookUp;

async function showHistory(concept, id, cursor = "", earlier = []) {
  [$("#concept").value, $("#row").value, $("#later").hidden] = [concept, id, true];
  const lookUp = (latestLookUp = versionsOf(concept, id, cursor, keepDigits));
  const page = await lookUp.catch((error) => ({ result: [], problem: error.message }));
  if (lookUp !== latestLookUp) return;
  const versions = [...earlier, ...page.result];
  const rows = versions.map((version, index) =>
    row(
      JSON.stringify(version.version),
      [line("", new Date(version.createdAt).toLocaleString()), line("quiet", version.createdBy)],
      changes(version, versions[index - 1]),
    ),
  );
  fill("#history", rows, page.problem);
  $("#later").hidden = !page.cursor;
  $("#later").onclick = () => showHistory(concept, id, page.cursor, versions);
  if (!cursor) $("#history").scrollIntoView({ block: "nearest" });
}

const forOwners = (section, show) =>
  show().catch((error) => {
    if (error.status !== 403) throw error;
    fill(section, [], "This needs an owner's key.");
  });

async function refresh() {
  const key = sessionStorage.apiKey;
  try {
    if (key) {
      await showConcepts();
      await Promise.all([forOwners("#sync", showSync), forOwners("#dead", showDeadLetters)]);
      $("#updated").textContent = `Updated ${new Date().toLocaleTimeString()}`;
      $("#problem").textContent = "";
    }
  } catch (error) {
    if (key !== sessionStorage.apiKey) return;
    if (error.status === 401) sessionStorage.removeItem("apiKey");
    $("#problem").textContent = `Cannot read the status: ${error.message}.`;
  }
  $("main").hidden = $("#updated").hidden = $("#forget").hidden = !sessionStorage.apiKey;
  $("#sign-in").hidden = Boolean(sessionStorage.apiKey);
}

/** The key lasts as long as the tab. Nothing that the one before it read stays on show. */
function useKey(key) {
  sessionStorage.apiKey = key.trim();
  $("#key").value = "";
  fill("#history", []);
  return refresh();
}

/** A browser sends no fragment to a server. It is taken out of the address bar all the same. */
function takeKeyFromAddress() {
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  if (key) history.replaceState(null, "", location.pathname);
  return key ? useKey(key) : refresh();
}

addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", takeKeyFromAddress);
$("#sign-in").onsubmit = () => useKey($("#key").value);
$("#forget").onclick = () => useKey("");
$("#look-up").onsubmit = () => showHistory($("#concept").value, $("#row").value);
$("#core").onchange = refresh;

await takeKeyFromAddress();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh();
}
