
// Search and filters, which apply to every list.

const statusButtons = [...document.querySelectorAll("[data-status]")];
const everyTest = run.names.map((_, test) => test);
const longestFirst = [...everyTest].sort((a, b) => run.durations[b] - run.durations[a]);
const lowerNames = run.names.map((name) => name.toLowerCase());
let pickedProcess = null;

/** A predicate on tests that looks at each distinct value of a column only once. */
function columnTest(name, accepts) {
  const accepted = run[name].values.map(accepts);
  return (test) => accepted[run[name].indices[test]];
}

function wordTest(word) {
  const columns = ["suite", "message", "labels", "node"].map((name) =>
    columnTest(name, (value) => value.toLowerCase().includes(word)),
  );
  return (test) => lowerNames[test].includes(word) || columns.some((has) => has(test));
}

function refresh() {
  const conditions = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest);
  const statuses = statusButtons
    .filter((button) => button.getAttribute("aria-pressed") === "true")
    .map((button) => button.dataset.status);
  if (statuses.length) conditions.push(columnTest("status", (status) => statuses.includes(status)));
  if (pickedProcess) conditions.push((test) => processesOf(test).includes(pickedProcess.number));
  const chosen = everyTest.map((test) => conditions.every((holds) => holds(test)));
  const matches = (test) => chosen[test];
  showFailures(matches);
  // With a filter on, its results should not be a screen away.
  showSlowest(conditions.length ? [] : longestFirst);
  showTests(everyTest.filter(matches));
}

function pickProcess(process) {
  pickedProcess = process;
  $("#process-filter").hidden = !process;
  $("#process-filter").textContent = process ? `process ${process.number} ×` : "";
  refresh();
  if (process) $("#tests").scrollIntoView({ block: "nearest" });
}

for (const button of statusButtons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
    refresh();
  });
}
$("#search").addEventListener("input", refresh);
$("#process-filter").addEventListener("click", () => pickProcess(null));
refresh();
if (run.processes.length) new Timeline(pickProcess);
