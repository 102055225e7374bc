// The next edit: when to ask for it, drawing it, and its two commands. Only VS Code's stable API is used.

const vscode = require('vscode');
const { changesBetween } = require('./diff');
const { at, identify, isSynced, toRange } = require('./documents');

const TYPING_MS = 300;

const color = (name) => new vscode.ThemeColor(name);
const ADDED = { backgroundColor: color('diffEditor.insertedTextBackground'), color: color('editor.foreground') };
const HINT = { color: color('editorCodeLens.foreground'), margin: '0 0 0 3ch', fontStyle: 'italic' };

// A decoration's text is one line, and its spaces would collapse.
const visible = (text) => text.replace(/\r?\n/g, '⏎').replace(/[ \t]/g, '\u00a0');

class NextEdit {
  #adapter;
  #timer;
  #asking;
  #offer; // { editor, command, changes: [{ range, text }] }; any change to the document drops it
  #removed = vscode.window.createTextEditorDecorationType({
    backgroundColor: color('diffEditor.removedTextBackground'),
    textDecoration: 'line-through',
    overviewRulerColor: color('editorOverviewRuler.modifiedForeground'),
  });
  #added = vscode.window.createTextEditorDecorationType({ after: ADDED });
  #hint = vscode.window.createTextEditorDecorationType({ after: HINT });
  #subscriptions = [
    vscode.workspace.onDidChangeTextDocument((event) => this.#changed(event)),
    vscode.window.onDidChangeActiveTextEditor(() => this.#askAfter(0)),
    vscode.window.onDidChangeTextEditorSelection(() => this.#draw()),
    vscode.window.onDidChangeTextEditorVisibleRanges(() => this.#draw()),
  ];

  constructor(adapter) {
    this.#adapter = adapter;
  }

  dispose() {
    this.clear();
    vscode.Disposable.from(...this.#subscriptions, this.#removed, this.#added, this.#hint).dispose();
  }

  clear() {
    clearTimeout(this.#timer);
    this.#asking?.cancel();
    if (this.#offer) {
      for (const type of [this.#removed, this.#added, this.#hint]) this.#offer.editor.setDecorations(type, []);
      this.#offer = undefined;
      vscode.commands.executeCommand('setContext', 'copilotServer.editShows', false);
    }
  }

  // Tab: jump to the edit or, once there, apply it.
  async take() {
    if (!this.#offer) return vscode.commands.executeCommand('tab'); // the key was pressed as the offer went
    const { editor, changes, command } = this.#offer;
    if (!(this.#isReached() && this.#isOnScreen())) {
      editor.selection = new vscode.Selection(changes[0].range.start, changes[0].range.start);
      return editor.revealRange(changes[0].range, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    }
    this.clear();
    // VS Code refuses this if the document has changed without the extension having heard of it yet.
    if (await editor.edit((builder) => changes.forEach(({ range, text }) => builder.replace(range, text)))) {
      editor.selection = new vscode.Selection(editor.selection.end, editor.selection.end); // or Tab would indent
      this.#adapter.request('workspace/executeCommand', command);
      this.#askAfter(0);
    }
  }

  dismiss() {
    if (this.#offer) {
      this.#adapter.notify('$/copilot-server/dismiss', { textDocument: identify(this.#offer.editor.document) });
      this.clear();
    }
  }

  #changed({ document, contentChanges }) {
    if (!contentChanges.length || document !== vscode.window.activeTextEditor?.document) return;
    this.clear();
    // After a line break or an indent, Tab is wanted for indenting.
    if (!contentChanges.every(({ text }) => /^\s+$/.test(text))) this.#askAfter(TYPING_MS);
  }

  #askAfter(delay) {
    this.clear();
    this.#timer = setTimeout(() => this.#ask(), delay);
  }

  async #ask() {
    const editor = vscode.window.activeTextEditor;
    if (!editor || !isSynced(editor.document)) return;
    const { document } = editor;
    const { token } = (this.#asking = new vscode.CancellationTokenSource());
    const params = at(document, editor.selection.active);
    const edit = (await this.#adapter.request('textDocument/copilotInlineEdit', params, token))?.edits[0];
    if (!edit || token.isCancellationRequested || edit.textDocument.version !== document.version) return;

    const range = toRange(edit.range);
    const position = (offset) => document.positionAt(document.offsetAt(range.start) + offset);
    const changes = changesBetween(document.getText(range), edit.text).map(({ start, end, text }) => ({
      range: new vscode.Range(position(start), position(end)),
      text,
    }));
    if (changes.length) {
      this.#offer = { editor, changes, command: edit.command };
      vscode.commands.executeCommand('setContext', 'copilotServer.editShows', true);
      this.#draw();
    }
  }

  #isReached() {
    const { editor, changes } = this.#offer;
    const { line } = editor.selection.active;
    return changes[0].range.start.line <= line && line <= changes.at(-1).range.end.line;
  }

  #isOnScreen() {
    const { editor, changes } = this.#offer;
    const { line } = changes[0].range.start;
    return editor.visibleRanges.some(({ start, end }) => start.line <= line && line <= end.line);
  }

  #draw() {
    if (!this.#offer) return;
    const { editor, changes } = this.#offer;
    const after = (position, contentText) => ({
      range: new vscode.Range(position, position),
      renderOptions: { after: { contentText } },
    });
    let [line, hint] = [changes[0].range.start.line, this.#isReached() ? 'apply' : 'jump'];
    if (!this.#isOnScreen()) {
      hint = `edit at line ${line + 1} ${line < editor.selection.active.line ? '↑' : '↓'}`;
      line = editor.selection.active.line;
    }
    const additions = changes.filter(({ text }) => text).map(({ range, text }) => after(range.end, visible(text)));
    editor.setDecorations(this.#removed, changes.map(({ range }) => range));
    editor.setDecorations(this.#added, additions);
    editor.setDecorations(this.#hint, [after(editor.document.lineAt(line).range.end, `Tab: ${hint}`)]);
  }
}

module.exports = { NextEdit };
