// The next edit: when to ask for it, drawing it, and its commands. Only VS Code's stable API is used.

const vscode = require('vscode');
const { drawnAt, setContext, visible } = require('./display');
const { at, identify, isSynced, toPosition, toRange } = require('./documents');

const TYPING_MS = 300;
const WAIT_MS = 3000;
const [INVOKED, AUTOMATIC] = [1, 2];

const color = (name) => new vscode.ThemeColor(name);
const ADDED = { backgroundColor: color('diffEditor.insertedTextBackground'), color: color('editor.foreground') };
const HINT = { color: color('editorCodeLens.foreground'), margin: '0 0 0 3ch', fontStyle: 'italic' };

class NextEdit {
  #adapter;
  #timer;
  #asking;
  #offer; // { editor, edit, spans: [{ range, text }] }, with no spans for a jump; any change to the document drops it
  #run; // { document, version, place, isHole }: where the last edit left the cursor, while it stays on that line
  #isAnswered = false; // the adapter has said that nothing follows
  #isDismissed = false;
  #isTaking = false;
  #keys = Promise.resolve();
  #removed = vscode.window.createTextEditorDecorationType({
    backgroundColor: color('diffEditor.removedTextBackground'),
    textDecoration: 'line-through',
    overviewRulerColor: color('editorOverviewRuler.modifiedForeground'),
  });
  #added = vscode.window.createTextEditorDecorationType({ after: ADDED });
  #hint = vscode.window.createTextEditorDecorationType({ after: HINT });
  #subscriptions = [
    vscode.workspace.onDidChangeTextDocument((event) => this.#changed(event)),
    vscode.window.onDidChangeActiveTextEditor(() => this.#isTaking || this.#askAfter(0)),
    vscode.window.onDidChangeTextEditorSelection((event) => this.#moved(event)),
    vscode.window.onDidChangeTextEditorVisibleRanges(() => this.#draw()),
  ];

  constructor(adapter) {
    this.#adapter = adapter;
  }

  dispose() {
    this.#run = undefined;
    this.clear();
    vscode.Disposable.from(...this.#subscriptions, this.#removed, this.#added, this.#hint).dispose();
  }

  clear() {
    clearTimeout(this.#timer);
    this.#asking?.cancel();
    for (const type of [this.#removed, this.#added, this.#hint]) this.#offer?.editor.setDecorations(type, []);
    this.#offer = undefined;
    this.#isAnswered = this.#isDismissed = false;
    this.#draw();
  }

  // Tab, or with `allCertain` the key for all. Keys that come while one is at work wait their turn.
  take(allCertain = false) {
    const isInRun = this.#offer || this.#isTaking || this.#isAwaited(); // two keys may come before either has its turn
    const inTurn = async () => {
      if (!this.#offer && !isInRun) return vscode.commands.executeCommand(allCertain ? 'outdent' : 'tab');
      this.#isTaking = true;
      if (allCertain || (!this.#offer && this.#isAwaited())) await this.#askAndWait(allCertain);
      if (this.#offer) await this.#take(this.#offer);
    };
    const done = this.#keys.then(inTurn).finally(() => {
      this.#isTaking = false;
      this.#draw();
    });
    this.#keys = done.catch(() => {});
    return done;
  }

  dismiss() {
    const offer = this.#offer;
    this.#run = undefined;
    this.clear();
    if (offer) this.#adapter.notify('$/copilot-server/dismiss', { textDocument: identify(offer.editor.document) });
    this.#isDismissed = !!offer;
    this.#draw();
  }

  async recall() {
    const uri = vscode.window.activeTextEditor?.document.uri.toString();
    await this.#adapter.request('workspace/executeCommand', { command: 'copilot-server.recall', arguments: [uri] });
    this.#askAfter(0);
  }

  // After the errors have changed. An edit that shows stays, but a jump to an error may be out of date.
  reconsider() {
    if (!this.#isTaking && (this.#isAnswered || this.#offer?.edit.spans.length === 0)) this.#askAfter(0);
  }

  // Apply the edit if the user can see it, or if it leaves the cursor alone; else go to it.
  async #take({ editor, edit, spans }) {
    if (spans.length && (this.#isOnScreen() || !edit.cursor)) {
      // VS Code refuses this if the document has changed without the extension having heard of it yet.
      if (!(await editor.edit((builder) => spans.forEach(({ range, text }) => builder.replace(range, text))))) return;
      this.#adapter.request('workspace/executeCommand', edit.command);
      this.#runFrom(editor, edit.cursor ?? editor.selection.end, edit.hasHole);
    } else if (spans.length) {
      this.#offer.isReached = true;
      this.#moveTo(editor, edit.start);
    } else {
      const uri = vscode.Uri.parse(edit.textDocument.uri);
      const isHere = uri.toString() === editor.document.uri.toString();
      const there = isHere ? editor : await vscode.window.showTextDocument(uri, { preview: false });
      this.#runFrom(there, edit.start, edit.hasHole && !edit.spans.length);
    }
  }

  #runFrom(editor, place, isHole) {
    this.#moveTo(editor, place);
    this.#run = { document: editor.document, version: editor.document.version, place, isHole };
    if (isHole) vscode.commands.executeCommand('editor.action.inlineSuggest.trigger');
    this.#askAfter(0);
  }

  #moveTo(editor, place) {
    const position = toPosition(place);
    editor.selection = new vscode.Selection(position, position);
    editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
  }

  #changed({ document, contentChanges }) {
    if (!contentChanges.length || document !== vscode.window.activeTextEditor?.document) return;
    // After a line break or an indent, Tab is wanted for indenting.
    if (contentChanges.every(({ text }) => /^\s+$/.test(text))) this.clear();
    else this.#askAfter(TYPING_MS);
  }

  // Only the user's own moves count: for a moment after one of ours, VS Code may still report the place before.
  #moved({ kind, selections }) {
    const { Keyboard, Mouse } = vscode.TextEditorSelectionChangeKind;
    if (kind === Keyboard || kind === Mouse) {
      if (selections[0].active.line !== this.#run?.place.line) this.#run = undefined;
      if (this.#offer) this.#offer.isReached = false;
    }
    this.#draw();
  }

  #askAfter(delay) {
    this.clear();
    this.#timer = setTimeout(() => this.#ask({ triggerKind: AUTOMATIC }), delay);
  }

  #askAndWait(allCertain) {
    this.clear();
    const overdue = new Promise((resolve) => setTimeout(resolve, WAIT_MS));
    return Promise.race([this.#ask({ triggerKind: INVOKED, allCertain }), overdue]);
  }

  async #ask(context) {
    const editor = vscode.window.activeTextEditor;
    if (!editor || !isSynced(editor.document)) return;
    const { document } = editor;
    const left = this.#isAwaited() && this.#run.version === document.version ? this.#run : undefined;
    if (left?.isHole) return; // it is still to be written
    const { token } = (this.#asking = new vscode.CancellationTokenSource());
    const params = { ...at(document, left?.place ?? editor.selection.active), context };
    const edit = (await this.#adapter.request('textDocument/copilotInlineEdit', params, token))?.edits[0];
    if (token.isCancellationRequested || params.textDocument.version !== document.version) return;
    const isHere = edit?.textDocument.uri === params.textDocument.uri;
    const spans = isHere ? edit.spans.map(({ range, text }) => ({ range: toRange(range), text })) : [];
    [this.#offer, this.#isAnswered] = [edit && { editor, edit, spans }, !edit];
    this.#draw();
  }

  // Whether the cursor is still on the line of the last edit, and another may follow.
  #isAwaited() {
    return !!this.#run && this.#run.document === vscode.window.activeTextEditor?.document && !this.#isAnswered;
  }

  #isOnScreen() {
    const { editor, spans } = this.#offer;
    const [first, last] = [spans[0].range.start.line, spans.at(-1).range.end.line];
    const { line } = editor.selection.active;
    const isReached = this.#offer.isReached || (first <= line && line <= last);
    return isReached || editor.visibleRanges.some(({ start, end }) => start.line <= first && last <= end.line);
  }

  #draw() {
    setContext('editShows', this.#offer || this.#isTaking || this.#isAwaited());
    setContext('editsRemain', this.#offer?.spans.length && this.#offer.edit.hasMore);
    setContext('editDismissed', this.#isDismissed);
    if (!this.#offer) return;
    const { editor, edit, spans } = this.#offer;
    const lineEnd = (line) => editor.document.lineAt(line).range.end;
    // Whole lines hang from the end of the line above them.
    const added = ({ range: { end }, text }) =>
      text.endsWith('\n') && end.line && !end.character
        ? drawnAt(lineEnd(end.line - 1), visible(`\n${text.replace(/\r?\n$/, '')}`))
        : drawnAt(end, visible(text));
    let [line, hint] = [editor.selection.active.line, edit.summary];
    if (spans.length && this.#isOnScreen()) {
      [line, hint] = [edit.start.line, 'apply'];
    } else if (spans.length) {
      hint = `${edit.cursor ? 'edit' : hint} at line ${edit.start.line + 1} ${edit.start.line < line ? '↑' : '↓'}`;
    }
    const more = spans.length && edit.hasMore ? ', Shift+Tab: all' : '';
    editor.setDecorations(this.#removed, spans.map(({ range }) => range));
    editor.setDecorations(this.#added, spans.filter(({ text }) => text).map(added));
    editor.setDecorations(this.#hint, [drawnAt(lineEnd(line), `Tab: ${hint}${more}`)]);
  }
}

module.exports = { NextEdit };
