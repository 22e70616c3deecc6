// The filters that are set, and what they leave.

const FILTER_WORDS = {
  time: (time) => (spanFrom(time) ? spanInWords(spanFrom(time)) : "no time of this recording"),
  group: (name) => `${name} ${groups.find((it) => it.name === name)?.which ?? ""}`,
  application: (name) => `application ${name}`,
  supervisor: (name) => `under ${name}`,
  waitingFor: (name) => `waits for ${name}`,
};

const showFilters = onChange((all) => {
  const chips = FILTERS.filter((key) => state[key]).map((key) => {
    const remove = () => choose(cleared(key === "group" ? ["group", "process"] : [key]));
    const words = FILTER_WORDS[key]?.(state[key]) ?? state[key];
    return button(key, `× ${words}`, remove, "Remove this filter");
  });
  fillList($("#filters"), chips);
  const samples = `${chips.length ? `${whole(all.count)} of ` : ""}${plural(everything.count, "sample")}`;
  $("#showing").textContent = isComparison ? changeInWords(all) : samples;
});
