// What the next edit and the unsure rest share: text drawn in a line, and the contexts that their keys depend on.

const vscode = require('vscode');

// A decoration's text is one line, and its spaces would collapse.
const visible = (text) => text.replace(/\r?\n/g, '⏎').replace(/[ \t]/g, '\u00a0');

const drawnAt = (position, contentText) => ({
  range: new vscode.Range(position, position),
  renderOptions: { after: { contentText } },
});

const contexts = {};
function setContext(name, value) {
  if (contexts[name] !== !!value) vscode.commands.executeCommand('setContext', `copilotServer.${name}`, !!value);
  contexts[name] = !!value;
}

module.exports = { drawnAt, setContext, visible };
