// Monaco, with the server as its only source of suggestions.

import { Files, points } from "./files.js";
import { SAMPLES } from "./samples.js";

const STATIC = new URL(".", import.meta.url).href;
const DARK = matchMedia("(prefers-color-scheme: dark)");
const OPTIONS = {
  ariaLabel: "Code. Tab accepts a suggestion. Escape leaves the editor.",
  automaticLayout: true,
  fontSize: 14,
  lineHeight: 22,
  lineNumbersMinChars: 4,
  padding: { top: 12 },
  minimap: { enabled: false },
  stickyScroll: { enabled: false },
  scrollbar: { alwaysConsumeMouseWheel: false },
  scrollBeyondLastLine: false,
  overviewRulerLanes: 0,
  renderLineHighlight: "none",
  occurrencesHighlight: "off",
  selectionHighlight: false,
  links: false,
  autoClosingOvertype: "always", // a sample's closers stand for those that typing would have added
  quickSuggestions: false,
  suggestOnTriggerCharacters: false,
  wordBasedSuggestions: "off",
  inlineSuggest: { enabled: true, showToolbar: "never", syntaxHighlightingEnabled: false },
};

// Monaco leaves its own cancelled timers unhandled when a document is replaced. They are not failures.
addEventListener("unhandledrejection", (event) => {
  if (event.reason?.name === "Canceled") event.preventDefault();
});

/**
 * `suggest({place, edited, typing}, signal)` resolves to null, or to `{start, end, text, isEdit}` in code points.
 * `dismiss()` is told of a rejected suggestion. `leave()` and `back()` move the focus to what follows the editor and what precedes it.
 */
export async function createEditor(container, { suggest, dismiss, leave, back }) {
  const monaco = await loadMonaco();
  followTheme(monaco);
  const editor = monaco.editor.create(container, { ...OPTIONS, fontFamily: cssValue("--mono"), model: null });
  const files = new Files(monaco, editor);
  const run = (command) => editor.trigger("playground", `editor.action.inlineSuggest.${command}`);
  let explicit = false; // Monaco calls our own triggers explicit too, so it cannot tell
  let offer = null; // the next edit that is shown
  let tabs = 0; // that came while the edit after an accepted one was on its way
  const hasOffer = editor.createContextKey("hasNextEdit", false);
  const awaitsOffer = editor.createContextKey("awaitsNextEdit", false);
  const show = (edit) => hasOffer.set(Boolean((offer = edit)));
  const stopWaiting = () => awaitsOffer.set(Boolean((tabs = 0)));
  editor.onDidChangeModel(() => {
    show(null);
    stopWaiting();
  });
  editor.onDidChangeModelContent(() => {
    show(null);
    if (files.current.typing) stopWaiting();
  });

  // Monaco would leave the cursor in front of the closers that a suggestion writes over.
  const moveBefore = editor.addCommand(0, (_, lastCharacters) => {
    const model = editor.getModel();
    editor.setPosition(model.getPositionAt(model.getValueLength() - lastCharacters));
  });

  monaco.languages.registerInlineCompletionsProvider("*", {
    async provideInlineCompletions(model, position, _context, token) {
      const request = new AbortController();
      token.onCancellationRequested(() => request.abort());
      const [file, text, offset] = [files.current, model.getValue(), model.getOffsetAt(position)];
      const { language = file.sample, project } = SAMPLES[file.sample];
      const place = { prefix: text.slice(0, offset), suffix: text.slice(offset), language, explicit, ...project };
      explicit = false;
      const edited = { ...file.log, cursor: points(place.prefix), language, path: project?.path };

      const found = await suggest({ place, edited, typing: file.typing }, request.signal);
      if (request.signal.aborted) return { items: [] };
      show(found?.isEdit ? found : null);
      if (offer && tabs) {
        tabs -= 1;
        setTimeout(accept);
        return { items: [] };
      }
      stopWaiting();
      if (!found) return { items: [] };
      // The spans are what changes, so that the editor need not mark more.
      const drawn = found.spans?.length === 1 ? found.spans[0] : found;
      const edit = found.isEdit && { isInlineEdit: true, showRange: model.getFullModelRange() };
      const range = files.rangeOf(drawn);
      const after = text.length - model.getOffsetAt(range.getEndPosition());
      const command = !found.isEdit && { command: { id: moveBefore, title: "", arguments: [after] } };
      return { items: [{ insertText: drawn.text, range, ...edit, ...command }] };
    },
    handleRejection() {
      if (offer) files.dismiss(offer);
      show(null);
      dismiss();
    },
    disposeInlineCompletions() {},
  });

  function trigger(evenIfUnsure = false) {
    // Monaco would keep its last answer for this spot, and its command for dropping one needs that to be visible.
    editor.getContribution("editor.contrib.inlineCompletionsController").model.get()?.stop();
    explicit = evenIfUnsure;
    run("trigger");
  }

  function accept() {
    if (!offer) return run("commit");
    const { hole } = offer;
    files.accept(offer);
    awaitsOffer.set(hole === null);
    if (hole !== null) files.current.typing = true; // so that the text for the cursor comes first
    trigger();
  }

  const { KeyCode, KeyMod } = monaco;
  for (const modifier of [KeyMod.CtrlCmd, KeyMod.WinCtrl]) {
    editor.addCommand(modifier | KeyCode.Enter, () => trigger(true)); // on macOS, Cmd and Ctrl
  }
  // Monaco's own binding indents instead, where the suggestion starts with indentation.
  editor.addCommand(KeyCode.Tab, () => run("commit"), "editorTextFocus && inlineSuggestionVisible && !suggestWidgetVisible");
  // Monaco's own binding would only move the cursor to an edit that is some lines away.
  editor.addCommand(KeyCode.Tab, accept, "editorTextFocus && hasNextEdit");
  editor.addCommand(KeyCode.Tab, () => (tabs += 1), "editorTextFocus && awaitsNextEdit && !hasNextEdit");
  // Tab indents here, so the keyboard needs other ways out.
  editor.addCommand(KeyMod.Shift | KeyCode.Tab, back, "editorTextFocus && !editorHasSelection");
  const nothingToDismiss = "!inlineSuggestionVisible && !inlineEditIsVisible && !findWidgetVisible && !suggestWidgetVisible";
  editor.addCommand(KeyCode.Escape, leave, `${nothingToDismiss} && !editorHasMultipleSelections`);
  return {
    trigger,
    accept,
    focus: () => editor.focus(),
    open: (sample) => files.open(sample),
    reset: () => files.reset(),
    sample: () => files.current.sample,
  };
}

