// The unsure rest of a line, drawn faintly after VS Code's own ghost text. Once that is accepted, it becomes the next.

const vscode = require('vscode');
const { drawnAt, setContext, visible } = require('./display');
const { at } = require('./documents');

const FAINT = {
  color: new vscode.ThemeColor('editorGhostText.foreground'),
  fontStyle: 'italic',
  textDecoration: 'none; opacity: 0.55', // the API has no opacity for added text
};

// The text as pieces to draw between the closers that it writes through, so that none shows twice.
function amongClosers(text, closers) {
  const pieces = closers.split('').map((closer) => {
    const index = text.indexOf(closer);
    const piece = text.slice(0, Math.max(0, index));
    text = text.slice(index + 1);
    return piece;
  });
  return [...pieces, text];
}

class Rest {
  #adapter;
  #asking;
  // The line is `before + after` once the sure part is in it; until then `covered` stands between the cursor and `after`.
  #rest; // { editor, line, start, before, covered, after, text, replaces }
  #isDrawn = false;
  #faint = vscode.window.createTextEditorDecorationType({ after: FAINT });
  #subscriptions = [
    vscode.window.onDidChangeTextEditorSelection(() => this.#isDrawn && this.#draw()),
    vscode.window.onDidChangeActiveTextEditor(() => this.clear()),
    vscode.window.onDidChangeWindowState(({ focused }) => focused || this.clear()),
  ];

  constructor(adapter) {
    this.#adapter = adapter;
  }

  dispose() {
    this.clear();
    vscode.Disposable.from(...this.#subscriptions, this.#faint).dispose();
  }

  clear() {
    this.#asking?.cancel();
    this.#hide();
    this.#rest = undefined;
  }

  // After each answer, with the only item that it has at the cursor, if there is one.
  async follow(document, position, item) {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document !== document) return this.clear();
    if (!item) return this.#isDue() && position.character < this.#rest.before.length ? undefined : this.clear();
    this.#asking?.cancel();
    const { token } = (this.#asking = new vscode.CancellationTokenSource());
    const [params, line] = [at(document, position), document.lineAt(position).text];
    const before = line.slice(0, position.character) + item.insertText;
    const isDue = this.#isDue();
    if (!isDue && before !== this.#rest?.before) this.#hide();
    const [edit] = (await this.#adapter.request('$/copilot-server/rest', params, token)) ?? [];
    if (token.isCancellationRequested) return;
    this.#hide();
    if (!edit || params.textDocument.version !== document.version) return;
    const [start, from, to] = [position, edit.range.start, edit.range.end].map(({ character }) => character);
    const parts = { before, covered: line.slice(start, from), after: line.slice(from), replaces: to - from };
    this.#rest = { editor, line: position.line, start, ...parts, text: edit.newText };
    this.#draw();
  }

  // A second Tab while VS Code does not show the rest as ghost text.
  async take() {
    if (!this.#isDue()) return vscode.commands.executeCommand('tab');
    const { editor, line, before, text, replaces } = this.#rest;
    this.clear();
    const range = new vscode.Range(line, before.length, line, before.length + replaces);
    if (await editor.edit((builder) => builder.replace(range, text))) {
      const end = range.start.translate(0, text.length);
      editor.selection = new vscode.Selection(end, end);
    }
  }

  dismiss() {
    this.clear();
    return vscode.commands.executeCommand('editor.action.inlineSuggest.hide');
  }

  // The line on either side of the cursor, while the cursor is on it.
  #sides() {
    const { editor, line } = this.#rest;
    const { active, isEmpty } = editor.selection;
    if (active.line !== line || !isEmpty) return [];
    const { text } = editor.document.lineAt(line);
    return [text.slice(0, active.character), text.slice(active.character)];
  }

  // The sure part is in the line. If it ends in closers that were there, VS Code leaves the cursor before them.
  #isDue() {
    const [head, tail] = this.#rest ? this.#sides() : [];
    if (head === undefined) return false;
    const { before, covered, after } = this.#rest;
    return head + tail === before + after && before.startsWith(head) && (covered + after).endsWith(tail);
  }

  #hide() {
    this.#rest?.editor.setDecorations(this.#faint, []);
    setContext('restShows', (this.#isDrawn = false));
  }

  #draw() {
    const { editor, line, start, before, covered, after, text, replaces } = this.#rest;
    const [head, tail] = this.#sides();
    const isTypedAlong = head?.length >= start && before.startsWith(head);
    if (!isTypedAlong || !tail.endsWith(after) || !(covered + after).endsWith(tail)) return this.#hide();
    const from = new vscode.Position(line, head.length + tail.length - after.length);
    const pieces = amongClosers(text, after.slice(0, replaces));
    const drawn = pieces.flatMap((piece, index) => (piece ? drawnAt(from.translate(0, index), visible(piece)) : []));
    editor.setDecorations(this.#faint, drawn);
    setContext('restShows', (this.#isDrawn = true));
  }
}

module.exports = { Rest };
