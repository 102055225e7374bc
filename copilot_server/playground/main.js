// Ties the page together: the server's health and the editor's requests.

import { showConfigs } from "./configs.js";
import { byId, element, notify, setText } from "./dom.js";
import { createEditor } from "./editor.js";
import { record } from "./inspector.js";
import { SAMPLES } from "./samples.js";
import { UNREACHABLE, address, call, health } from "./server.js";

const SESSION = `playground-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
const HEALTH = { ok: "Ready", loading: "Loading", failed: "Unavailable", offline: "Offline" };

let editor;
let status;
let configured = false;
let newest; // the signal of the request that the page is waiting for

async function suggest(place, signal) {
  if (status === "loading") return "";
  setText("activity", "Thinking…");
  const began = performance.now();
  newest = signal;
  const settle = (text) => newest === signal && setText("activity", text);
  try {
    const suggestion = await call("playground/suggest", { ...place, session: SESSION }, signal);
    record({ ...suggestion, latency: latencySince(began) });
    notify("error", "");
    settle(suggestion.text ? "" : "No suggestion here");
    return suggestion.text;
  } catch (error) {
    if (!signal.aborted) notify("error", error.message);
    settle("");
    return "";
  }
}

/** By the browser's own record where there is one, which leaves out the time that this page was busy drawing. */
function latencySince(began) {
  const own = (entry) => entry.name.endsWith("/suggest") && entry.startTime >= began;
  const request = performance.getEntriesByType("resource").findLast(own);
  performance.clearResourceTimings();
  return request?.duration ?? performance.now() - began;
}

async function loadConfigs() {
  try {
    showConfigs(await call("playground/editors", { address: address() }));
    configured = true;
  } catch (error) {
    notify("error", error.message);
  }
}

/** Shows the first suggestion once all is ready, unless the user is busy elsewhere in the page. */
function begin() {
  const free = document.activeElement === document.body || byId("editor").contains(document.activeElement);
  if (editor && status === "ok" && free) ask(false);
}

function ask(evenIfUnsure) {
  editor.focus();
  editor.trigger(evenIfUnsure);
}

async function watchHealth() {
  const [report, before] = [await health(), status];
  status = report.status in HEALTH ? report.status : "failed";
  showHealth(report);
  if (status !== before) {
    const trouble = { failed: `No suggestions: ${report.stage ?? report.error?.message}.`, offline: UNREACHABLE };
    if (editor || trouble[status] || trouble[before]) notify("error", trouble[status] ?? "");
    if (!configured && status !== "offline") await loadConfigs();
    begin();
  }
  setTimeout(watchHealth, status === "ok" ? 5000 : 500);
}

function showHealth(report) {
  byId("health").dataset.state = status;
  setText("health", HEALTH[status]);
  notify("warnings", (report.warnings ?? []).join("\n"));
  byId("facts").hidden = status !== "ok";
  byId("loading").hidden = status !== "loading";
  if (status === "ok") {
    setText("model", report.model);
    setText("family", report.family);
    setText("backend", `${report.backend} on ${report.device}`);
  } else if (status === "loading") {
    setText("stage", report.stage);
    if (report.progress === null) byId("progress").removeAttribute("value");
    else byId("progress").value = report.progress;
  }
}

async function startEditor() {
  const picker = byId("language");
  picker.append(...Object.entries(SAMPLES).map(([value, { title }]) => element("option", title, { value })));
  try {
    editor = await createEditor(byId("editor"), { suggest, leave: focusAfterEditor });
  } catch {
    setText("activity", "");
    return notify("error", "The editor could not be loaded. Reload the page.");
  }
  editor.open(picker.value);
  picker.addEventListener("change", () => {
    editor.open(picker.value);
    editor.trigger(); // the focus stays, so that the arrow keys can go on through the list
  });
  byId("ask").addEventListener("click", () => ask(true));
  byId("ask").disabled = false;
  setText("activity", "");
  begin();
}

function focusAfterEditor() {
  byId(byId("history").disabled ? "ask" : "history").focus();
}

watchHealth();
startEditor();
