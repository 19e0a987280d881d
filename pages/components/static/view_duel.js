import { codeBlock } from "./code.js";
import { el, fold, longText } from "./dom.js";

const VERDICTS = {
  passed: ["✓", "passed"],
  wrong: ["✗", "wrong answer"],
  crashed: ["!", "crashed"],
  timeout: ["T", "out of time"],
  memory: ["M", "out of memory"],
  output: ["O", "too much output"],
  skipped: ["–", "skipped"],
};
const ORIGINS = { public: "public", hidden: "hidden", setter: "the setter's" };
const SEATS = { setter: "Setter", solver: "Solver" };

const sample = (title, text) => el("div", el(".role", title), longText(text.trimEnd(), ".text.mono.duel-sample"));
const title = (problem) => [el("b", problem.title), el("span.dim", ` · ${problem.task} · difficulty ${problem.difficulty}`)];

function statement({ statement, public_tests: tests }) {
  const example = (test, at) => el(".duel-columns", sample(`Public test ${at + 1}`, test.input), sample("Expected", test.expected));
  return el(".duel", longText(statement), tests.map(example));
}

function verdictMark(verdict, at, origin) {
  const [sign, words] = VERDICTS[verdict];
  const label = `Test ${at + 1} (${ORIGINS[origin]}): ${words}`;
  const tone = { passed: "good", skipped: "dim" }[verdict] ?? "bad";
  return el(`span.verdict.${tone}.from-${origin}`, { title: label, role: "img", "aria-label": label }, sign);
}

function program(end, seat, own) {
  const name = el("b", SEATS[seat], own && el("span.dim", " (this episode)"));
  if (!end[seat]) return el(".duel-seat", name, el(".dim", "Never moved."));
  const { code, verdicts } = end[seat];
  const passed = verdicts.filter((verdict) => verdict === "passed").length;
  return el(
    ".duel-seat",
    el(".row", name, el("span.grow"), verdicts.length ? `${passed} of ${verdicts.length} passed` : "Not run"),
    verdicts.length > 0 && el(".verdicts", verdicts.map((verdict, at) => verdictMark(verdict, at, end.test_origins[at]))),
    codeBlock(code),
  );
}

function firstFailure({ test, origin, verdict, input, expected, actual, error }) {
  const words = VERDICTS[verdict][1];
  const got = [actual.trimEnd(), error].filter(Boolean).join("\n") || `(${verdict === "wrong" ? "no output" : words})`;
  return el(
    ".duel-failure",
    el("b.bad", `First failing test: ${test} (${ORIGINS[origin]}), ${words}`),
    el(".duel-columns", sample("Input", input), sample("Expected", expected), sample("Actual", got)),
  );
}

export const fits = (seen) => typeof seen.problem?.statement === "string" && Array.isArray(seen.problem.public_tests);

export function draw(seen, { episode } = {}) {
  const end = [episode?.final_observation, seen].find((candidate) => candidate?.winner);
  if (!end) return el(".duel", el("div", title(seen.problem)), statement(seen.problem));
  const failure = end.setter.first_failure ?? end.solver?.first_failure;
  const legend = end.setter.verdicts.length > 0 && end.test_origins.includes("setter");
  return el(
    ".duel",
    fold(title(end.problem), () => statement(end.problem)),
    el("div", el("b", end.invalid_reason ? "Invalid. " : ""), end.text),
    failure && firstFailure(failure),
    el(".duel-columns", Object.keys(SEATS).map((seat) => program(end, seat, seat === episode?.seat))),
    legend && el(".dim.head", "Round marks are the setter's tests."),
  );
}
