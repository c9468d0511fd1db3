
// The lists of failures and tests. Only rows that are asked for exist, so size costs nothing.

const SLOWEST_SHOWN = 10;
const PREVIEW_BYTES = 64000;
const GOOGLETEST_BANNERS = /((?:^(?:\[[ =A-Z-]{10}\]|Note: Google Test| ?\d+ FAILED TEST).*\n?)+)/m;

function paged(parent, items, pageSize, makeRow) {
  let shown = 0;
  const more = element("button", "more");
  const showPage = () => {
    const page = items.slice(shown, shown + Math.max(pageSize, Math.min(shown, 1000)));
    more.before(...page.map((item, index) => makeRow(item, shown + index)));
    shown += page.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    if (shown === items.length) more.remove();
  };
  more.addEventListener("click", showPage);
  parent.append(more);
  showPage();
}

function testRow(test, { open = false, gauge = null } = {}) {
  const status = field("status", test);
  const novelty = run.details[test]?.novelty;
  const summary = element(
    "summary", "",
    element("span", `status ${status}`, status.replace("_", " ")),
    element("span", "name", run.names[test]),
    novelty && element("span", `mark ${novelty}`, novelty),
    element("span", "suite aside", field("suite", test)),
    gauge,
    element("span", "time", run.attempts[test] ? span(run.durations[test]) : ""),
  );
  const row = element("details", "test", summary);
  const fill = () => row.children.length === 1 && row.append(testBody(test));
  summary.addEventListener("click", fill);
  row.addEventListener("toggle", fill);
  row.open = open;
  if (open) fill();
  return row;
}

function testBody(test) {
  const details = run.details[test] ?? {};
  const body = element("dl", "body");
  const add = (label, content) => body.append(element("dt", "", label), element("dd", "", content));
  if (field("message", test)) add("Message", element("pre", "", field("message", test)));
  add("Log", logView(field("log", test)));
  for (const path of details.attachments ?? []) add("Attached", attachmentView(path));
  if (details.repeat) add("Repeat", commandView(details.repeat));
  const facts = [
    run.attempts[test] > 1 && counted(run.attempts[test], "attempt"),
    field("node", test) && `on ${field("node", test)}`,
    field("labels", test) && `labels: ${field("labels", test)}`,
    ...(details.facts ?? []),
  ].filter(Boolean);
  if (facts.length) add("Notes", element("pre", "", facts.join("\n")));
  return body;
}

function pathView(path) {
  return element("div", "aside", path.startsWith("/") ? path : `${run.folder}/${path}`);
}

function logView(path) {
  if (!path) return element("span", "aside", "No output.");
  if (!logs.get(path)) return pathView(path);
  const parts = logs.get(path).split(GOOGLETEST_BANNERS);
  const output = element("pre", "output");
  parts.forEach((part, index) => output.append(index % 2 ? element("span", "banner", part) : part));
  // What went wrong is at the end.
  requestAnimationFrame(() => (output.scrollTop = output.scrollHeight));
  return element("div", "", output, pathView(path));
}

function attachmentView(path) {
  if (!attachments.has(path)) return pathView(path);
  const name = path.split("/").pop();
  const link = element("a", "", name);
  link.href = `data:application/octet-stream;base64,${attachments.get(path)}`;
  link.download = name;
  return element("div", "", link, preview(name, attachments.get(path)));
}

function preview(name, base64) {
  const picture = /\.(png|jpe?g|gif|webp)$/i.exec(name);
  if (picture) {
    const source = `data:image/${picture[1].toLowerCase()};base64,${base64}`;
    return Object.assign(element("img"), { src: source, alt: name });
  }
  const bytes = atob(base64);
  if (!bytes || bytes.length > PREVIEW_BYTES || bytes.includes("\0")) return null;
  const text = new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
  return element("pre", "output", text);
}

function commandView(command) {
  const text = element("pre", "", command);
  const copy = element("button", "", "Copy");
  copy.addEventListener("click", async () => {
    // Selected as well, for a page whose origin may not use the clipboard.
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    copy.textContent = copied ? "Copied" : "Selected";
  });
  return element("div", "repeat", text, copy);
}

function causeCard(cause, open) {
  const heading = element(
    "h3", "",
    element("span", "title", cause.title),
    element("small", "", counted(cause.tests.length, "test")),
  );
  const card = element("article", `card cause ${field("status", cause.tests[0])}`, heading);
  paged(card, cause.tests, 5, (test, index) => testRow(test, { open: open && index === 0 }));
  return card;
}

function emptyList(id, visible, remark) {
  $(id).hidden = !visible;
  if (remark) $(`${id} h2 small`).textContent = remark;
  $(`${id} .list`).replaceChildren();
  return $(`${id} .list`);
}

function showFailures(matches) {
  const causes = run.causes
    .map((cause) => ({ title: cause.title, tests: cause.tests.filter(matches) }))
    .filter((cause) => cause.tests.length);
  const tests = causes.flatMap((cause) => cause.tests);
  const fresh = tests.filter((test) => run.details[test]?.novelty === "new").length;
  const remark = `${counted(tests.length, "test")}, ${counted(causes.length, "cause")}`;
  const list = emptyList("#failures", causes.length, fresh ? `${remark}, ${fresh} new` : remark);
  paged(list, causes, 20, (cause, index) => causeCard(cause, index === 0));
}

function showSlowest(longestFirst) {
  const tests = longestFirst.slice(0, SLOWEST_SHOWN).filter((test) => run.durations[test] > 0);
  const max = run.durations[tests[0]];
  const gauge = (test) => Object.assign(element("meter"), { max, value: run.durations[test] });
  const rows = tests.map((test) => testRow(test, { gauge: gauge(test) }));
  emptyList("#slowest", tests.length > 1).append(...rows);
}

function showTests(tests) {
  const all = counted(run.names.length, "test");
  const some = `${tests.length.toLocaleString("en")} of ${all}`;
  const list = emptyList("#tests", true, tests.length === run.names.length ? all : some);
  if (!tests.length) list.append(element("p", "empty", "No test matches."));
  paged(list, tests, 100, (test) => testRow(test));
}
