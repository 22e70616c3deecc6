// The view is one state, which is kept in the address. Controls change it, and all else is drawn
// from it. Its values are text, and empty by default.

const FILTERS = ["time", "activity", "group", "process", "application", "supervisor", "waitingFor"];
const STATE_KEYS = [
  ...FILTERS,
  ...["axis", "gauges", "event"], // The timeline.
  ...["by", "find"], // The processes.
  ...["search", "list", "sort", "reversed", "function", "match"], // The functions.
  ...["inverted", "folded", "oldWidths", "zoom", "frame", "invertedZoom", "invertedFrame"],
  "theme",
];

function stateInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(STATE_KEYS.map((key) => [key, given.get(key) ?? ""]));
}

let state = stateInAddress();
// What `choose` did last, until the reader goes back or forward.
let lastStep = null;

/** Each choice is a step that Back undoes. Those of one `series`, such as typing, are one step. */
function choose(change, series = null) {
  if (Object.entries(change).every(([key, value]) => state[key] === value)) return;
  const goesOn = series && series === lastStep?.series;
  if (!goesOn) lastStep = { series, before: state };
  state = { ...state, ...change };
  draw();
  const chosen = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
  history[goesOn ? "replaceState" : "pushState"](null, "", `#${chosen}`);
}

/** Sets the value, or clears it if it is already set. */
const toggled = (key, value = "1") => ({ [key]: state[key] === value ? "" : value });

const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));

/** As if the last step had not been taken. */
function takeBack() {
  [state, lastStep] = [lastStep.before, null];
  draw();
  history.back();
}

addEventListener("popstate", () => {
  [state, lastStep] = [stateInAddress(), null];
  draw();
});

const areSame = (a, b) => a.length === b.length && a.every((it, index) => it === b[index]);

/** Calls `work` only when its arguments differ from the last ones, so drawing is cheap. */
function onChange(work) {
  let [last, result] = [null, null];
  return (...given) => {
    if (!last || !areSame(given, last)) [result, last] = [work(...given), given];
    return result;
  };
}
