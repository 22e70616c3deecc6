// The table of functions.

const LANGUAGES = {
  erlang: "Erlang",
  elixir: "Elixir",
  gleam: "Gleam",
  native: "Native",
  kernel: "Kernel",
  marker: "Not a function",
};

const changeOf = (tally) => -rates(tally).change;
const rateCell = (value) => element("td", "number", tenths(value));

// A column that can be sorted by has `rank`, which gives numbers: the smaller, the further up.
// Names break ties.
const NAME_COLUMN = { name: "Function", className: "", rank: () => [] };
const PROFILE_COLUMNS = [
  {
    name: "Self",
    className: "number",
    rank: ({ own, total }) => [-own.count, -total.count],
    cell: (row, all) => shareCell(row.own.count, all.count),
  },
  {
    name: "Total",
    className: "number",
    rank: ({ own, total }) => [-total.count, -own.count],
    cell: (row, all) => shareCell(row.total.count, all.count),
  },
  NAME_COLUMN,
  {
    name: "Hottest line",
    className: "line",
    cell: (row) => element("td", "muted", ...placeText(hottestLine(row))),
  },
];
const COMPARISON_COLUMNS = [
  {
    name: "Before",
    className: "number",
    rank: ({ own }) => [-own.before],
    cell: ({ own }) => rateCell(rates(own).old),
  },
  {
    name: "After",
    className: "number",
    rank: ({ own }) => [-own.count],
    cell: ({ own }) => rateCell(rates(own).now),
  },
  {
    name: "Δ self",
    className: "number",
    rank: (it) => [changeOf(it.own)],
    cell: (it) => changeCell(it.own),
  },
  {
    name: "Δ total",
    className: "number",
    rank: (it) => [changeOf(it.total)],
    cell: (it) => changeCell(it.total),
  },
  NAME_COLUMN,
  {
    name: "Verdict",
    className: "verdict",
    rank: (row) => judge(row).rank,
    cell(row) {
      const judged = judge(row);
      return element("td", isSignificant(judged.verdict) ? judged.verdict : "muted", judged.text);
    },
  },
];

const languageSwatch = ({ language }) => swatch(`var(--${language})`);

const placeText = (place) =>
  placesOfWaits.has(place) ? withNote(code(place), "last marked line") : [code(place)];

const COLUMNS = isComparison ? COMPARISON_COLUMNS : PROFILE_COLUMNS;
const FIRST_ORDER = COLUMNS.at(isComparison ? -1 : 0);

const columnNamed = (name) => COLUMNS.find((it) => it.rank && it.name === name) ?? FIRST_ORDER;

/** Samples without an Erlang function are listed among those with one, as [scheduler] or the like. */
const isInErlangList = ({ function: { isBeam, isNative }, ownSamples }) =>
  isBeam || (!isNative && ownSamples.length > 0);

/** A search looks through both lists. */
const sortedRows = onChange((rows, found, isOfNative, sort, isReversed) => {
  const isListed = (row) =>
    found ? found[row.function.id] : isOfNative ? row.function.isNative : isInErlangList(row);
  const ranked = rows.filter(isListed).map((row) => ({ row, rank: columnNamed(sort).rank(row) }));
  ranked.sort(
    (a, b) =>
      a.rank.reduce((order, value, index) => order || value - b.rank[index], 0) ||
      (a.row.function.name < b.row.function.name ? -1 : 1),
  );
  return (isReversed ? ranked.reverse() : ranked).map(({ row }) => row);
});

function columnHeading(column) {
  const isSorted = column === columnNamed(state.sort);
  const sort = () => choose(isSorted ? toggled("reversed") : { sort: column.name, reversed: "" });
  const label = column.rank ? button(column.name, column.name, sort) : column.name;
  const heading = element("th", column.className, label);
  const rises = Boolean(state.reversed) !== (column === NAME_COLUMN);
  if (isSorted) heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
  return heading;
}

function functionRow(row, all, chosen) {
  const { name } = row.function;
  const isChosen = row.function === chosen;
  return choiceRow({
    key: name,
    label: [languageSwatch(row.function), code(name)],
    title: name,
    isChosen,
    change: () => ({ [functionKey()]: isChosen ? "" : name, ...NO_DETAILS }),
    cells: (label) => COLUMNS.map((column) => column.cell?.(row, all) ?? label),
  });
}

const functionScrolling = new Scrolling($("#functions .scroll"));

const showFunctions = onChange((listed, all, chosen, found) => {
  $("#list-erlang").setAttribute("aria-pressed", !found && !listsNative());
  $("#list-native").setAttribute("aria-pressed", !found && listsNative());
  const subject = [all, listsNative(), state.sort, state.reversed];
  functionScrolling.show(subject, state.search.trim(), () => {
    $("#functions thead tr").replaceChildren(...COLUMNS.map(columnHeading));
    const rows = listed.slice(0, TABLE_ROWS).map((row) => functionRow(row, all, chosen));
    fillList($("#functions tbody"), rows);
    $("#functions .note").textContent = tableNote(listed.length, "No functions");
  });
});

const showMatches = onChange((samples, all, found) => {
  const hasMatch = ({ whole, erlang }) =>
    found[functionIds[erlang[0]]] || whole.some((frame) => found[functionIds[frame]]);
  const matches = found ? samples.filter(hasMatch) : [];
  const words = matches.length ? figureInWords(Tally.of(matches), all) : "No match";
  $("#matches").value = found ? words : "";
});
