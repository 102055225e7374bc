// Each sample's text, cursor and recent edits. They last as long as the tab, through Reload and Back.

import { SAMPLES } from "./samples.js";

const STORED = "copilot-server-playground";
const KEPT_EDITS = 8;
const MAX_EDITED_CHARS = 20_000; // each edit is sent as two whole texts

export class Files {
  #monaco;
  #editor;
  #files = new Map();
  #stored = readStored();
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
    const { text, offset, history } = original(sample);
    model.pushStackElement();
    this.#editor.executeEdits("reset", [{ range: model.getFullModelRange(), text }]);
    model.pushStackElement();
    Object.assign(this.current, { history, row: null, dismissed: new Set() });
    this.#editor.setPosition(model.getPositionAt(offset));
    this.#store();
  }

  #create(sample) {
    let { text, history } = this.#stored.files[sample] ?? original(sample);
    const model = this.#monaco.editor.createModel(text, SAMPLES[sample].mode ?? sample);
    const file = { sample, model, history, row: null, dismissed: new Set() };
    model.onDidChangeContent(({ changes }) => {
      // Keys on one line are one edit.
      const row = changes[0].range.startLineNumber;
      const before = (row === file.row && file.history.pop()?.before) || text;
      text = model.getValue();
      const edits = before === text ? file.history : [...file.history, { before, after: text }];
      file.history = Math.max(before.length, text.length) > MAX_EDITED_CHARS ? [] : edits.slice(-KEPT_EDITS);
      file.typing = changes[0].text.trim().length <= 2; // a key, and perhaps its closer
      file.row = before === text ? null : row;
      this.#store();
    });
    return file;
  }

  #store() {
    const { sample, model, history } = this.current;
    const offset = model.getOffsetAt(this.#editor.getPosition());
    this.#stored.sample = sample;
    this.#stored.files[sample] = { text: model.getValue(), offset, history };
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
  const history = edited ? [{ before: text.replace(edited[1], edited[0]), after: text }] : [];
  return { text, offset: marked.indexOf("▌"), history };
}

function readStored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORED)) ?? { files: {} };
  } catch {
    return { files: {} };
  }
}
