// The panels beside the graph: activities, processes and the recording's facts.

const GROUP_ROWS = 200;
const MEMBER_ROWS = 20;
const ACTIVITIES = {
  erlang: ["#e0705f", "Erlang, Elixir or Gleam code"],
  bif: ["#e6a23c", "built-in functions"],
  nif: ["#a07be0", "native libraries"],
  gc: ["#4fae74", "garbage collection"],
  literals: ["#d16fb0", "scans for replaced terms"],
  port: ["#3fa9b8", "sockets and drivers"],
  scheduler: ["#5b8def", "switching, timers, polling"],
  busy_wait: ["#9aa3b2", "idle spinning, not work"],
  other: ["#b08968", "other threads"],
  running: ["#e0705f", "on a scheduler"],
  runnable: ["#e6a23c", "in a run queue"],
  waiting: ["#5b8def", "in a receive"],
  garbage_collecting: ["#4fae74", ""],
};

const activityOrder = tallyBy(allSamples, (sample) => sample.activity).map(([name]) => name);
const activityStyle = (name) =>
  Object.hasOwn(ACTIVITIES, name) ? ACTIVITIES[name] : ["#9aa3b2", ""];

const withNote = (name, note) => element("span", "with-note", name, element("small", "", note));

function showActivities(samples, chosen, choose) {
  const [found, all] = [new Map(tallyBy(samples, (sample) => sample.activity)), Tally.of(samples)];
  // Always the same rows, or the table below would move from under the pointer.
  const tallies = activityOrder.map((name) => [name, found.get(name) ?? new Tally()]);
  $("#activities h2").replaceChildren(
    data.words.activity_heading,
    element("small", "", isComparison ? `Change, ${data.words.rate_symbol}` : ""),
  );
  const parts = [...found].map(([name, { count }]) => {
    const part = element("span");
    Object.assign(part.style, { flex: `${count} 0 0`, background: activityStyle(name)[0] });
    return part;
  });
  $("#activities .split").replaceChildren(...parts);
  const rows = tallies.map(([name, tally]) => {
    const [color, meaning] = activityStyle(name);
    return choiceRow({
      key: name,
      label: [withNote(element("span", "", swatch(color), name), meaning)],
      title: meaning,
      isChosen: name === chosen,
      choose: () => choose(name === chosen ? null : name),
      cells: (button) => [button, figureCell(tally, all)],
    });
  });
  fillTable($("#activities tbody"), rows);
}

function showHints() {
  // Every other part is code.
  const parts = (hint) => hint.split("`").map((it, n) => (n % 2 ? element("span", "code", it) : it));
  $("#activities").append(...data.hints.map((hint) => element("p", "hint", ...parts(hint))));
}

/** The chosen group opens to show its busiest processes. */
function showProcesses(samples, chosen, choose) {
  const [tallies, all] = [tallyBy(samples, (sample) => sample.group), Tally.of(samples)];
  const row = (subject, tally, isChosen, choice) =>
    choiceRow({
      key: subject.key,
      label: [withNote(element("span", "code", subject.name), subject.which ?? "")],
      title: `${subject.name} ${subject.which ?? ""}`,
      isChosen,
      choose: () => choose(choice),
      cells: (button) => [button, figureCell(tally, all)],
    });
  const rows = tallies.slice(0, GROUP_ROWS).flatMap(([group, tally]) => {
    const isChosen = group === chosen.group && !chosen.process;
    const first = row(group, tally, isChosen, { group: isChosen ? null : group, process: null });
    if (group !== chosen.group) return [first];
    const own = samples.filter((sample) => sample.group === group);
    const members = tallyBy(own, (sample) => sample.process);
    const shown = members.length > 1 ? members.slice(0, MEMBER_ROWS) : [];
    const memberRows = shown.map(([process, tally]) => {
      const isChosen = process === chosen.process;
      const made = row(process, tally, isChosen, { group, process: isChosen ? null : process });
      made.classList.add("member");
      return made;
    });
    return [first, ...memberRows];
  });
  fillTable($("#processes tbody"), rows);
  const hidden = tallies.length - GROUP_ROWS;
  $("#processes .note").textContent = hidden > 0 ? `and ${whole(hidden)} more` : "";
}

function showFacts() {
  const list = (pairs) =>
    element("dl", "", ...pairs.flatMap(([k, v]) => [element("dt", "", k), element("dd", "", v)]));
  const headings = isComparison ? ["Before", "After"] : ["Recording"];
  const parts = data.recordings.flatMap(({ facts, warnings, vms, moreVms }, index) => [
    element("h2", "", headings[index]),
    list(facts),
    ...warnings.map((warning) => element("p", "warning", warning)),
    ...vms.flatMap((vm) => [element("h2", "", "VM"), list(vm)]),
    element("p", "note", moreVms ? `and ${plural(moreVms, "more VM")}` : ""),
  ]);
  $("#facts .scroll").replaceChildren(...parts);
}
