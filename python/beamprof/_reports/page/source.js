// The source of the chosen function, with each line's share, if the page was made with --source.

const sourcesByName = Map.groupBy(data.sources, (source) => source.name);

function sourceTable({ file, lines }, tallies, all) {
  const tallyAt = new Map(tallies);
  const rows = lines.map(([number, text]) => {
    const place = `${file}:${number}`;
    const share = tallyAt.has(place) ? figureCell(tallyAt.get(place), all) : element("td");
    const cells = [element("td", "code muted", `${number}`), element("td", "code", text)];
    return element("tr", place === tallies[0]?.[0] ? "hottest" : "", share, ...cells);
  });
  return element("div", "source", element("table", "", ...rows));
}

const sourceSection = ({ function: { name }, lines }, all) =>
  (sourcesByName.get(name) ?? []).flatMap((source) => [
    ...(source.note ? [element("p", "warning", source.note)] : []),
    ...(source.lines.length ? [sourceTable(source, lines, all)] : []),
  ]);

function revealHottestLine() {
  const row = $("#details .hottest");
  if (row) row.closest(".source").scrollTop = row.offsetTop - 2 * row.offsetHeight;
}
