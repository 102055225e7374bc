// Each sample's text, cursor and latest steps. They last as long as the tab, through Reload and Back.

import { SAMPLES } from "./samples.js";

const STORED = "copilot-server-playground";
const KEPT_STEPS = 300;
const MAX_EDITED_CHARS = 20_000;

export class Files {
  #monaco;
  #editor;
  #files = new Map();
  #stored = readStored();
  #act = "made";
  current;

  constructor(monaco, editor) {
    [this.#monaco, this.#editor] = [monaco, editor];
    this.open(this.#stored.sample in SAMPLES ? this.#stored.sample : Object.keys(SAMPLES)[0]);
    editor.onDidChangeCursorPosition(() => this.#store());
  }

  open(sample) {
    if (!this.#files.has(sample)) this.#files.set(sample, this.#create(sample));
    const { offset } = this.#stored.files[sample] ?? original(sample);
    this.current = this.#files.get(sample);
    this.#editor.setModel(this.current.model);
    this.#editor.setPosition(this.current.model.getPositionAt(offset));
    this.#editor.revealPositionInCenterIfOutsideViewport(this.#editor.getPosition());
    this.#store();
  }

  /** As an edit, so that it can be undone. */
  reset() {
    const { model, sample } = this.current;
    const { text, offset, log } = original(sample);
    model.pushStackElement();
    this.#editor.executeEdits("reset", [{ range: model.getFullModelRange(), text }]);
    model.pushStackElement();
    Object.assign(this.current, { log, typing: false });
    this.#editor.setPosition(model.getPositionAt(offset));
    this.#store();
  }

  /** Applies a next edit as one step, which one undo takes back. Its offsets count code points. */
  accept({ start, end, text, hole, keeps_cursor: keepsCursor }) {
    const { model } = this.current;
    const range = this.rangeOf({ start, end });
    const from = model.getOffsetAt(range.getStartPosition());
    this.#act = "accepted";
    model.pushStackElement();
    this.#editor.executeEdits("next edit", [{ range, text }]);
    model.pushStackElement();
    this.#act = "made";
    if (!keepsCursor) this.#editor.setPosition(model.getPositionAt(from + units(text, hole ?? Infinity)));
    this.#editor.revealPositionInCenterIfOutsideViewport(this.#editor.getPosition());
  }

  dismiss({ start, end, text, rule, certain }) {
    note(this.current.log, { start, end, text, rule, certain, act: "dismissed" });
    this.#store();
  }

  rangeOf({ start, end }) {
    const { model } = this.current;
    const [from, to] = [start, end].map((each) => model.getPositionAt(units(model.getValue(), each)));
    return this.#monaco.Range.fromPositions(from, to);
  }

  #create(sample) {
    const stored = this.#stored.files[sample];
    let { text, log } = stored?.log ? stored : original(sample);
    const model = this.#monaco.editor.createModel(text, SAMPLES[sample].mode ?? sample);
    const file = { sample, model, log };
    model.onDidChangeContent(({ changes }) => {
      // They come from the bottom up, so each one's offsets hold after those before it.
      for (const { rangeOffset, rangeLength, text: written } of changes) {
        const [start, end] = [rangeOffset, rangeOffset + rangeLength].map((each) => points(text.slice(0, each)));
        note(file.log, { start, end, text: written, act: this.#act });
      }
      const longest = Math.max(text.length, (text = model.getValue()).length);
      if (longest > MAX_EDITED_CHARS) file.log = { text: text.length > MAX_EDITED_CHARS ? "" : text, steps: [] };
      file.typing = this.#act === "made" && changes[0].text.trim().length <= 2; // a key, and perhaps its closer
      this.#store();
    });
    return file;
  }

  #store() {
    const { sample, model, log } = this.current;
    const offset = model.getOffsetAt(this.#editor.getPosition());
    this.#stored.sample = sample;
    this.#stored.files[sample] = { text: model.getValue(), offset, log };
    try {
      sessionStorage.setItem(STORED, JSON.stringify(this.#stored));
      onbeforeunload = null;
    } catch {
      // Storage is full or forbidden, so have the browser ask before the text is lost.
      onbeforeunload = (event) => event.preventDefault();
    }
  }
}

function original(sample) {
  const { text: marked, edited } = SAMPLES[sample];
  const text = marked.replace("▌", "");
  const offset = marked.indexOf("▌");
  if (!edited) return { text, offset, log: { text, steps: [] } };
  const start = points(text.slice(0, text.indexOf(edited[1])));
  const step = { start, end: start + points(edited[0]), text: edited[1] };
  return { text, offset, log: { text: text.replace(edited[1], edited[0]), steps: [step] } };
}

/** Adds a step to a log, which is a text and the steps since. The server makes the history of it. */
function note(log, step) {
  log.steps.push(step);
  if (log.steps.length <= KEPT_STEPS) return;
  const { start, end, text, act } = log.steps.shift();
  if (act === "dismissed") return;
  log.text = log.text.slice(0, units(log.text, start)) + text + log.text.slice(units(log.text, end));
}

export const points = (text) => [...text].length;
const units = (text, codePoints) => [...text].slice(0, codePoints).join("").length;

function readStored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORED)) ?? { files: {} };
  } catch {
    return { files: {} };
  }
}
