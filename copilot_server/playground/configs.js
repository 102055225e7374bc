// The config to paste, for each editor.

import { byId, element, marked, setText } from "./dom.js";

export function showConfigs(editors) {
  byId("editors").replaceChildren(...editors.map(option));
  show(editors[0]);
  byId("connect").hidden = false;
}

function option(editor, index) {
  const input = element("input", "", { type: "radio", name: "editor", checked: index === 0 });
  input.addEventListener("change", () => show(editor));
  const label = element("label", editor.title);
  label.prepend(input);
  return label;
}

function show({ name, instructions, config }) {
  byId("instructions").replaceChildren(...marked(instructions, /`([^`]+)`/, "code"));
  setText("config", config);
  setText("command", `copilot-server setup ${name}`);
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
