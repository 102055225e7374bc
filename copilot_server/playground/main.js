// Ties the page together: the server's health and the editor's requests.

import { showConfigs } from "./configs.js";
import { byId, element, notify, setText } from "./dom.js";
import { createEditor } from "./editor.js";
import { record, recordEdit } from "./inspector.js";
import { SAMPLES } from "./samples.js";
import { UNREACHABLE, address, addressWith, call, health } from "./server.js";

const SESSION = `playground-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
const HEALTH = { ok: "Ready", loading: "Loading", locked: "Needs a key", failed: "Unavailable", offline: "Offline" };
const NEXT_EDIT = "Next edit: Tab applies it, Esc dismisses it";

let editor;
let status;
let hasEditModel = false;
let newest; // the signal of the request that the page is waiting for
let nextCheck;

/** A next edit from the rules comes first. While the user types, only a rename or a sure one does. */
async function suggest({ place, edited, typing }, signal) {
  if (status === "loading") return null;
  setText("activity", "Thinking…");
  newest = signal;
  const settle = (text) => newest === signal && setText("activity", text);
  try {
    const edit = await nextEdit(edited, false, signal);
    const waits = place.explicit || (typing && edit?.kind !== "rename" && (edit?.early || !edit?.certain));
    const first = (edit && !waits ? edit : await completion(place, signal)) ?? edit;
    const suggestion = first ?? (hasEditModel ? await nextEdit(edited, true, signal) : null);
    if (suggestion?.isEdit) recordEdit(suggestion);
    notify("error", "");
    settle(suggestion?.isEdit ? NEXT_EDIT : suggestion ? "" : "No suggestion here");
    return suggestion;
  } catch (error) {
    settle("");
    if (signal.aborted) return null;
    if ([0, 401].includes(error.status)) await checkHealth(); // which says what is wrong, and when that is over
    else notify("error", error.message);
    return null;
  }
}

async function nextEdit(edited, asksModel, signal) {
  if (!edited.steps.length) return null;
  const { edits } = await call("playground/edit", { ...edited, session: SESSION, asks_model: asksModel }, signal);
  return edits[0] && { ...edits[0], isEdit: true };
}

async function completion(place, signal) {
  const began = performance.now();
  const suggestion = await call("playground/suggest", { ...place, session: SESSION }, signal);
  record({ ...suggestion, latency: latencySince(began) });
  const start = [...place.prefix].length;
  return suggestion.text ? { start, end: start + (suggestion.replaces ?? 0), text: suggestion.text } : null;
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

async function checkHealth() {
  const report = await health();
  const before = status;
  status = report.admitted === false ? "locked" : report.status in HEALTH ? report.status : "failed";
  hasEditModel = Boolean(report.edit_model);
  clearTimeout(nextCheck);
  nextCheck = setTimeout(checkHealth, status === "ok" ? 3000 : 500);
  showHealth(report);
  if (status === before) return;
  const trouble = { failed: `No suggestions: ${report.stage ?? report.error?.message}.`, offline: UNREACHABLE };
  if (editor || trouble[status] || trouble[before]) notify("error", trouble[status] ?? "");
  begin(); // before any wait, during which the editor could get ready and begin too
  if (status !== "offline" && status !== "locked") await loadConfigs();
}

/** The page's own files need the key too, so it moves to an address that holds it. The text comes along. */
async function useKey(event) {
  event.preventDefault();
  const keyed = addressWith(byId("key").value.trim());
  if ((await health(keyed)).admitted) location.replace(keyed);
  else notify("error", "The server does not know that key.");
}

function showHealth(report) {
  byId("health").dataset.state = status;
  setText("health", HEALTH[status]);
  notify("warnings", (report.warnings ?? []).join("\n"));
  byId("facts").hidden = status !== "ok";
  byId("unlock").hidden = status !== "locked";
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
    const [dismiss, back] = [() => setText("activity", ""), () => byId("ask").focus()];
    editor = await createEditor(byId("editor"), { suggest, dismiss, leave: focusAfterEditor, back });
  } catch {
    setText("activity", "");
    return notify("error", "The editor could not be loaded. Reload the page.");
  }
  picker.value = editor.sample();
  follow(picker);
  byId("ask").addEventListener("click", () => ask(true));
  byId("reset").addEventListener("click", () => {
    editor.reset();
    ask(false);
  });
  byId("ask").disabled = byId("reset").disabled = false;
  setText("activity", "");
  begin();
}

/** A choice by keyboard leaves the focus, so that the arrows can go on through the list. Tab then accepts from there. */
function follow(picker) {
  let [byKey, chosen] = [false, false];
  picker.addEventListener("pointerdown", () => (byKey = false));
  picker.addEventListener("blur", () => (byKey = chosen = false));
  picker.addEventListener("keydown", (event) => {
    byKey = true;
    if (event.key !== "Tab" || event.shiftKey || !chosen) return;
    event.preventDefault();
    editor.focus();
    editor.accept();
  });
  picker.addEventListener("change", () => {
    editor.open(picker.value);
    chosen = byKey;
    if (byKey) editor.trigger();
    else ask(false);
  });
}

function focusAfterEditor() {
  byId(byId("history").disabled ? "ask" : "history").focus();
}

byId("unlock").addEventListener("submit", useKey);
checkHealth();
startEditor();
