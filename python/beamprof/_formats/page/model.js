// The samples, and sums over them. The rules are those of _analysis.py.

const data = JSON.parse($("#data").textContent);
const isComparison = "yardstick" in data;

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
const groups = data.groups.map(([name, which], id) => ({ key: `g${id}`, name, which }));
const NO_PROCESS = { key: "none", name: "(no process)", which: "the VM's own work" };
const processes = data.processes.map(([group, name], id) => ({
  key: `p${id}`,
  name,
  group: groups[group],
}));

// Stacks hold numbers of frames, innermost first. Only a comparison has counts from `before`.
const allSamples = data.samples.map(([stack, process, activity, count, before]) => ({
  whole: data.stacks[stack],
  folded: withoutNative(data.stacks[stack], data.activities[activity][1]),
  process: processes[process] ?? null,
  group: processes[process]?.group ?? NO_PROCESS,
  activity: data.activities[activity][0],
  count,
  before,
}));

function withoutNative(whole, standIn) {
  const start = whole.findIndex((frame) => frames[frame].function.isBeam);
  if (start < 0) return standIn === null ? whole : [standIn];
  return whole.filter((frame, depth) => depth >= start && !frames[frame].function.isNative);
}

class Tally {
  count = 0;
  before = 0;

  add({ count, before }) {
    this.count += count;
    this.before += before;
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

/** A BIF, a NIF or a preloaded module has no lines, so the nearest caller's stands in. */
function guiltyLine(stack) {
  const frame = frames[stack[0]];
  if (frame.place || !frame.function.isBeam) return frame.place;
  const caller = frames[stack.find((outer) => frames[outer].place)];
  return caller ? `from ${caller.place}` : "";
}

/** An Erlang function's own samples include the native code that it calls. */
const stacksFor = (called) => (called.isNative ? "whole" : "folded");

/** Each function's own and total samples, and its own by line. */
const functionRows = (samples) =>
  ["folded", "whole"].flatMap((stacks) =>
    rowsBy(samples, stacks).filter((row) => stacksFor(row.function) === stacks),
  );

function rowsBy(samples, stacks) {
  const rows = new Array(functions.length).fill(null);
  for (const sample of samples) {
    const stack = sample[stacks];
    for (const frame of stack) {
      const called = frames[frame].function;
      const row = (rows[called.id] ??= {
        function: called,
        own: new Tally(),
        total: new Tally(),
        lines: null,
        lastSample: null,
      });
      // A recursive function counts once.
      if (row.lastSample !== sample) row.total.add(sample);
      row.lastSample = sample;
    }
    const innermost = rows[frames[stack[0]].function.id];
    const line = guiltyLine(stack);
    innermost.own.add(sample);
    if (line) addTo((innermost.lines ??= new Map()), line, sample);
  }
  return rows.filter(Boolean);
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
    addTo(lines, frames[stack[position]].place, sample);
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

/** A box of the graph. Its children are worked out when needed, so hidden stacks cost nothing. */
class Box extends Tally {
  samples = [];
  #children = null;

  constructor(called, parent, view) {
    super();
    Object.assign(this, { function: called, parent, view, depth: parent ? parent.depth + 1 : 0 });
  }

  /** `view` has `isInverted`, and names a sample's `stacks` and a tally's `measure` for widths. */
  static root(samples, view) {
    return Object.assign(new Box(null, null, view).add(Tally.of(samples)), { samples });
  }

  get size() {
    return this[this.view.measure];
  }

  #position(stack, depth) {
    return this.view.isInverted ? depth - 1 : stack.length - depth;
  }

  get children() {
    if (this.#children) return this.#children;
    const found = new Map();
    for (const sample of this.samples) {
      const stack = sample[this.view.stacks];
      if (stack.length <= this.depth) continue;
      const called = frames[stack[this.#position(stack, this.depth + 1)]].function;
      let child = found.get(called);
      if (!child) found.set(called, (child = new Box(called, this, this.view)));
      child.add(sample).samples.push(sample);
    }
    const children = [...found.values()].filter((child) => child.size);
    return (this.#children = children.sort((a, b) => b.size - a.size));
  }

  describe() {
    const positionIn = (stack) => this.#position(stack, this.depth);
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
