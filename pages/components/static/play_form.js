// Buttons and forms for an action. `backend/play/controls.py` describes them.
// An input is {node, read}. `read` gives undefined for one that was left empty.
// It also has `save` and `load`, for a draft of what is typed in it, whether or not that can be read yet.
import { asText, button, clip, el, fill, fold } from "./dom.js";
import { orderedObject, parse, stringify } from "./exact_json.js";
import { brief } from "./view_fields.js";

const CONTROLS = "input, textarea, select";

const single = (node, read) => ({ node, read, save: () => node.value, load: (typed) => (node.value = typed) });

function choiceInput({ choices, required }, value) {
  const node = el("select", !required && el("option", { value: "" }, "–"), choices.map((choice, at) => el("option", { value: at }, asText(choice))));
  const at = choices.findIndex((choice) => asText(choice) === asText(value));
  if (at >= 0) node.value = at;
  return single(node, () => (node.value === "" ? undefined : choices[node.value]));
}

function numberInput({ kind, min, max, required }, value) {
  const node = el("input", { type: "number", step: kind === "integer" ? 1 : "any", min: min ?? "", max: max ?? "", required, value: value ?? "" });
  // The box also takes 007 and .5, which JSON does not.
  const asJson = (text) => text.replace(/^(-?)0+(?=\d)/, "$1").replace(/^-?(?=\.)/, (sign) => `${sign}0`);
  return single(node, () => (node.value === "" ? undefined : parse(asJson(node.value))));
}

/** Tab passes through the box until its caret has been moved or something typed. Escape leaves it. */
function indentByTab(node) {
  let editing = false;
  node.title = "Tab indents. Escape leaves the box.";
  node.addEventListener("blur", () => (editing = false));
  node.addEventListener("pointerdown", () => (editing = true));
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Tab") editing ||= event.key !== "Shift";
    if (event.key !== "Tab" || event.shiftKey || !editing) return;
    event.preventDefault();
    // Not by setting its value, which would clear the box's undo history.
    if (node.selectionStart === node.selectionEnd) document.execCommand("insertText", false, "    ");
  });
}

function textInput({ kind, required }, value) {
  const given = asText(value ?? "");
  const node = el(kind === "code" ? "textarea.mono.code-box" : "textarea", { rows: 1, spellcheck: false, dir: "auto", value: given });
  if (kind === "code") indentByTab(node);
  // A text box turns every line ending into \n.
  const shown = node.value;
  return single(node, () => (!node.value && !required ? undefined : node.value === shown ? given : node.value));
}

function jsonInput({ name }, value) {
  const node = el("textarea.mono", { rows: 2, spellcheck: false, placeholder: "JSON", value: value == null ? "" : stringify(value, "  ") });
  function read() {
    try {
      return node.value.trim() ? parse(node.value) : undefined;
    } catch (error) {
      throw new Error(`'${name}' is not JSON: ${error.message}`);
    }
  }
  return single(node, read);
}

function listInput({ name, item, required }, values) {
  const inputs = new Set();
  const rows = el(".play-fields");
  const adding = button(`Add to ${name}`, () => {
    const { node } = add();
    (node.querySelector(CONTROLS) ?? node).focus();
    changed();
  });
  const changed = () => adding.dispatchEvent(new Event("input", { bubbles: true }));
  function add(value) {
    const one = input({ ...item, name, required: true }, value);
    const row = el(".play-item", one.node, button("Remove", remove));
    function remove() {
      inputs.delete(one);
      row.remove();
      adding.focus();
      changed();
    }
    inputs.add(one);
    rows.append(row);
    return one;
  }
  function load(typed) {
    inputs.clear();
    fill(rows);
    typed.forEach((each) => add().load(each));
  }
  if (Array.isArray(values)) values.forEach((value) => add(value));
  return {
    node: el(".play-fields", rows, el("div", adding)),
    read: () => (inputs.size || required ? [...inputs].map((one) => one.read()) : undefined),
    save: () => [...inputs].map((one) => one.save()),
    load,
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
    return given.length || required ? orderedObject(given) : undefined;
  }
  const save = () => inputs.map(([, one]) => one.save());
  const load = (typed) => inputs.forEach(([, one], at) => at < typed.length && one.load(typed[at]));
  return { node: el(".play-fields", inputs.map(labelled)), read, save, load };
}

