
// Searching and sorting.

const lowerKeys = lazily(() =>
  ids().map((id, test) => (wholeIds.has(test) ? `${id}\n${run.names[test]}` : id).toLowerCase()),
);
const groups = lazily(() => [...run.causes, ...run.remarks]);

/** A repeat command stands for its id, which a shell may have needed in quotes. */
function searchText() {
  const text = state.q.trim();
  const id = /(?:--only|^proctor bisect) +((?:'[^']*'|"'"|[^\s'])+)/.exec(text)?.[1] ?? text;
  return /^'.*'$/.test(id) ? id.slice(1, -1).replaceAll(`'"'"'`, "'") : id;
}

function searchWords() {
  return searchText().toLowerCase().split(/\s+/).filter(Boolean);
}

/** A predicate on tests that looks at each distinct value of a column only once. */
function columnTest(name, accepts) {
  const accepted = run[name].values.map(accepts);
  return (test) => accepted[run[name].indices[test] ?? 0];
}

function wordTest(word) {
  const holds = (text) => text.toLowerCase().includes(word);
  const columns = ["suite", "message", "labels", "node"].map((name) => columnTest(name, holds));
  const titled = new Set(groups().filter(({ title }) => holds(title)).flatMap(({ tests }) => tests));
  const keys = lowerKeys();
  return (test) => keys[test].includes(word) || titled.has(test) || columns.some((has) => has(test));
}

function searchTest() {
  const text = searchText();
  const named = text.includes("::") || text !== state.q.trim() ? ids().indexOf(text) : -1;
  if (named >= 0) return (test) => test === named;
  const headed = new Set(groups().filter(({ title }) => title === text).flatMap(({ tests }) => tests));
  if (headed.size) return (test) => headed.has(test);
  const conditions = searchWords().map(wordTest);
  return (test) => conditions.every((holds) => holds(test));
}

function highlighted(tag, className, text) {
  const words = searchWords().sort((a, b) => b.length - a.length);
  if (!words.length) return element(tag, className, text);
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const node = element(tag, className);
  text.split(new RegExp(`(${pattern})`, "i")).forEach((part, index) => {
    node.append(index % 2 ? element("mark", "", part) : part);
  });
  return node;
}

function sorted(tests, statusOf = (test) => field("status", test)) {
  const collate = new Intl.Collator("en", { numeric: true }).compare;
  const compare = new Map([
    ["status", (a, b) => WORST_FIRST.indexOf(statusOf(a)) - WORST_FIRST.indexOf(statusOf(b))],
    ["name", (a, b) => collate(run.names[a], run.names[b])],
    ["suite", (a, b) => collate(field("suite", a), field("suite", b))],
    ["time", (a, b) => run.durations[b] - run.durations[a]],
  ]).get(state.sort.replace(/^-/, ""));
  if (!compare) return tests;
  return [...tests].sort(state.sort.startsWith("-") ? (a, b) => compare(b, a) : compare);
}
