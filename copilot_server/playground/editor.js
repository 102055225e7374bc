// Monaco, with the server as its only source of suggestions.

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

/** `suggest(place, signal)` resolves to the text to insert at the cursor. `leave()` moves the focus away. */
export async function createEditor(container, { suggest, leave }) {
  const monaco = await loadMonaco();
  followTheme(monaco);
  const fontFamily = cssValue("--mono");
  const editor = monaco.editor.create(container, { ...OPTIONS, fontFamily, model: null });
  const files = new Map();
  let explicit = false; // Monaco calls our own triggers explicit too, so it cannot tell

  monaco.languages.registerInlineCompletionsProvider("*", {
    async provideInlineCompletions(model, position, _context, token) {
      const request = new AbortController();
      token.onCancellationRequested(() => request.abort());
      const [text, offset] = [model.getValue(), model.getOffsetAt(position)];
      const sample = [...files].find(([, file]) => file.model === model)[0];
      const { language = sample, project } = SAMPLES[sample];
      const place = { prefix: text.slice(0, offset), suffix: text.slice(offset), language, explicit, ...project };
      explicit = false;
      const insertText = await suggest(place, request.signal);
      return { items: insertText ? [{ insertText, range: monaco.Range.fromPositions(position) }] : [] };
    },
    disposeInlineCompletions() {},
  });

  function trigger(evenIfUnsure = false) {
    explicit = evenIfUnsure;
    editor.trigger("playground", "editor.action.inlineSuggest.hide");
    editor.trigger("playground", "editor.action.inlineSuggest.trigger");
  }

  /** Each language keeps its own text. */
  function open(language) {
    const current = [...files.values()].find((file) => file.model === editor.getModel());
    if (current) current.position = editor.getPosition();
    if (!files.has(language)) {
      const { text, mode = language } = SAMPLES[language];
      const model = monaco.editor.createModel(text.replace("▌", ""), mode);
      files.set(language, { model, position: model.getPositionAt(text.indexOf("▌")) });
    }
    editor.setModel(files.get(language).model);
    editor.setPosition(files.get(language).position);
  }

  for (const modifier of [monaco.KeyMod.CtrlCmd, monaco.KeyMod.WinCtrl]) {
    editor.addCommand(modifier | monaco.KeyCode.Enter, () => trigger(true)); // on macOS, Cmd and Ctrl
  }
  // Tab indents here, so the keyboard needs another way out.
  const nothingToDismiss = "!inlineSuggestionVisible && !findWidgetVisible && !suggestWidgetVisible";
  editor.addCommand(monaco.KeyCode.Escape, leave, `${nothingToDismiss} && !editorHasMultipleSelections`);
  return { open, trigger, focus: () => editor.focus() };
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
