// What each suggestion cost, what the model saw, and what trimming did.

import { byId, element, marked, setText } from "./dom.js";

const KEPT = 20;
const SHORTEST_RUN = 3; // fewer equal characters are chance
const SENTINEL = /(<[|｜[]?(?:fim|file|repo)[\w▁-]{1,12}[|｜\]]?>|<(?:PRE|SUF|MID)>|\[(?:PREFIX|SUFFIX)\])/;
const recent = []; // newest first

byId("history").addEventListener("change", (event) => show(recent[event.target.selectedIndex]));

export function record(suggestion) {
  recent.unshift(suggestion);
  recent.splice(KEPT);
  byId("history").replaceChildren(...recent.map((each) => element("option", summary(each))));
  byId("history").disabled = false;
  show(suggestion);
}

/** Describes a next edit, in place of the latest suggestion. */
export function recordEdit({ why, source, hole }) {
  byId("report").hidden = true;
  byId("instead").hidden = false;
  const reason = source === "model" ? "The edit model predicts it." : why || "It follows from your latest change.";
  setText("instead", `Next edit. ${reason}${hole === null ? "" : " A part of it is left for you to write."}`);
}

const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function summary({ text, latency }) {
  return `${duration(latency)} · ${text.trim().split("\n")[0].slice(0, 60) || "(nothing shown)"}`;
}

function show(suggestion) {
  const { drafted_tokens: drafted, accepted_tokens: accepted } = suggestion;
  byId("instead").hidden = true;
  byId("report").hidden = false;
  setText("latency", duration(suggestion.latency));
  setText("cached", String(suggestion.cached_tokens));
  setText("computed", String(suggestion.computed_tokens));
  setText("drafts", drafted ? `${accepted} of ${drafted}` : "–");
  showTimeline(suggestion);
  showTrimming(suggestion);
  showSnippets(suggestion);
  byId("prompt").replaceChildren(...marked(suggestion.prompt, SENTINEL, "mark"));
  byId("prompt").scrollTop = byId("prompt").scrollHeight; // the cursor is at the end
}

function showSnippets({ snippets = [] }) {
  const entry = ({ path, reason, used }) => [element("mark", path), ` (${reason})\n${used || "No room for it."}\n`];
  byId("context").hidden = !snippets.length;
  byId("snippets").replaceChildren(...snippets.flatMap(entry));
}

function showTimeline({ latency, prefill_ms: prefill, decode_ms: decode }) {
  const stages = [
    ["prefill", "Prompt", prefill],
    ["decode", "Writing", decode],
    ["other", "Queue and network", Math.max(0, latency - prefill - decode)],
  ];
  for (const [name, label, ms] of stages) {
    document.querySelector(`.timeline .${name}`).style.flexGrow = ms;
    document.querySelector(`.legend .${name}`).textContent = `${label} ${duration(ms)}`;
  }
}

function showTrimming({ text, untrimmed, reasons, prompt, healed = "" }) {
  // A removed line break would otherwise be invisible.
  const piece = ([tag, part]) => element(tag, tag === "del" ? part.replaceAll("\n", "↵\n") : part);
  const pieces = [["span", healed], ...differences([...untrimmed], [...text])];
  byId("written").replaceChildren(...pieces.filter(([, part]) => part).map(piece));
  const silence = prompt ? "The model wrote nothing: it sees nothing missing here." : "The model was not asked.";
  const plain = untrimmed ? (text === untrimmed ? "Nothing was trimmed." : "Trimmed to fit the file.") : silence;
  const verdict = reasons.length ? `${text ? "Trimmed" : "Not shown"}: ${reasons.join("; ")}.` : plain;
  const retyped = healed ? ` The prompt stops before “${healed}”, so that the model can write the word whole.` : "";
  setText("reasons", verdict + retyped);
}

/** Tagged parts that turn `written` into `shown`: their longest common run is kept, and then each side is compared. */
function differences(written, shown, shortest = 1) {
  let [from, to, length] = [0, 0, 0];
  let runs = [];
  written.forEach((character, i) => {
    runs = shown.map((other, j) => (character === other ? (runs[j - 1] ?? 0) + 1 : 0));
    const longest = Math.max(0, ...runs);
    if (longest > length) [from, to, length] = [i + 1 - longest, runs.indexOf(longest) + 1 - longest, longest];
  });
  if (length < shortest) return [["del", written.join("")], ["ins", shown.join("")]];
  return [
    ...differences(written.slice(0, from), shown.slice(0, to), SHORTEST_RUN),
    ["mark", written.slice(from, from + length).join("")],
    ...differences(written.slice(from + length), shown.slice(to + length), SHORTEST_RUN),
  ];
}
