// VS Code's other language servers: their errors go to copilot-lsp, and its questions go to them.

const vscode = require('vscode');
const { toPosition, toRange } = require('./documents');

const CLEAN_MS = 5000; // a file with no errors gets no event, so it is reported once it has been open this long
const MAX_RESOLVED = 5;

const fromRange = ({ start, end }) => ({
  start: { line: start.line, character: start.character },
  end: { line: end.line, character: end.character },
});

function passOnErrors(adapter, onChange) {
  function report(uri) {
    const errors = vscode.languages
      .getDiagnostics(uri)
      .filter(({ severity }) => severity === vscode.DiagnosticSeverity.Error)
      .map(({ range, message }) => ({ range: fromRange(range), message }));
    if (uri.scheme === 'file') adapter.notify('$/copilot-server/errors', { uri: uri.toString(), errors });
  }
  const reportLater = ({ uri }) => setTimeout(report, CLEAN_MS, uri);

  vscode.workspace.textDocuments.forEach(reportLater);
  return vscode.Disposable.from(
    vscode.workspace.onDidOpenTextDocument(reportLater),
    vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      uris.forEach(report);
      onChange();
    }),
  );
}

const provide = (what, { textDocument }, ...rest) =>
  vscode.commands.executeCommand(`vscode.execute${what}Provider`, vscode.Uri.parse(textDocument.uri), ...rest);

const QUESTIONS = {
  async '$/copilot-server/references'(params) {
    const found = await provide('Reference', params, toPosition(params.position));
    return { locations: found.map(({ uri, range }) => ({ uri: uri.toString(), range: fromRange(range) })) };
  },

  async '$/copilot-server/members'(params) {
    const receiver = toPosition(params.receiver);
    const [list, types] = await Promise.all([
      provide('CompletionItem', params, toPosition(params.position)),
      provide('TypeDefinition', params, receiver),
    ]);
    const [place] = types.length ? types : await provide('Definition', params, receiver);
    const { Keyword, Snippet, Text } = vscode.CompletionItemKind;
    const members = list.items.filter(({ kind }) => ![Keyword, Snippet, Text].includes(kind));
    const names = members.flatMap(({ label }) => (label.label ?? label).match(/^[\p{L}\d_$]+/u) ?? []);
    const range = place && fromRange(place.targetSelectionRange ?? place.targetRange ?? place.range);
    return { names, definition: place && { uri: (place.targetUri ?? place.uri).toString(), range } };
  },

  // Only the preferred ones, whose edits all lie in that document.
  async '$/copilot-server/quickFixes'(params) {
    const actions = await provide('CodeAction', params, toRange(params.range), 'quickfix', MAX_RESOLVED);
    const fixes = actions.flatMap(({ title, edit, isPreferred }) => {
      const [[uri, edits] = [], ...others] = edit?.entries() ?? [];
      if (!isPreferred || others.length || uri?.toString() !== params.textDocument.uri) return [];
      return { title, edits: edits.map(({ range, newText }) => ({ range: fromRange(range), newText })) };
    });
    return { fixes };
  },
};

module.exports = { QUESTIONS, passOnErrors };
