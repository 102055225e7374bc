// Starts copilot-lsp, and connects it to ghost text, the settings and the commands.

const { existsSync } = require('node:fs');
const { isAbsolute } = require('node:path');
const vscode = require('vscode');
const { Adapter } = require('./adapter');
const { SELECTOR, at, folder, isSynced, sync, toRange } = require('./documents');
const { NextEdit } = require('./nextEdit');
const { Rest } = require('./rest');
const { QUESTIONS, passOnErrors } = require('./servers');
const { Status } = require('./status');

const SECTION = 'copilotServer';
const OPTIONS = ['enabled', 'languages', 'ignore', 'nextEdit', 'unsureRest', 'projectContext', 'maxTokens', 'confidence'];
const CAPABILITIES = {
  textDocument: { inlineCompletion: {} },
  notebookDocument: { synchronization: {} },
  workspace: { workspaceFolders: true },
  experimental: {
    copilotInlineEdit: true,
    editDetails: true,
    editsInOtherDocuments: true,
    languageServers: true,
    longMessages: true,
    members: true,
  },
};
const [INVOKED, AUTOMATIC] = [1, 2];
const WARNING = 2;
const REST_MS = 400;
const NOTE_MS = 3000;
const STABLE_MS = 30_000;

let running; // { adapter, nextEdit, rest, subscriptions }, once the adapter has answered `initialize`
let output;
let status;
let resting;
let lastAsked;
let restarts = Promise.resolve();

const settings = () => vscode.workspace.getConfiguration(SECTION);
const options = () => Object.fromEntries(OPTIONS.map((name) => [name, settings().get(name)]));
const execute = (command, ...args) => running?.adapter.request('workspace/executeCommand', { command, arguments: args });

// VS Code would run a Markdown link in a message as a command, and messages may quote the user's code.
const plain = (text) => text.replaceAll('](', '] (');

function spawnAdapter() {
  // In the environment, the key does not show in the list of processes.
  const [, url, key] = settings().get('server').trim().match(/^(.*?)(?:\/k\/([^/]+)(?:\/v1)?\/?)?$/s);
  const env = { ...process.env, ...(key && { COPILOT_SERVER_API_KEY: key }) };
  const handlers = {
    ...QUESTIONS,
    '$/copilot-server/status': (reported) => status.report(reported),
    'window/logMessage': ({ message }) => output.info(message),
    'window/showMessage': ({ type, message }) =>
      vscode.window[type <= WARNING ? 'showWarningMessage' : 'showInformationMessage'](plain(message)),
  };
  const command = settings().get('command') || 'copilot-lsp';
  return new Adapter(command, url ? ['--server', url] : [], { env }, handlers, (text) => output.error(text));
}

async function start() {
  status.report({ state: 'loading', detail: 'Starting' });
  const adapter = spawnAdapter();
  const initialized = await adapter.request('initialize', {
    processId: process.pid,
    clientInfo: { name: vscode.env.appName, version: vscode.version },
    capabilities: CAPABILITIES,
    initializationOptions: { ...options(), replaceClosers: true },
    rootUri: null,
    workspaceFolders: vscode.workspace.workspaceFolders?.map(folder) ?? null,
  });
  if (!initialized) {
    const detail = 'Cannot run copilot-lsp. Check the settings against what "copilot-server setup vscode" prints.';
    status.report({ state: 'error', detail });
    const command = settings().get('command');
    if (!isAbsolute(command) || existsSync(command)) offerSettings(detail); // else the product has been removed
    return;
  }
  adapter.notify('initialized', {});
  const synced = sync(adapter);
  const nextEdit = new NextEdit(adapter);
  const rest = new Rest(adapter);
  const errors = passOnErrors(adapter, () => nextEdit.reconsider());
  running = { adapter, nextEdit, rest, subscriptions: vscode.Disposable.from(synced, errors, nextEdit, rest) };
  const since = Date.now();
  adapter.ended.then(() => {
    if (running?.adapter !== adapter) return;
    stop();
    status.report({ state: 'error', detail: 'copilot-lsp has stopped; see Output > Copilot Server' });
    if (Date.now() - since > STABLE_MS) restartAdapter();
  });
}

async function stop() {
  const stopping = running;
  running = undefined;
  stopping?.subscriptions.dispose();
  await stopping?.adapter.stop();
}