async function loadMonaco() {
  const policy = window.trustedTypes?.createPolicy("own-files", { createScriptURL: ownFile });
  window.require.config({ paths: { vs: `${STATIC}vs` }, trustedTypesPolicy: policy });
  await new Promise((resolve, reject) => window.require(["vs/editor/editor.main"], resolve, reject));
  const { monaco } = window;

  // Monaco's own way to start a worker is a blob, which the page's policy forbids.
  const worker = `${STATIC}editor.worker.js`;
  window.MonacoEnvironment = { getWorker: () => new Worker(policy?.createScriptURL(worker) ?? worker) };

  // Its language services would compete with the suggestions, and load megabytes to do so.
  const { css, html, json, typescript } = monaco;
  const services = [css.cssDefaults, html.htmlDefaults, typescript.javascriptDefaults, typescript.typescriptDefaults];
  for (const service of services) service.setModeConfiguration({});
  json.jsonDefaults.setModeConfiguration({ tokens: true });
  return monaco;
}

function ownFile(url) {
  if (!new URL(url).href.startsWith(STATIC)) throw new TypeError(`${url} is not a file of this page`);
  return url;
}

function followTheme(monaco) {
  const apply = () => {
    const colors = {
      "editor.background": cssValue("--card"),
      "editorGhostText.foreground": cssValue("--ghost"),
      "editorLineNumber.foreground": cssValue("--quiet"),
      "editorLineNumber.activeForeground": cssValue("--text"),
      "editorCursor.foreground": cssValue("--accent"),
    };
    monaco.editor.defineTheme("page", { base: DARK.matches ? "vs-dark" : "vs", inherit: true, rules: [], colors });
    monaco.editor.setTheme("page");
  };
  DARK.addEventListener("change", apply);
  apply();
}

const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
