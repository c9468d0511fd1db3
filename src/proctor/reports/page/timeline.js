
// A lane for each worker or GPU. Lanes are canvases, since a run may have 200,000 processes.

const ROW_HEIGHT = 16;
const CLICK_PIXELS = 4;

function makeLanes(byGpu) {
  const lanes = new Map();
  for (const process of [...run.processes].sort((a, b) => a.start - b.start)) {
    const gpus = process.gpus.length ? process.gpus.map((gpu) => `GPU ${gpu}`) : ["no GPU"];
    for (const place of byGpu ? gpus : [`worker ${process.worker}`]) {
      const name = `${process.node} ${place}`.trim();
      if (!lanes.has(name)) lanes.set(name, { name, rows: [], busy: 0, end: 0 });
      addToLane(lanes.get(name), process);
    }
  }
  return [...lanes.values()].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** Processes that overlap, as on a shared GPU, go in rows of their own. */
function addToLane(lane, process) {
  const row = lane.rows.find((processes) => processes.at(-1).end <= process.start + 0.001);
  if (row) row.push(process);
  else lane.rows.push([process]);
  lane.busy += Math.max(0, process.end - Math.max(process.start, lane.end));
  lane.end = Math.max(lane.end, process.end);
}

function tickStep(seconds) {
  const steps = [0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];
  return steps.find((step) => step >= seconds) ?? Math.ceil(seconds / 3600) * 3600;
}

class Timeline {
  constructor(onPick) {
    this.onPick = onPick;
    this.length = run.processes.reduce((last, one) => Math.max(last, one.end), run.duration) || 1;
    this.view = [0, this.length];
    this.failures = new Map();
    for (const test of run.causes.flatMap((cause) => cause.tests)) {
      for (const number of processesOf(test)) {
        this.failures.set(number, (this.failures.get(number) ?? 0) + 1);
      }
    }
    const hasGpus = run.processes.some((process) => process.gpus.length);
    $("#timeline").hidden = false;
    $("#lane-kind").hidden = !hasGpus;
    $("#lane-kind").addEventListener("change", (event) => this.build(event.target.value === "gpu"));
    $("#whole-run").addEventListener("click", () => this.zoom(0, this.length));
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    this.build(hasGpus);
  }

  build(byGpu) {
    this.lanes = makeLanes(byGpu);
    const idle = (busy) => `${Math.max(0, Math.round(100 - (100 * busy) / this.length))}% idle`;
    $("#lanes").replaceChildren(
      ...this.lanes.map((lane) => {
        const name = Object.assign(element("span", "", lane.name), { title: lane.name });
        return element("div", "lane", name, this.makeCanvas(lane), element("span", "", idle(lane.busy)));
      }),
    );
    const busy = this.lanes.reduce((sum, lane) => sum + lane.busy, 0) / this.lanes.length;
    const startup = run.processes.reduce((sum, process) => sum + process.startup, 0);
    const facts = [counted(run.processes.length, "process"), startup && `${span(startup)} of start-up`];
    $("#timeline h2 small").textContent = [...facts, idle(busy)].filter(Boolean).join(", ");
    this.draw();
  }

  makeCanvas(lane) {
    const canvas = (lane.canvas = element("canvas"));
    canvas.style.height = `${lane.rows.length * ROW_HEIGHT}px`;
    let pressedAt = null;
    const dragged = (event) => pressedAt !== null && Math.abs(event.offsetX - pressedAt) > CLICK_PIXELS;
    const range = (event) => [pressedAt, event.offsetX].sort((a, b) => a - b).map((x) => this.timeAt(x));
    canvas.addEventListener("pointerdown", (event) => {
      pressedAt = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      const zooming = dragged(event) && `Zoom to ${range(event).map(span).join(" – ")}`;
      showTooltip(event, zooming || this.describe(this.processAt(lane, event)));
    });
    canvas.addEventListener("pointerup", (event) => {
      const process = this.processAt(lane, event);
      showTooltip(event, "");
      if (dragged(event)) this.zoom(...range(event));
      else if (process) this.onPick(process);
      pressedAt = null;
    });
    canvas.addEventListener("pointerleave", (event) => showTooltip(event, ""));
    return canvas;
  }

  timeAt(x) {
    const [from, to] = this.view;
    return from + (to - from) * Math.min(1, Math.max(0, x / this.width));
  }

  processAt(lane, event) {
    const row = lane.rows[Math.floor(event.offsetY / ROW_HEIGHT)] ?? [];
    const [from, to] = [this.timeAt(event.offsetX - 1), this.timeAt(event.offsetX + 1)];
    const near = row.filter((process) => process.start <= to && process.end >= from);
    return near.find((process) => this.failures.has(process.number)) ?? near[0];
  }

  describe(process) {
    if (!process) return "";
    const failures = this.failures.get(process.number);
    return [
      process.label,
      `${counted(process.tests, "test")} in ${span(process.end - process.start)}, from ${span(process.start)}`,
      process.startup && `${span(process.startup)} of start-up`,
      failures && counted(failures, "failure"),
    ].filter(Boolean).join("\n");
  }

  zoom(from, to) {
    if (to <= from) return;
    this.view = [from, to];
    $("#whole-run").hidden = from === 0 && to === this.length;
    this.draw();
  }

  draw() {
    const style = getComputedStyle(document.body);
    const colours = ["--bar", "--red", "--startup"].map((name) => style.getPropertyValue(name));
    this.width = this.lanes[0].canvas.clientWidth;
    for (const lane of this.lanes) this.drawLane(lane, colours);
    const [from, to] = this.view;
    const step = tickStep(((to - from) * 100) / this.width);
    const ticks = [];
    for (let time = Math.ceil(from / step) * step; time < to - step / 2; time += step) {
      const label = time < 60 ? `${+time.toFixed(3)} s` : span(time).replace(/ 0 \w+$/, "");
      ticks.push(element("span", "", label));
      ticks.at(-1).style.left = `${((time - from) / (to - from)) * this.width}px`;
    }
    $("#axis").replaceChildren(...ticks);
  }

  drawLane({ canvas, rows }, [good, bad, starting]) {
    const [from, to] = this.view;
    const scale = this.width / (to - from);
    canvas.width = this.width * devicePixelRatio;
    canvas.height = rows.length * ROW_HEIGHT * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    rows.forEach((row, index) => {
      const fill = (colour, start, end, least) => {
        const width = (end - start) * scale;
        context.fillStyle = colour;
        context.fillRect((start - from) * scale, index * ROW_HEIGHT, Math.max(least, width > 4 ? width - 1 : width), ROW_HEIGHT - (rows.length > 1));
      };
      const visible = row.filter((process) => process.end >= from && process.start <= to);
      let drawnUpTo = -Infinity;
      for (const { start, startup, end } of visible) {
        if (end <= drawnUpTo) continue;
        fill(good, start, end, 1);
        fill(starting, start, Math.min(start + startup, end), 0);
        drawnUpTo = Math.max(end, start + 1 / scale);
      }
      // Failures go on top, wide enough to be seen however short they were.
      for (const { number, start, startup, end } of visible) {
        if (this.failures.has(number)) fill(bad, Math.min(start + startup, end), end, 2);
      }
    });
  }
}

function processesOf(test) {
  return [run.process[test], ...(run.details[test]?.failedIn ?? [])];
}

function showTooltip(event, text) {
  const tooltip = Object.assign($("#tooltip"), { hidden: !text, textContent: text });
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - 430))}px`;
  tooltip.style.top = `${Math.max(0, event.clientY - tooltip.offsetHeight - 10)}px`;
}