// One at a time, since the settings editor saves while the user is still typing a path.
function restartAdapter() {
  restarts = restarts.then(stop).then(start).catch((error) => output.error(error));
  return restarts;
}

async function offerSettings(message) {
  if (await vscode.window.showErrorMessage(message, 'Open Settings')) {
    await vscode.commands.executeCommand('workbench.action.openSettings', SECTION);
  }
}

async function applySettings(change) {
  if (change.affectsConfiguration(`${SECTION}.command`) || change.affectsConfiguration(`${SECTION}.server`)) {
    await restartAdapter();
  } else if (change.affectsConfiguration(SECTION)) {
    running?.nextEdit.clear();
    running?.rest.clear();
    running?.adapter.notify('workspace/didChangeConfiguration', { settings: options() });
  }
}

async function provideInlineCompletionItems(document, position, context, cancellation) {
  if (!running) return [];
  const explicit = context.triggerKind === vscode.InlineCompletionTriggerKind.Invoke;
  const selected = context.selectedCompletionInfo;
  const params = at(document, position);
  params.context = { triggerKind: explicit ? INVOKED : AUTOMATIC };
  if (selected) {
    const { start, end } = selected.range;
    params.context.selectedCompletionInfo = { text: selected.text, range: { start, end } };
  }
  lastAsked = params;
  status.setActivity('waiting');
  const items = (await running.adapter.request('textDocument/inlineCompletion', params, cancellation))?.items ?? [];
  if (lastAsked === params) {
    const nothing = !items.length && !cancellation.isCancellationRequested;
    status.setActivity(nothing ? 'no suggestion' : undefined);
    if (nothing && explicit) vscode.window.setStatusBarMessage('Copilot Server: no suggestion', NOTE_MS);
    running?.rest.follow(document, position, items.length === 1 && !selected ? items[0] : undefined);
  }
  return items.map(({ insertText, range, command }) => {
    const accepted = command && { title: command.title, command: `${SECTION}.accepted`, arguments: [command] };
    return new vscode.InlineCompletionItem(insertText, toRange(range), accepted);
  });
}

function cursor() {
  const editor = vscode.window.activeTextEditor;
  return editor && isSynced(editor.document) ? at(editor.document, editor.selection.active) : undefined;
}

// Once the cursor rests, the server computes the text above it, ahead of the first key.
function watchCursor() {
  clearTimeout(resting);
  resting = setTimeout(() => cursor() && running?.adapter.notify('$/copilot-server/cursor', cursor()), REST_MS);
}

async function explain() {
  let message = running ? 'Suggestions are made in files and notebook cells only.' : 'copilot-lsp is not running.';
  if (running && cursor()) {
    const answer = execute('copilot-server.explain', cursor());
    vscode.window.setStatusBarMessage('$(loading~spin) Copilot Server: asking', answer);
    message = (await answer)?.message ?? 'No answer; see Output > Copilot Server.';
  }
  vscode.window.showInformationMessage(plain(message));
}

const COMMANDS = {
  toggle: () => settings().update('enabled', !settings().get('enabled'), vscode.ConfigurationTarget.Global),
  status: () => execute('copilot-server.status') ?? restartAdapter(),
  restart: () => execute('copilot-server.restart') ?? restartAdapter(),
  explain,
  accepted: (command) => execute(command.command, ...command.arguments),
  takeRest: () => running?.rest.take(),
  dismissRest: () => running?.rest.dismiss(),
  takeEdit: () => running?.nextEdit.take(),
  takeAllEdits: () => running?.nextEdit.take(true),
  recallEdit: () => running?.nextEdit.recall(),
  dismissEdit: () => running?.nextEdit.dismiss(),
};

exports.activate = (context) => {
  output = vscode.window.createOutputChannel('Copilot Server', { log: true });
  status = new Status(`${SECTION}.toggle`);
  context.subscriptions.push(
    output,
    status,
    ...Object.entries(COMMANDS).map(([name, run]) => vscode.commands.registerCommand(`${SECTION}.${name}`, run)),
    vscode.languages.registerInlineCompletionItemProvider(SELECTOR, { provideInlineCompletionItems }),
    vscode.workspace.onDidChangeConfiguration(applySettings),
    vscode.window.onDidChangeTextEditorSelection(watchCursor),
    vscode.window.onDidChangeActiveTextEditor(watchCursor),
  );
  return restartAdapter();
};

exports.deactivate = stop;
