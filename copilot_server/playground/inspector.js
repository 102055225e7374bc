// What each suggestion cost, what the model saw, and what trimming did.

import { byId, element, marked, setText } from "./dom.js";

const KEPT = 20;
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

const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function summary({ text, latency }) {
  return `${duration(latency)} · ${text.trim().split("\n")[0].slice(0, 60) || "(nothing shown)"}`;
}

function show(suggestion) {
  const { drafted_tokens: drafted, accepted_tokens: accepted } = suggestion;
  byId("nothing-yet").hidden = true;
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

function showTrimming({ text, untrimmed, reasons }) {
  const [shown, written] = [[...text], [...untrimmed]];
  let same = 0;
  while (same < shown.length && shown[same] === written[same]) same += 1;
  const [kept, removed, added] = [shown.slice(0, same), written.slice(same), shown.slice(same)].map((s) => s.join(""));
  // A removed line break would otherwise be invisible.
  const pieces = [["mark", kept], ["del", removed.replaceAll("\n", "↵\n")], ["ins", added]];
  byId("written").replaceChildren(...pieces.filter(([, piece]) => piece).map(([tag, piece]) => element(tag, piece)));
  const verdict = text ? "Trimmed" : "Not shown";
  setText("reasons", reasons.length ? `${verdict}: ${reasons.join("; ")}.` : "Nothing was trimmed.");
}
