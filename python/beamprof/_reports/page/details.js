// All about the chosen frame or function, and the graph's tooltip.

const DETAIL_ROWS = 6;
const WAIT_NOTE =
  "A receive has no line of its own. A process that waits is at the last line that the compiler " +
  "marked before it, which is often the send.";

function figures({ own, total }, all) {
  const line = (name, tally) =>
    element("p", "", element("span", "muted", `${name} `), figureInWords(tally, all));
  return [line("Total", total), line("Self", own)];
}

function section(heading, tallies, label, all) {
  const rows = tallies
    .slice(0, DETAIL_ROWS)
    .map(([key, tally]) =>
      element("tr", "", element("td", "", ...label(key)), figureCell(tally, all)),
    );
  return rows.length ? [element("h3", "", heading), element("table", "", ...rows)] : [];
}

function linesSection({ lines }, all) {
  if (lines.every(([line]) => line.startsWith(FROM))) {
    const label = (line) => [code(line.slice(FROM.length))];
    return section("Nearest lines in its callers", lines, label, all);
  }
  const waits = lines.slice(0, DETAIL_ROWS).some(([line]) => placesOfWaits.has(line));
  const note = waits ? [element("p", "muted", WAIT_NOTE)] : [];
  return [...section("Hottest lines, by total", lines, placeText, all), ...note];
}

function functionDetails(about, scope, all) {
  const { name, language } = about.function;
  const caller = (key) => withNote(code(key.split("\n")[0]), key.split("\n")[1]);
  return [
    element("h2", "", languageSwatch(about.function), code(name)),
    element("p", "muted", [LANGUAGES[language], scope, ...about.paths.slice(0, 1)].join(" · ")),
    ...figures(about, all),
    ...sourceSection(about, all),
    // Lines move between versions, so a comparison has none.
    ...(isComparison ? [] : linesSection(about, all)),
    ...section("Called from", about.callers, caller, all),
    ...section("In processes", about.owners, (owner) => [code(owner)], all),
  ];
}

const showSubject = onChange((event, frame, called, samples, all) => {
  const panel = $("#details .scroll");
  if (event) panel.replaceChildren(...eventDetails(event));
  else if (frame) panel.replaceChildren(...functionDetails(frame.describe(), "this frame", all));
  else if (!called) panel.replaceChildren();
  else
    panel.replaceChildren(...functionDetails(describeFunction(called, samples), "all calls", all));
  panel.scrollTop = 0;
  revealHottestLine();
});

/** Until the reader chooses something, they are of the first function in the table. */
const showDetails = ({ event, frame, function: chosen, listed, samples, all }) =>
  showSubject(event, frame, chosen ?? listed[0]?.function, samples, all);

function tooltipFor({ box, narrow }, all) {
  if (narrow) {
    const heading = element("b", "", plural(narrow.length, "narrow frame"));
    const names = narrow.slice(0, 3).map((it) => element("p", "code muted", it.function.name));
    return [heading, element("p", "", figureInWords(Tally.of(narrow), all)), ...names];
  }
  if (!box.function) return [element("p", "", `all: ${figureInWords(box, all)}`)];
  const about = box.describe();
  return [
    element("p", "code", languageSwatch(box.function), element("b", "", box.function.name)),
    element("p", "muted", ...placeText(about.lines[0]?.[0] ?? about.paths[0] ?? "")),
    ...figures(about, all),
  ];
}
