// VS Code's documents in LSP's terms, and keeping the adapter's copies of them in step.

const vscode = require('vscode');

const FILE_SCHEMES = ['file', 'untitled'];
const SCHEMES = [...FILE_SCHEMES, 'vscode-notebook-cell'];
const SELECTOR = SCHEMES.map((scheme) => ({ scheme }));

const isFile = (document) => FILE_SCHEMES.includes(document.uri.scheme);
const isSynced = (document) => SCHEMES.includes(document.uri.scheme);

const identify = ({ uri, version }) => ({ uri: uri.toString(), version });
const whole = (document) => ({ ...identify(document), languageId: document.languageId, text: document.getText() });
const at = (document, { line, character }) => ({ textDocument: identify(document), position: { line, character } });
const toPosition = ({ line, character }) => new vscode.Position(line, character);
const toRange = ({ start, end }) => new vscode.Range(start.line, start.character, end.line, end.character);
const folder = ({ uri, name }) => ({ uri: uri.toString(), name });

function syncFiles(adapter) {
  function open(document) {
    if (isFile(document)) adapter.notify('textDocument/didOpen', { textDocument: whole(document) });
  }

  vscode.workspace.textDocuments.forEach(open);
  return [
    vscode.workspace.onDidOpenTextDocument(open),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (isFile(document) && contentChanges.length) {
        const params = { textDocument: identify(document), contentChanges: [{ text: document.getText() }] };
        adapter.notify('textDocument/didChange', params);
      }
    }),
    vscode.workspace.onDidCloseTextDocument((document) => {
      if (isFile(document)) adapter.notify('textDocument/didClose', { textDocument: identify(document) });
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(({ added, removed }) => {
      const event = { added: added.map(folder), removed: removed.map(folder) };
      adapter.notify('workspace/didChangeWorkspaceFolders', { event });
    }),
  ];
}

function syncNotebooks(adapter) {
  const opened = new Map(); // each notebook's cell documents, as the adapter has them

  function open(notebook) {
    const documents = notebook.getCells().map((cell) => cell.document);
    const cells = notebook.getCells().map(({ kind, document }) => ({ kind, document: document.uri.toString() }));
    const notebookDocument = { ...identify(notebook), notebookType: notebook.notebookType, cells };
    opened.set(notebook, documents);
    adapter.notify('notebookDocument/didOpen', { notebookDocument, cellTextDocuments: documents.map(whole) });
  }

  function close(notebook) {
    const cellTextDocuments = opened.get(notebook).map(identify);
    opened.delete(notebook);
    adapter.notify('notebookDocument/didClose', { notebookDocument: identify(notebook), cellTextDocuments });
  }

  function reopen(notebook) {
    close(notebook);
    open(notebook);
  }

  const notebookOf = (document) => [...opened].find(([, documents]) => documents.includes(document))?.[0];

  vscode.workspace.notebookDocuments.forEach(open);
  return [
    vscode.workspace.onDidOpenNotebookDocument(open),
    vscode.workspace.onDidCloseNotebookDocument(close),
    vscode.workspace.onDidChangeNotebookDocument(({ notebook, contentChanges }) => {
      if (contentChanges.length) reopen(notebook); // cells were added, removed or moved
    }),
    // A document is opened again when its language changes.
    vscode.workspace.onDidOpenTextDocument((document) => notebookOf(document) && reopen(notebookOf(document))),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      const notebook = contentChanges.length && notebookOf(document);
      if (notebook) {
        const textContent = [{ document: identify(document), changes: [{ text: document.getText() }] }];
        const params = { notebookDocument: identify(notebook), change: { cells: { textContent } } };
        adapter.notify('notebookDocument/didChange', params);
      }
    }),
  ];
}

const sync = (adapter) => vscode.Disposable.from(...syncFiles(adapter), ...syncNotebooks(adapter));

module.exports = { SELECTOR, at, folder, identify, isSynced, sync, toPosition, toRange };
