// The table of functions, and the details of one.

const FUNCTION_ROWS = 200;
const DETAIL_ROWS = 6;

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
  { name: "Function", className: "" },
  {
    name: "Hottest line",
    className: "last",
    cell: (row) => element("td", "code muted", placeText(hottestLine(row))),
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
  { name: "Function", className: "" },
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

class FunctionTable {
  #columns = isComparison ? COMPARISON_COLUMNS : PROFILE_COLUMNS;
  #order = this.#columns.at(isComparison ? -1 : 0);
  #rows = [];
  #all = null;
  #chosen = null;

  constructor(choose) {
    this.choose = choose;
    const headings = this.#columns.map((column) => {
      const label = column.rank ? element("button", "", column.name) : column.name;
      column.heading = element("th", column.className, label);
      if (column.rank) label.addEventListener("click", () => this.#sortBy(column));
      return column.heading;
    });
    $("#functions thead").append(element("tr", "", ...headings));
  }

  get first() {
    return this.#rows[0]?.function;
  }

  show(rows, all, chosen) {
    [this.#rows, this.#all, this.#chosen] = [rows, all, chosen];
    this.#sortBy(this.#order);
  }

  #sortBy(column) {
    this.#order.heading.removeAttribute("aria-sort");
    this.#order = column;
    column.heading.setAttribute("aria-sort", "descending");
    for (const row of this.#rows) row.rank = column.rank(row);
    this.#rows.sort(
      (a, b) =>
        a.rank.reduce((order, value, index) => order || value - b.rank[index], 0) ||
        (a.function.name < b.function.name ? -1 : 1),
    );
    fillTable($("#functions tbody"), this.#rows.slice(0, FUNCTION_ROWS).map(this.#row, this));
    const hidden = this.#rows.length - FUNCTION_ROWS;
    const note = hidden > 0 ? `and ${whole(hidden)} more: search to find them` : "";
    $("#functions .note").textContent = this.#rows.length ? note : "No functions";
  }

  #row(row) {
    const called = row.function;
    return choiceRow({
      key: called.id,
      label: [languageSwatch(called), element("span", "code", called.name)],
      title: called.name,
      isChosen: called === this.#chosen,
      choose: () => this.choose(called === this.#chosen ? null : called),
      cells: (button) => this.#columns.map((column) => column.cell?.(row, this.#all) ?? button),
    });
  }
}

function figures({ own, total }, all) {
  const line = (name, tally) =>
    element("p", "", element("span", "muted", `${name} `), figureInWords(tally, all));
  return [line("Total", total), line("Self", own)];
}

function showDetails(about, scope, all) {
  const panel = $("#details .scroll");
  if (!about) return panel.replaceChildren();
  const section = (heading, tallies) => {
    const rows = tallies.slice(0, DETAIL_ROWS).map(([key, tally]) => {
      const [name, note = ""] = key.split("\n");
      const cell = element(
        "td",
        "",
        element("span", "code", name),
        " ",
        element("small", "", note),
      );
      return element("tr", "", cell, figureCell(tally, all));
    });
    return rows.length ? [element("h3", "", heading), element("table", "", ...rows)] : [];
  };
  const { name, language } = about.function;
  const hasOwnLines = about.lines.some(([line]) => !line.startsWith(FROM));
  const lines = about.lines.map(([line, tally]) => [
    hasOwnLines ? line : line.slice(FROM.length),
    tally,
  ]);
  const linesHeading = hasOwnLines ? "Hottest lines, by total" : "Nearest lines in its callers";
  panel.replaceChildren(
    element("h2", "code", languageSwatch(about.function), name),
    element("p", "muted", [LANGUAGES[language], scope, ...about.paths.slice(0, 1)].join(" · ")),
    ...figures(about, all),
    // Lines move between versions, so a comparison has none.
    ...(isComparison ? [] : section(linesHeading, lines)),
    ...section("Called from", about.callers),
    ...section("In processes", about.owners),
  );
}

function tooltipFor(box, all) {
  if (!box.function) return [element("p", "", `all: ${figureInWords(box, all)}`)];
  const about = box.describe();
  return [
    element("p", "code", languageSwatch(box.function), element("b", "", box.function.name)),
    element("p", "code muted", about.lines[0]?.[0] ?? about.paths[0] ?? ""),
    ...figures(about, all),
  ];
}
