// What no choice changes: the header, the findings, the legend and the recording's facts.

function showHeader() {
  const { seconds, samples } = data.recordings.at(-1);
  const parts = [data.words.title, duration(seconds)];
  if (data.mode === "cpu" && seconds) {
    parts.push(`${((samples * data.period) / 1e9 / seconds).toFixed(2)} cores on average`);
  }
  document.title = `${data.title} · beamprof`;
  $("#title").textContent = data.title;
  $("#headline").textContent = data.comparison?.conclusion ?? parts.join(" · ");

  const sum = (count) => data.recordings.reduce((all, recording) => all + count(recording), 0);
  const troubles = [
    [sum((it) => it.lost), "lost sample"],
    [sum((it) => it.failed), "incomplete stack"],
    [sum((it) => it.warnings.length), "warning"],
  ].filter(([count]) => count);
  $("#alert").textContent = troubles.map((trouble) => plural(...trouble)).join(", ");
  $("#alert").hidden = !troubles.length;
}

function showLegend() {
  const used = new Set(functions.map(({ language }) => language));
  const { noun } = data.words;
  const entries = isComparison
    ? Object.entries({
        more: `More ${noun}`,
        less: `Less ${noun}`,
        marker: "No significant change",
      })
    : Object.entries(LANGUAGES).filter(([language]) => language !== "marker" && used.has(language));
  const items = entries.map(([color, name]) => element("li", "", swatch(`var(--${color})`), name));
  $("#legend").replaceChildren(...items);
}

function findingItem({ text, time }, place) {
  const show = () => choose(aroundFinding(time));
  const hasTime = timeline && time !== null;
  const when = hasTime
    ? button(`${place}`, clock(time, SECOND), show, `Show ${moment(time)}`)
    : null;
  return element("li", "", when, element("span", "", ...prose(text)));
}

/** A comparison leads with its conclusion, and then says what that rests on. */
function showFindings() {
  const { lead = [], basis, figures } = data.comparison ?? {};
  const findings = [...lead.map((text) => ({ text, time: null })), ...data.findings];
  const notes = isComparison ? [[...basis, figures].join(" ")] : data.hints;
  $("#findings ul").replaceChildren(
    ...findings.map(findingItem),
    ...notes.map((note) => element("li", "hint", element("span", "", ...prose(note)))),
  );
  $("#findings").hidden = !$("#findings li");
}

function showFacts() {
  const headings = isComparison ? ["Before", "After"] : ["Recording"];
  const parts = data.recordings.flatMap(({ facts, warnings, vms, moreVms }, index) => [
    element("h2", "", headings[index]),
    definitions(facts),
    ...warnings.map((warning) => element("p", "warning", warning)),
    ...vms.flatMap((vm) => [element("h2", "", "VM"), definitions(vm)]),
    element("p", "note", moreVms ? `and ${plural(moreVms, "more VM")}` : ""),
  ]);
  $("#facts").prepend(...parts);
}
