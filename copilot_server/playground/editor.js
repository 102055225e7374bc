// Monaco, with the server as its only source of suggestions.

import { Files } from "./files.js";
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
 * `suggest({place, edited, typing}, signal)` resolves to `{start, end, text, isEdit}`, in code points, or to null.
 * `dismiss()` is told of a rejected suggestion. `leave()` and `back()` move the focus to what follows the editor and what precedes it.
 */
export async function createEditor(container, { suggest, dismiss, leave, back }) {
  const monaco = await loadMonaco();
  followTheme(monaco);
  const editor = monaco.editor.create(container, { ...OPTIONS, fontFamily: cssValue("--mono"), model: null });
  const files = new Files(monaco, editor);
  const run = (command) => editor.trigger("playground", `editor.action.inlineSuggest.${command}`);
  let explicit = false; // Monaco calls our own triggers explicit too, so it cannot tell

  monaco.languages.registerInlineCompletionsProvider("*", {
    async provideInlineCompletions(model, position, _context, token) {
      const request = new AbortController();
      token.onCancellationRequested(() => request.abort());
      const [file, text, offset] = [files.current, model.getValue(), model.getOffsetAt(position)];
      const { language = file.sample, project } = SAMPLES[file.sample];
      const place = { prefix: text.slice(0, offset), suffix: text.slice(offset), language, explicit, ...project };
      explicit = false;
      // An edit is known by the line that it would change, so that typing elsewhere does not bring it back.
      const nameOf = (edit) => `${model.getLineContent(rangeOf(edit).startLineNumber)}\n${edit.text}`;
      const positionOf = (codePoints) => model.getPositionAt([...text].slice(0, codePoints).join("").length);
      const rangeOf = ({ start, end }) => monaco.Range.fromPositions(positionOf(start), positionOf(end));
      const dismissed = (edit) => file.dismissed.has(nameOf(edit));
      const edited = { text, cursor: [...place.prefix].length, language, history: file.history, dismissed };

      const found = await suggest({ place, edited, typing: file.typing }, request.signal);
      if (!found || request.signal.aborted) return { items: [] };
      const edit = found.isEdit && { isInlineEdit: true, showRange: model.getFullModelRange(), name: nameOf(found) };
      return { items: [{ insertText: found.text, range: rangeOf(found), ...edit }] };
    },
    handleRejection(_, item) {
      if (item.isInlineEdit) files.current.dismissed.add(item.name);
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

  const { KeyCode, KeyMod } = monaco;
  for (const modifier of [KeyMod.CtrlCmd, KeyMod.WinCtrl]) {
    editor.addCommand(modifier | KeyCode.Enter, () => trigger(true)); // on macOS, Cmd and Ctrl
  }
  // Monaco's own binding indents instead, where the suggestion starts with indentation.
  editor.addCommand(KeyCode.Tab, () => run("commit"), "editorTextFocus && inlineSuggestionVisible && !suggestWidgetVisible");
  // Tab indents here, so the keyboard needs other ways out.
  editor.addCommand(KeyMod.Shift | KeyCode.Tab, back, "editorTextFocus && !editorHasSelection");
  const nothingToDismiss = "!inlineSuggestionVisible && !inlineEditIsVisible && !findWidgetVisible && !suggestWidgetVisible";
  editor.addCommand(KeyCode.Escape, leave, `${nothingToDismiss} && !editorHasMultipleSelections`);
  return {
    trigger,
    accept: () => run("commit"),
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
