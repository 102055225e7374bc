// One copilot-lsp process, and JSON-RPC with it.
//
// vscode-languageclient is not used, so that the extension has no dependency and can be packaged without Node.js.

const { spawn } = require('node:child_process');

const METHOD_NOT_FOUND = -32601;
const EXIT_MS = 2000;

class Adapter {
  #process;
  #handlers;
  #waiting = new Map();
  #lastId = 0;
  #received = Buffer.alloc(0);

  // `handlers` are for notifications and requests, by method. `log` gets what the program prints besides.
  constructor(command, args, options, handlers, log) {
    this.#handlers = handlers;
    this.#process = spawn(command, args, { ...options, windowsHide: true });
    this.#process.stdout.on('data', (chunk) => this.#read(chunk));
    this.#process.stderr.setEncoding('utf8').on('data', log);
    this.#process.stdin.on('error', () => {}); // it has ended, which `ended` reports
    this.#process.on('error', (error) => log(error.message));
    this.ended = new Promise((resolve) => this.#process.on('close', resolve));
    this.ended.then(() => [...this.#waiting.keys()].forEach((id) => this.#settle(id)));
  }

  notify(method, params) {
    this.#send({ method, params });
  }

  // The result; undefined after an error, a cancellation or the end of the process.
  request(method, params, cancellation) {
    const id = ++this.#lastId;
    return new Promise((resolve) => {
      if (this.#process.stdin.destroyed) return resolve();
      this.#waiting.set(id, resolve);
      this.#send({ id, method, params });
      cancellation?.onCancellationRequested(() => this.#settle(id) && this.notify('$/cancelRequest', { id }));
    });
  }

  async stop() {
    const overdue = setTimeout(() => this.#process.kill(), EXIT_MS);
    await this.request('shutdown');
    this.notify('exit');
    await this.ended;
    clearTimeout(overdue);
  }

  #settle(id, result) {
    this.#waiting.get(id)?.(result);
    return this.#waiting.delete(id);
  }

  #send(message) {
    const body = JSON.stringify({ jsonrpc: '2.0', ...message });
    this.#process.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  }

  #read(chunk) {
    this.#received = Buffer.concat([this.#received, chunk]);
    for (let headerEnd; (headerEnd = this.#received.indexOf('\r\n\r\n')) >= 0; ) {
      const length = /Content-Length: *(\d+)/i.exec(this.#received.toString('ascii', 0, headerEnd))?.[1];
      const end = headerEnd + 4 + Number(length ?? 0);
      if (this.#received.length < end) return;
      const body = this.#received.toString('utf8', headerEnd + 4, end);
      this.#received = this.#received.subarray(end);
      if (body) this.#dispatch(JSON.parse(body));
    }
  }

  #dispatch({ id, method, params, result }) {
    if (method === undefined) {
      this.#settle(id, result);
    } else if (id === undefined) {
      this.#handlers[method]?.(params);
    } else if (this.#handlers[method]) {
      const answer = (result) => this.#send({ id, result });
      this.#handlers[method](params).then(answer, () => answer(null));
    } else {
      this.#send({ id, error: { code: METHOD_NOT_FOUND, message: method } });
    }
  }
}

module.exports = { Adapter };
