// A view says whether it `fits` an observation, and can `draw` it. The first that fits is used.
import * as blackjack from "./view_blackjack.js";
import * as codeReview from "./view_code_review.js";
import * as duel from "./view_duel.js";
import { brief, fields } from "./view_fields.js";
import { el } from "./dom.js";

const VIEWS = [blackjack, codeReview, duel];
const BRIEF_ACTION = 60;

/** `frame` has the action that was taken on seeing this, if any, and the observation after it. */
export function drawObservation(seen, frame = {}) {
  const view = VIEWS.find((candidate) => candidate.fits(seen));
  try {
    if (view) return view.draw(seen, frame);
  } catch {
    // Another environment may use the same field names for other things.
  }
  const long = frame.action && brief(frame.action).length > BRIEF_ACTION;
  return [fields(seen), long && [el(".subhead", "Action"), fields(frame.action)]];
}
