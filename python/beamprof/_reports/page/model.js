// The samples, and their sums. The tests hold these sums to those of the profile's tables.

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
const groups = data.groups.map(([name, which]) => ({ name, which }));
const NO_PROCESS = { name: "(no process)", which: "the VM's own work" };
const processes = data.processes.map(([group, name]) => ({ name, group: groups[group] }));

// Stacks hold numbers of frames, innermost first. `erlang` is the stack with its native code
// charged to the Erlang caller. Only a comparison has counts from `before`.
class Sample {
  constructor([whole, process, activity, , before, erlang, labels], count) {
    const [name, isJudged] = data.activities[activity];
    this.whole = data.stacks[whole];
    this.erlang = data.stacks[erlang];
    this.process = processes[process] ?? null;
    this.group = this.process?.group ?? NO_PROCESS;
    this.activity = name;
    this.labels = data.labels[labels];
    this.count = count;
    this.before = before;
    // The part of the two counts that gets no verdict: the VM's own work, such as idle spinning.
    this.unjudged = isJudged ? 0 : count;
    this.unjudgedBefore = isJudged ? 0 : before;
  }
}

const allSamples = data.samples.map((row) => new Sample(row, row[3]));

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

const everything = Tally.of(allSamples);
