// The samples, and the sums that depend on what the reader chooses. The tests hold these sums to
// those of the profile's tables.

const data = JSON.parse($("#data").textContent);
const isComparison = "comparison" in data;

const BEAM_LANGUAGES = ["erlang", "elixir", "gleam"];
const NATIVE_LANGUAGES = ["native", "kernel"];

const functions = data.functions.map(([name, language], id) => ({
  id,
  name,
  language,
  isBeam: BEAM_LANGUAGES.includes(language),
  isNative: NATIVE_LANGUAGES.includes(language),
}));
const frames = data.frames.map(([id, file, line]) => {
  const path = data.files[file];
  const place = path && line ? `${path.slice(path.lastIndexOf("/") + 1)}:${line}` : "";
  return { function: functions[id], path, place };
});
// For the loops that visit millions of frames.
const functionIds = Int32Array.from(frames, (frame) => frame.function.id);
const groups = data.groups.map(([name, which], id) => ({ key: `g${id}`, name, which }));
const NO_PROCESS = { key: "none", name: "(no process)", which: "the VM's own work" };
const processes = data.processes.map(([group, name], id) => ({
  key: `p${id}`,
  name,
  group: groups[group],
}));

// Stacks hold numbers of frames, innermost first. `erlang` is the stack with its native code
// charged to the Erlang caller. Only a comparison has counts from `before`.
const allSamples = data.samples.map(([whole, process, activity, count, before, erlang]) => ({
  whole: data.stacks[whole],
  erlang: data.stacks[erlang],
  process: processes[process] ?? null,
  group: processes[process]?.group ?? NO_PROCESS,
  activity: data.activities[activity][0],
  count,
  before,
  // The part of the two counts that gets no verdict: the VM's own work, such as idle spinning.
  unjudged: data.activities[activity][1] ? 0 : count,
  unjudgedBefore: data.activities[activity][1] ? 0 : before,
}));

class Tally {
  count = 0;
  before = 0;
  unjudged = 0;
  unjudgedBefore = 0;

  add(other) {
    this.count += other.count;
    this.before += other.before;
    this.unjudged += other.unjudged;
    this.unjudgedBefore += other.unjudgedBefore;
    return this;
  }

  static of(samples) {
    return samples.reduce((tally, sample) => tally.add(sample), new Tally());
  }
}

function addTo(tallies, key, sample) {
  if (!tallies.has(key)) tallies.set(key, new Tally());
  tallies.get(key).add(sample);
}

const largestFirst = (tallies) =>
  [...tallies].sort(([, a], [, b]) => b.count - a.count || b.before - a.before);

/** Pairs of a key and its tally. */
function tallyBy(samples, keyOf) {
  const tallies = new Map();
  for (const sample of samples) addTo(tallies, keyOf(sample), sample);
  return largestFirst(tallies);
}

const FROM = "from ";

/** A BIF, a NIF or a preloaded module has no lines, so the nearest caller's stands in. */
function guiltyLine(stack, position = 0) {
  const frame = frames[stack[position]];
  if (frame.place || !frame.function.isBeam) return frame.place;
  const caller = frames[stack.find((outer, depth) => depth > position && frames[outer].place)];
  return caller ? FROM + caller.place : "";
}

/** An Erlang function's own samples include its native callees, unless those are compared too. */
const stacksFor = (called) =>
  called.isNative || (isComparison && data.native) ? "whole" : "erlang";

/** Each function's own and total samples. */
const functionRows = (samples) => [...rowsBy(samples, "erlang"), ...rowsBy(samples, "whole")];

