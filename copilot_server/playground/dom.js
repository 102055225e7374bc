// Code and model output enter the page only through these, and so only as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

/** Leaves equal text alone, so that a screen reader does not announce it again. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** A notice is hidden while it has nothing to say. */
export function notify(id, text) {
  setText(id, text);
  byId(id).hidden = !text;
}

/** `text` with what the one group of `pattern` matches wrapped in `tag`. */
export function marked(text, pattern, tag) {
  return text.split(pattern).map((piece, index) => (index % 2 ? element(tag, piece) : piece));
}
