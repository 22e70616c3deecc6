// Whose the samples are: by process, or by a label that processes have.

const MEMBER_ROWS = 20;

// The panel's tabs, by the filter that each sets. A profile has those whose label it has.
const OWNERS = [
  ["group", "Processes"],
  ["application", "Applications"],
  ["supervisor", "Supervisors"],
  ["waitingFor", "Waits for"],
].filter(([key]) => key === "group" || data.labels.some((labels) => key in labels));

const ownerKey = () => (OWNERS.some(([key]) => key === state.by) ? state.by : "group");

const samplesOfOwners = samplesForPanel();
const ownerSamples = () =>
  ownerKey() === "group" ? samplesOfOwners("group", "process") : samplesOfOwners(ownerKey());

/**
 * By the wall clock all processes have the same share, and most only wait for work. This gives the
 * highest pid of each such group. The VM's own processes started first, and have the lowest.
 */
function idleGroups(byGroup, samples) {
  const longest = tallyBy(samples, (sample) => sample.process)[0]?.[1].count;
  const isBusy = ({ activity, labels }) => activity !== "waiting" || labels.waitingFor;
  const numberOf = ({ process }) => Number(process?.name.match(/^<\d+\.(\d+)/)?.[1] ?? 0);
  const idle = [...byGroup].filter(([, own]) => Tally.of(own.filter(isBusy)).count < longest / 20);
  return new Map(
    idle.map(([group, own]) => [group, own.reduce((most, it) => Math.max(most, numberOf(it)), 0)]),
  );
}

function ownerRow({ key, name, note = "", isChosen, change }, tally, all) {
  return choiceRow({
    key,
    label: [element("span", "", ...withNote(code(name), note))],
    title: `${name} ${note}`,
    isChosen,
    change: () => change,
    cells: (label) => [label, figureCell(tally, all)],
  });
}

/** A group opens to show its busiest processes if it is chosen, or else those that are sought. */
function groupRows(group, tally, samples, isSought, all) {
  const { name, which } = group;
  const isOpen = name === state.group;
  const isChosen = isOpen && !state.process;
  const change = { group: isChosen ? "" : name, process: "" };
  const judged = tallyOfNamed("process", name, tally);
  const first = ownerRow({ key: name, name, note: which, isChosen, change }, judged, all);
  const showsAll = isSought(`${name} ${which}`);
  if (showsAll && !isOpen) return [first];
  const members = tallyBy(samples, (sample) => sample.process?.name);
  const shown = members.filter(([member]) => members.length > 1 && (showsAll || isSought(member)));
  const rows = shown.slice(0, MEMBER_ROWS).map(([member, tally]) => {
    const isChosen = isOpen && member === state.process;
    const change = { group: name, process: isChosen ? "" : member };
    const row = ownerRow({ key: `${name} ${member}`, name: member, isChosen, change }, tally, all);
    row.classList.add("member");
    return row;
  });
  return [first, ...rows];
}

/** The rows to show, and the number of groups that there are. */
function processRows(samples, isSought, all) {
  const byGroup = Map.groupBy(samples, (sample) => sample.group);
  const hasSought = (group) =>
    isSought(`${group.name} ${group.which}`) ||
    byGroup.get(group).some(({ process }) => process && isSought(process.name));
  const tallies = tallyBy(samples, (sample) => sample.group).filter(([it]) => hasSought(it));
  const idle = data.mode === "wall" ? idleGroups(byGroup, samples) : new Map();
  tallies.sort(
    ([a], [b]) => idle.has(a) - idle.has(b) || (idle.has(a) ? idle.get(b) - idle.get(a) : 0),
  );
  const firstIdle = tallies.findIndex(([group]) => idle.has(group));
  const rows = tallies.slice(0, TABLE_ROWS).flatMap(([group, tally], place) => {
    const own = groupRows(group, tally, byGroup.get(group), isSought, all);
    if (place !== firstIdle) return own;
    const divider = element("td", "muted", "Nearly always waiting, highest pids first");
    return [element("tr", "divider", Object.assign(divider, { colSpan: 2 })), ...own];
  });
  return [rows, tallies.length];
}

function labelRows(key, samples, isSought, all) {
  const tallies = tallyBy(samples, FILTERED_BY[key]).filter(([name]) => isSought(name));
  const rows = tallies.slice(0, TABLE_ROWS).map(([name, tally]) => {
    const isChosen = name === state[key];
    return ownerRow({ key: name, name, isChosen, change: toggled(key, name) }, tally, all);
  });
  return [rows, tallies.length];
}

const ownerScrolling = new Scrolling($("#processes .scroll"));

const showOwners = onChange((samples, key, sought) => {
  const tabs = OWNERS.map(([by, name]) => {
    const tab = button(by, name, () => choose({ by: by === "group" ? "" : by }));
    tab.setAttribute("aria-pressed", by === key);
    return tab;
  });
  $("#processes h2").replaceChildren(
    tabs.length > 1 ? element("span", "tabs", ...tabs) : "Processes",
  );
  const [all, isSought] = [Tally.of(samples), (name) => name.toLowerCase().includes(sought)];
  const [rows, count] =
    key === "group" ? processRows(samples, isSought, all) : labelRows(key, samples, isSought, all);
  ownerScrolling.show([samples], sought, () => {
    fillList($("#processes tbody"), rows);
    $("#processes .note").textContent = tableNote(count, sought ? "No match" : "");
  });
});

const showProcesses = () =>
  showOwners(
    ownerSamples(),
    ownerKey(),
    state.find.trim().toLowerCase(),
    state[ownerKey()],
    state.process,
  );
