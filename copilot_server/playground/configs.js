// The config to paste, for each editor.

import { byId, element, marked, setText } from "./dom.js";

export function showConfigs(editors) {
  const chosen = editors.find(({ name }) => name === byId("editors").querySelector(":checked")?.value) ?? editors[0];
  byId("editors").replaceChildren(...editors.map((editor) => option(editor, editor === chosen)));
  show(chosen);
  byId("connect").hidden = false;
}

function option(editor, checked) {
  const input = element("input", "", { type: "radio", name: "editor", value: editor.name, checked });
  input.addEventListener("change", () => show(editor));
  const label = element("label", editor.title);
  label.prepend(input);
  return label;
}

function show({ instructions, config, command }) {
  byId("instructions").replaceChildren(...marked(instructions, /`([^`]+)`/, "code"));
  setText("config", config);
  setText("command", command);
  setText("copy", "Copy");
}

byId("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(byId("config").textContent);
    setText("copy", "Copied");
  } catch {
    // Browsers give the clipboard only to HTTPS and to localhost.
    getSelection().selectAllChildren(byId("config"));
    setText("copy", "Selected: now copy it");
  }
});