const INPUTS = { choice: choiceInput, integer: numberInput, number: numberInput, text: textInput, code: textInput, json: jsonInput, list: listInput, object: objectInput };

export function input(field, value) {
  const made = INPUTS[field.kind](field, value ?? field.default);
  if (made.node.matches(CONTROLS)) made.node.setAttribute("aria-label", field.name);
  return made;
}

function submitOnControlEnter(event, node) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  node.requestSubmit();
}

/** `submit` is given the value and the `draft`, which it clears once the value is taken. */
export function form({ node, read, save, load }, label, submit, complain, draft) {
  function onsubmit(event) {
    event.preventDefault();
    try {
      submit(read(), draft);
    } catch (error) {
      complain(error.message);
    }
  }
  const onkeydown = (event) => submitOnControlEnter(event, event.currentTarget);
  if (draft.get() !== null) load(draft.get());
  return el("form.play-fields", { onsubmit, onkeydown, oninput: () => draft.set(save()) }, node, el(".sending", el("button.primary", label, el("kbd", "Ctrl ↵"))));
}

/** Beside a reply box, Enter in a one-line argument must do as it does there, and not add a line that nobody sees. */
function submitOnEnter(event) {
  const box = event.target;
  const isPlain = event.key === "Enter" && !event.shiftKey && !event.ctrlKey && !event.metaKey && !event.isComposing;
  if (!isPlain || !box.matches("textarea:not(.mono)") || box.value.includes("\n")) return;
  event.preventDefault();
  box.form.requestSubmit();
}

/** A form for each tool, or for each operation, of which one is shown. */
function chosenForm(forms, was, act, complain, drafts, isBesideReply) {
  const nameOf = ({ tool, operation }) => tool ?? operation;
  const taken = was?.tool_name ?? was?.operation;
  const first = forms.map(nameOf).find((name) => drafts(`form ${name}`).get() !== null) ?? taken;
  const holder = el(".play-fields", { onkeydown: (event) => isBesideReply && submitOnEnter(event) });
  const options = forms.map(nameOf).map((name) => el("option", { value: name, selected: name === first }, name));
  const onkeydown = (event) => submitOnControlEnter(event, holder.querySelector("form"));
  const choice = el("select", { "aria-label": forms[0].tool ? "Tool" : "operation", onchange: show, onkeydown }, options);
  function show() {
    const { tool, operation, about, fields } = forms[choice.selectedIndex];
    const send = (given, draft) => act(tool ? { type: "call_tool", tool_name: tool, arguments: given } : { operation, ...given }, draft);
    const values = choice.value !== taken ? {} : tool ? was.arguments : was;
    fill(holder, about && el(".dim", clip(about, 400)), form(objectInput({ fields, required: true }, values), tool ? "Call" : "Send", send, complain, drafts(`form ${choice.value}`)));
  }
  show();
  return [choice, holder];
}

/** `was` is the action that is being corrected, from which the forms start. `drafts(name)` gives a form's draft. */
export function actionControls({ buttons, forms, ending, labels, reply }, was, act, complain, drafts) {
  const choice = (action, at) => el("button.large", { type: "button", onclick: () => act(action) }, clip(brief(labels?.[at] ?? action), 40), at < 9 && el("kbd", at + 1));
  const raw = () => form(input({ kind: "json", name: "Action" }, was), "Send JSON", (action, draft) => act(action ?? {}, draft), complain, drafts("json"));
  if (!buttons.length && !forms.length) return reply ? null : raw();
  const plain = ({ fields }) => form(objectInput({ fields, required: true }, was), "Send", act, complain, drafts("form"));
  const asJson = fold("Write the action as JSON", raw);
  asJson.open = drafts("json").get() !== null;
  const toEnd = ending && fold("End with a final answer", () => form(objectInput({ fields: ending, required: true }, was), "End", act, complain, drafts("ending")));
  if (toEnd) toEnd.open = was?.final_answer != null;
  return el(
    ".play-fields",
    buttons.length > 0 && el(".choices", buttons.map(choice)),
    forms[0]?.tool || forms[0]?.operation ? chosenForm(forms, was, act, complain, drafts, Boolean(reply)) : forms.map(plain),
    toEnd,
    asJson,
  );
}
