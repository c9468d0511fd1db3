
// The timeline's axis. Its labels have as many digits as it takes to tell them apart.

const TICK_PIXELS = 100;
const TICK_STEPS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800,
];

function tickLabel(time, step, end) {
  const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  if (end <= 60) return `${time.toFixed(digits)} s`;
  const milliseconds = Math.round(time * 1000);
  const minutes = Math.floor(milliseconds / 60000);
  const seconds = ((milliseconds % 60000) / 1000).toFixed(digits);
  const hours = minutes >= 60 && `${Math.floor(minutes / 60)} h`;
  if (step >= 60) return joined(" ", hours, (minutes % 60 || !hours) && `${minutes % 60} min`);
  return joined(" ", hours, minutes && `${minutes % 60} min`, `${seconds} s`);
}

function axisTicks(from, to, width) {
  const pixelsEach = to > 3600 && to - from < 600 ? 1.4 * TICK_PIXELS : TICK_PIXELS;
  const least = ((to - from) * pixelsEach) / width;
  const step = TICK_STEPS.find((one) => one >= least) ?? Math.ceil(least / 3600) * 3600;
  const ticks = [];
  for (let index = Math.ceil(from / step); index * step < to; index++) {
    const tick = element("span", "", tickLabel(index * step, step, to));
    tick.style.left = `${((index * step - from) / (to - from)) * width}px`;
    ticks.push(tick);
  }
  return ticks;
}
