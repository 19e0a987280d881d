// Buttons and forms for an action. `backend/review/controls.py` describes them.
// An input is {node, read}. `read` gives undefined for one that was left empty.
import { asText, button, clip, el, fill, fold } from "./dom.js";
import { brief } from "./view_fields.js";

function choiceInput({ choices, required }, value) {
  const node = el("select", !required && el("option", { value: "" }, "–"), choices.map((choice, at) => el("option", { value: at }, asText(choice))));
  const at = choices.findIndex((choice) => asText(choice) === asText(value));
  if (at >= 0) node.value = at;
  return { node, read: () => (node.value === "" ? undefined : choices[node.value]) };
}

function numberInput({ kind, min, max, required }, value) {
  const node = el("input", { type: "number", step: kind === "integer" ? 1 : "any", min: min ?? "", max: max ?? "", required, value: value ?? "" });
  return { node, read: () => (node.value === "" ? undefined : node.valueAsNumber) };
}

function textInput({ kind, required }, value) {
  const node = el(kind === "code" ? "textarea.mono.code-box" : "textarea", { rows: 1, spellcheck: false, dir: "auto", value: asText(value ?? "") });
  return { node, read: () => (node.value || required ? node.value : undefined) };
}

export function jsonInput({ name }, value) {
  const node = el("textarea.mono", { rows: 2, spellcheck: false, placeholder: "JSON", value: value == null ? "" : JSON.stringify(value, null, 2) });
  function read() {
    try {
      return node.value.trim() ? JSON.parse(node.value) : undefined;
    } catch (error) {
      throw new Error(`'${name}' is not JSON: ${error.message}`);
    }
  }
  return { node, read };
}

function listInput({ name, item, required }, values) {
  const inputs = new Set();
  const rows = el(".play-fields");
  function add(value) {
    const one = input({ ...item, name, required: true }, value);
    const row = el(".play-item", one.node, button("Remove", () => inputs.delete(one) && row.remove()));
    inputs.add(one);
    rows.append(row);
  }
  if (Array.isArray(values)) values.forEach((value) => add(value));
  return {
    node: el(".play-fields", rows, el("div", button(`Add to ${name}`, () => add()))),
    read: () => (inputs.size || required ? [...inputs].map((one) => one.read()) : undefined),
  };
}

function objectInput({ fields, required }, values) {
  // The browser must not insist on the parts of an object that may be left out.
  const inputs = fields.map((field) => [field, input({ ...field, required: field.required && required }, values?.[field.name])]);
  const labelled = ([{ name, about, required }, { node }]) => [
    el(".field-name", el("b", name), !required && el("span.dim", " optional"), about && el("span.dim", ` · ${clip(asText(about), 200)}`)),
    node,
  ];
  function read() {
    const given = inputs.map(([{ name }, one]) => [name, one.read()]).filter(([, value]) => value !== undefined);
    return given.length || required ? Object.fromEntries(given) : undefined;
  }
  return { node: el(".play-fields", inputs.map(labelled)), read };
}

const INPUTS = { choice: choiceInput, integer: numberInput, number: numberInput, text: textInput, code: textInput, json: jsonInput, list: listInput, object: objectInput };

export function input(field, value) {
  const made = INPUTS[field.kind](field, value ?? field.default);
  if (made.node.matches("input, textarea, select")) made.node.setAttribute("aria-label", field.name);
  return made;
}

export function form({ node, read }, label, submit, complain) {
  function onsubmit(event) {
    event.preventDefault();
    try {
      submit(read());
    } catch (error) {
      complain(error.message);
    }
  }
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.currentTarget.requestSubmit();
  return el("form.play-fields", { onsubmit, onkeydown }, node, el("div", el("button.primary", label, el("kbd", "Ctrl ↵"))));
}

function toolForms(forms, was, act, complain) {
  const holder = el(".play-fields");
  const choice = el("select", { "aria-label": "Tool", onchange: show }, forms.map(({ tool }) => el("option", { value: tool, selected: tool === was?.tool_name }, tool)));
  function show() {
    const { tool, about, fields } = forms[choice.selectedIndex];
    const call = (given) => act({ type: "call_tool", tool_name: tool, arguments: given });
    fill(holder, about && el(".dim", clip(about, 400)), form(objectInput({ fields, required: true }, tool === was?.tool_name ? was.arguments : {}), "Call", call, complain));
  }
  show();
  return [choice, holder];
}

/** `was` is the action that is being corrected, from which the forms start. */
export function actionControls({ buttons, forms }, was, act, complain) {
  const choice = (action, at) => el("button.large", { type: "button", onclick: () => act(action) }, clip(brief(action), 40), at < 9 && el("kbd", at + 1));
  const raw = () => form(input({ kind: "json", name: "Action" }, was), "Send JSON", (action) => act(action ?? {}), complain);
  if (!buttons.length && !forms.length) return raw();
  const plain = ({ fields }) => form(objectInput({ fields, required: true }, was), "Send", act, complain);
  return el(
    ".play-fields",
    buttons.length > 0 && el(".choices", buttons.map(choice)),
    forms[0]?.tool ? toolForms(forms, was, act, complain) : forms.map(plain),
    fold("Write the action as JSON", raw),
  );
}