function rowsBy(samples, stacks) {
  const totals = functions.map(() => new Tally());
  const lastSample = new Int32Array(functions.length);
  const innermost = new Map();
  samples.forEach((sample, index) => {
    const stack = sample[stacks];
    for (let depth = 0; depth < stack.length; depth++) {
      const id = functionIds[stack[depth]];
      // A recursive function counts once.
      if (lastSample[id] > index) continue;
      lastSample[id] = index + 1;
      totals[id].add(sample);
    }
    const id = functionIds[stack[0]];
    if (innermost.has(id)) innermost.get(id).push(sample);
    else innermost.set(id, [sample]);
  });
  return functions
    .filter((called) => lastSample[called.id] && stacksFor(called) === stacks)
    .map((called) => {
      const ownSamples = innermost.get(called.id) ?? [];
      return { function: called, ownSamples, own: Tally.of(ownSamples), total: totals[called.id] };
    });
}

function hottestLine(row) {
  const lines = tallyBy(row.ownSamples, (sample) => guiltyLine(sample[stacksFor(row.function)]));
  return lines.find(([line]) => line)?.[0] ?? "";
}

/** All about one function. `positionIn` says where it is in a sample's stack, or gives -1. */
function describe(called, samples, stacks, positionIn) {
  const [own, total, paths] = [new Tally(), new Tally(), new Set()];
  const [lines, callers, owners] = [new Map(), new Map(), new Map()];
  for (const sample of samples) {
    const stack = sample[stacks];
    const position = positionIn(stack);
    if (position < 0) continue;
    total.add(sample);
    if (position === 0) own.add(sample);
    paths.add(frames[stack[position]].path);
    addTo(lines, guiltyLine(stack, position), sample);
    addTo(owners, sample.group.name, sample);
    let outer = position + 1;
    while (frames[stack[outer]]?.function === called) outer++;
    const caller = frames[stack[outer]];
    if (caller) addTo(callers, `${caller.function.name}\n${caller.place}`, sample);
  }
  lines.delete("");
  paths.delete("");
  return {
    function: called,
    own,
    total,
    paths: [...paths],
    lines: largestFirst(lines),
    callers: largestFirst(callers),
    owners: largestFirst(owners),
  };
}

const childByFunction = new Array(functions.length).fill(null);

/** Sorts a box's samples into new boxes, by their next function. Most of the time goes here. */
function splitUp(parent) {
  const { depth, view, samples } = parent;
  const [isWhole, isInverted, children] = [view.stacks === "whole", view.isInverted, []];
  for (let index = 0; index < samples.length; index++) {
    const sample = samples[index];
    const stack = isWhole ? sample.whole : sample.erlang;
    if (stack.length <= depth) continue;
    const id = functionIds[stack[isInverted ? depth : stack.length - 1 - depth]];
    let child = childByFunction[id];
    if (!child) children.push((child = childByFunction[id] = new Box(functions[id], parent, view)));
    child.add(sample).samples.push(sample);
  }
  for (const child of children) childByFunction[child.function.id] = null;
  return children;
}

/** A box of the graph. Its children are worked out when needed, so hidden stacks cost nothing. */
class Box extends Tally {
  samples = [];
  #children = null;

  constructor(called, parent, view) {
    super();
    this.function = called;
    this.parent = parent;
    this.view = view;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** `view` has `isInverted` and `hasOldWidths`, and in `stacks` "whole" or "erlang". */
  static root(samples, view) {
    return Object.assign(new Box(null, null, view).add(Tally.of(samples)), { samples });
  }

  get size() {
    return this.view.hasOldWidths ? this.before : this.count;
  }

  get children() {
    if (this.#children) return this.#children;
    const children = splitUp(this);
    return (this.#children = children.filter((it) => it.size).sort((a, b) => b.size - a.size));
  }

  describe() {
    const positionIn = (stack) =>
      this.view.isInverted ? this.depth - 1 : stack.length - this.depth;
    return describe(this.function, this.samples, this.view.stacks, positionIn);
  }

  /** The box that is reached by the same functions as `other` in another graph, or the nearest. */
  follow(other) {
    const path = [];
    for (let box = other; box.parent; box = box.parent) path.push(box.function);
    let reached = this;
    for (const called of path.reverse()) {
      const next = reached.children.find((child) => child.function === called);
      if (!next) break;
      reached = next;
    }
    return reached;
  }
}
