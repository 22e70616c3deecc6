// What the samples say of each function: its time, lines, callers and processes.

const FROM = "from ";

/** A BIF, a NIF or a preloaded module has no lines, so the nearest caller's stands in. */
function guiltyLine(stack, position = 0) {
  const frame = frames[stack[position]];
  if (frame.place || !frame.function.isBeam) return frame.place;
  const caller = frames[stack.find((outer, depth) => depth > position && frames[outer].place)];
  return caller ? FROM + caller.place : "";
}

// The compiler marks no line for a receive, so a process that waits is at the last line before it.
const placesOfWaits = new Set(
  allSamples.filter((it) => it.activity === "waiting").map((it) => frames[it.erlang[0]].place),
);
placesOfWaits.delete("");

/** An Erlang function's own samples include its native callees, unless those are compared too. */
const stacksFor = (called) =>
  called.isNative || (isComparison && data.native) ? "whole" : "erlang";

const figuresOf = (called, own, total) => ({
  function: called,
  own: tallyOfNamed("own", called.name, own),
  total: tallyOfNamed("total", called.name, total),
});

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
      return { ...figuresOf(called, Tally.of(ownSamples), totals[called.id]), ownSamples };
    });
}

/** All calls of a function. */
function describeFunction(called, samples) {
  const positionIn = (stack) => stack.findIndex((frame) => functionIds[frame] === called.id);
  return describe(called, samples, stacksFor(called), positionIn);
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
    ...figuresOf(called, own, total),
    paths: [...paths],
    lines: largestFirst(lines),
    callers: largestFirst(callers),
    owners: largestFirst(owners),
  };
}
