// The status-bar item: the adapter's state, and whether a suggestion is awaited or there is none.

const vscode = require('vscode');

const ICONS = {
  loading: 'sync~spin',
  ready: 'sparkle',
  error: 'warning',
  off: 'circle-slash',
  waiting: 'loading~spin',
  'no suggestion': 'dash',
};

class Status {
  #item = vscode.window.createStatusBarItem('status', vscode.StatusBarAlignment.Right);
  #reported;

  constructor(command) {
    Object.assign(this.#item, { name: 'Copilot Server', command });
    this.#item.show();
  }

  dispose() {
    this.#item.dispose();
  }

  report(status) {
    this.#reported = status;
    this.setActivity();
  }

  // 'waiting', 'no suggestion', or nothing.
  setActivity(activity) {
    const { state, detail } = this.#reported;
    const shown = state === 'ready' ? activity : undefined;
    const text = shown ? `${detail}; ${shown}` : detail;
    this.#item.text = `$(${ICONS[shown ?? state]}) Copilot Server`;
    this.#item.tooltip = text;
    this.#item.accessibilityInformation = { label: `Copilot Server, ${state}: ${text}` };
  }
}

module.exports = { Status };
