import { codeBlock } from "./code.js";
import { el, plural, signed } from "./dom.js";

const VERDICTS = {
  hit: ["good", "✓ Hit"],
  false: ["bad", "✗ False"],
  repeat: ["bad", "✗ Repeat"],
  missed: ["unsure", "○ Missed"],
};
const DIFF_TONES = { "+": ".good.code-marked", "-": ".bad.code-marked", "@": ".dim" };

function note({ verdict, category, title, rationale }, where = "") {
  const [tone, words] = VERDICTS[verdict];
  return el(".finding", el(`b.${tone}`, words), ` · ${where}${category} · `, title && `${title}: `, rationale);
}

function markedCode(code, findings) {
  const lines = code.trimEnd().split("\n").length;
  const marks = {};
  for (const { line } of findings) {
    if (marks[line]) continue;
    const here = findings.filter((finding) => finding.line === line);
    const lead = ["hit", "missed"].find((verdict) => here.some((finding) => finding.verdict === verdict)) ?? "false";
    marks[line] = { kind: VERDICTS[lead][0], node: el("div", here.map((finding) => note(finding))) };
  }
  const outside = findings.filter(({ line }) => line > lines);
  return [codeBlock(code, { marks }), outside.map((finding) => note(finding, `there is no line ${finding.line} · `))];
}

function drawPatch({ diff, fixed, result }) {
  const line = (text) => el(`.diff-line${DIFF_TONES[text[0]] ?? ""}`, text);
  return el(
    ".patch",
    el(fixed ? "b.good" : "b.bad", result),
    diff ? el(".code", diff.split("\n").map(line)) : el(".dim", "It changes nothing."),
  );
}

function tally(findings, faults) {
  const counts = Object.keys(VERDICTS).map((verdict) => [findings.filter((f) => f.verdict === verdict).length, verdict]);
  const parts = counts.filter(([number]) => number).map((pair) => pair.join(" "));
  return [faults && (faults.length ? plural(faults.length, "fault") : "clean code"), ...parts].filter(Boolean).join(" · ");
}

export const fits = (seen) => typeof seen.code === "string" && "snippet_id" in seen && "variant" in seen;

/** A step is drawn with what came of it. What was missed is known only at the end. */
export function draw(seen, { action, after } = {}) {
  const now = action && after && fits(after) ? after : seen;
  const missed = (now.faults ?? []).filter(({ found }) => !found).map((fault) => ({ ...fault, verdict: "missed" }));
  const findings = [...now.findings, ...missed];
  const patch = now.patch && drawPatch(now.patch);
  const patching = action?.operation === "submit_patch";
  return el(
    ".code-review",
    el(
      ".row",
      el("b", `Score ${signed(now.metrics.current_score)}`),
      el("span.grow", tally(findings, now.faults)),
      el("span.dim", `${now.task_id} · ${now.snippet_id}`),
    ),
    now.hints.map((hint) => el("div", el("b", "Hint "), hint)),
    patching && patch,
    markedCode(now.code, findings),
    !patching && patch,
  );
}
