// Draws the charts that src/chart.rs describes. All on a page share one stretch of time, which the address holds.

/** @typedef {"count" | "bytes" | "rate" | "seconds"} Scale */
/** @typedef {{ name: string, style: string, colour: number, edges: number[], values: (number | null)[] }} Trace */
/** @typedef {{ scale: Scale, labels: string[] | null, traces: Trace[] }} Figures */
/** @typedef {[number, number]} Range */

const MARGIN = { left: 58, right: 10, top: 8, bottom: 22 };
const TIME_STEPS = [0.001, 0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];

/** @param {number} number */
const brief = (number) => number.toLocaleString("en", number < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

/** @param {number} bytes */
const powerOf = (bytes) => Math.min(5, Math.max(0, Math.floor(Math.log2(bytes) / 10)));

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 60) return `${brief(seconds)} s`;
  const whole = Math.round(seconds);
  const parts = [[Math.floor(whole / 86400), "d"], [Math.floor(whole / 3600) % 24, "h"], [Math.floor(whole / 60) % 60, "min"], [whole % 60, "s"]];
  const first = parts.findIndex(([count]) => count);
  return parts.slice(first, first + 2).filter(([count]) => count).flat().join(" ");
}

/** @param {number} value @param {Scale} scale */
function inWords(value, scale) {
  if (scale === "count") return brief(value);
  if (scale === "seconds") return duration(value);
  const power = powerOf(value);
  return `${brief(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}${scale === "rate" ? "/s" : ""}`;
}

/** A round step of at least `least`. @param {number} least @param {Scale} scale @returns {number} */
function stepOf(least, scale) {
  if (scale === "seconds") return TIME_STEPS.find((step) => step >= least) ?? 86400 * stepOf(least / 86400, "count");
  if (scale !== "count") return 2 ** Math.ceil(Math.log2(Math.max(1, least)));
  const tens = 10 ** Math.floor(Math.log10(least));
  return tens * ([1, 2, 5].find((factor) => factor * tens >= least) ?? 10);
}

/** The stretch that holds `time`, or -1. @param {Trace} trace @param {number} time */
const stretchAt = (trace, time) => Math.max(-1, trace.edges.findIndex((edge) => edge > time) - 1);

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] */
function shape(tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text ?? "";
  return element;
}

/** The runs of measured stretches in a range, each as [from, to, value]. @param {Trace} trace @param {Range} range */
function runsOf({ edges, values }, [from, to]) {
  /** @type {[number, number, number][][]} */
  const runs = [[]];
  values.forEach((value, index) => {
    const [start, end] = [Math.max(from, edges[index] ?? to), Math.min(to, edges[index + 1] ?? from)];
    if (value === null) runs.push([]);
    else if (start < end) runs.at(-1)?.push([start, end, value]);
  });
  return runs.filter((run) => run.length > 0);
}

class Chart {
  /** @param {HTMLElement} plot */
  constructor(plot) {
    this.plot = plot;
    /** @type {Figures} */
    this.figures = JSON.parse(plot.dataset["chart"] ?? "");
    this.outputs = [...(plot.parentElement?.querySelectorAll("output") ?? [])];
    this.cursor = shape("g", {});
    /** @type {number | null} */
    this.dragFrom = null;
    plot.addEventListener("pointerdown", (event) => {
      this.dragFrom = this.timeAt(event);
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => point(this.timeAt(event), this.dragFrom));
    plot.addEventListener("pointerup", (event) => {
      const [from, to] = [this.dragFrom, this.timeAt(event)];
      this.dragFrom = null;
      if (from !== null && Math.abs(this.x(to) - this.x(from)) > 6) zoom([Math.min(from, to), Math.max(from, to)]);
    });
    for (const leaving of ["pointerleave", "pointercancel", "blur"]) {
      plot.addEventListener(leaving, () => {
        this.dragFrom = null;
        point(null, null);
      });
    }
    plot.addEventListener("dblclick", () => press("0"));
    plot.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !press(event.key)) return;
      event.preventDefault();
      point((shown[0] + shown[1]) / 2, null);
    });
    new ResizeObserver(() => this.draw()).observe(plot);
  }

  get width() {
    return this.plot.clientWidth - MARGIN.left - MARGIN.right;
  }

  get bottom() {
    return this.plot.clientHeight - MARGIN.bottom;
  }

  /** @param {number} time */
  x(time) {
    return MARGIN.left + ((time - shown[0]) / (shown[1] - shown[0])) * this.width;
  }

  /** @param {PointerEvent} event */
  timeAt(event) {
    const share = (event.clientX - this.plot.getBoundingClientRect().left - MARGIN.left) / this.width;
    return shown[0] + Math.min(1, Math.max(0, share)) * (shown[1] - shown[0]);
  }

  /** @returns {[number, string][]} */
  ticks() {
    const { labels, traces } = this.figures;
    if (labels) {
      const all = (traces[0]?.edges ?? []).map((edge, index) => /** @type {[number, string]} */ ([edge, labels[index] ?? ""]));
      const inside = all.slice(1, -1).filter(([edge]) => edge >= shown[0] && edge <= shown[1]);
      const every = Math.ceil(inside.length / (this.width / (8 * (labels[0]?.length ?? 0) + 24)));
      return inside.length > 0 ? inside.filter((_, index) => index % every === Math.floor(every / 2)) : [[shown[0], this.timeInWords(shown[0])]];
    }
    const step = stepOf((shown[1] - shown[0]) / (this.width / 80), "seconds");
    const first = Math.ceil(shown[0] / step);
    return Array.from({ length: Math.floor(shown[1] / step) - first + 1 }, (_, index) => [(first + index) * step, duration((first + index) * step)]);
  }

  /** @param {number} time */
  timeInWords(time) {
    const { labels, traces } = this.figures;
    return labels && traces[0] ? (labels[stretchAt(traces[0], time)] ?? "") : duration(time);
  }

  draw() {
    const { scale, traces } = this.figures;
    const runs = traces.map((trace) => runsOf(trace, shown));
    const highest = runs.flat(2).reduce((most, [, , value]) => Math.max(most, value), 0) || 1;
    const step = stepOf(highest / 4, scale);
    const lines = Math.ceil(highest / step - 1e-9);
    const y = (/** @type {number} */ value) => this.bottom - (value / (lines * step)) * (this.bottom - MARGIN.top);
    const picture = shape("svg", { width: "100%", height: "100%", "aria-hidden": "true" });
    for (let line = 0; line <= lines; line++) {
      picture.append(shape("path", { class: "grid", d: `M${MARGIN.left},${y(line * step)}h${this.width}` }));
      picture.append(shape("text", { x: MARGIN.left - 6, y: y(line * step) + 4, "text-anchor": "end" }, line ? inWords(line * step, scale) : "0"));
    }
    for (const [time, words] of this.ticks().filter(([time, words]) => this.x(time) + 3 * words.length < this.plot.clientWidth)) {
      picture.append(shape("path", { class: "grid", d: `M${this.x(time)},${this.bottom}v4` }));
      picture.append(shape("text", { x: this.x(time), y: this.bottom + 17, "text-anchor": "middle" }, words));
    }
    traces.forEach((trace, index) => {
      for (const run of runs[index] ?? []) {
        const corners = run.map(([from, to, value]) => `${this.x(from)},${y(value)}H${this.x(to)}`).join("L");
        const fill = `M${corners}V${this.bottom}H${this.x(run[0]?.[0] ?? 0)}Z`;
        if (trace.style === "area") picture.append(shape("path", { class: `fill c${trace.colour}`, d: fill }));
        picture.append(shape("path", { class: `trace ${trace.style} c${trace.colour}`, d: `M${corners}` }));
      }
    });
    picture.append(this.cursor);
    this.plot.replaceChildren(picture);
  }

  /** @param {number | null} time @param {number | null} dragFrom */
  point(time, dragFrom) {
    this.figures.traces.forEach((trace, index) => {
      const [output, value] = [this.outputs[index], trace.values[stretchAt(trace, time ?? 0)] ?? null];
      if (output) output.textContent = time === null ? "" : value === null ? "–" : inWords(value, this.figures.scale);
    });
    if (time === null) return this.cursor.replaceChildren();
    const [x, other] = [this.x(time), this.x(dragFrom ?? time)];
    const isLate = x > MARGIN.left + this.width / 2;
    this.cursor.replaceChildren(
      shape("rect", { class: "cursor", x: Math.min(x, other), width: Math.abs(x - other) + 1, y: MARGIN.top, height: this.bottom - MARGIN.top }),
      shape("text", { class: "moment", x: x + (isLate ? -5 : 5), y: MARGIN.top + 12, "text-anchor": isLate ? "end" : "start" }, this.timeInWords(time)),
    );
  }
}

const charts = [...document.querySelectorAll("div[data-chart]")].map((plot) => new Chart(/** @type {HTMLElement} */ (plot)));
const edges = charts.flatMap((chart) => chart.figures.traces).map((trace) => trace.edges);
/** @type {Range} */
const whole = [Math.min(...edges.map((all) => all[0] ?? Infinity)), Math.max(...edges.map((all) => all.at(-1) ?? 0))];
let shown = whole;

/** @param {number | null} time @param {number | null} dragFrom */
function point(time, dragFrom) {
  charts.forEach((chart) => chart.point(time, dragFrom));
}

/** Keeps it inside the whole, and no narrower than a millisecond's precision can hold. @param {Range} range */
function show([from, to]) {
  const length = Math.min(whole[1] - whole[0], Math.max(to - from, (whole[1] - whole[0]) / 2000, 0.02));
  const start = Math.min(Math.max(from, whole[0]), whole[1] - length);
  shown = [start, start + length];
  charts.forEach((chart) => chart.draw());
}

/** @param {Range} range */
function zoom(range) {
  show(range);
  const isWhole = shown[1] - shown[0] >= (whole[1] - whole[0]) * 0.9999;
  history.replaceState(null, "", isWhole ? location.pathname + location.search : `#zoom=${shown.map((time) => time.toFixed(3)).join("-")}`);
}

/** Returns whether the key means anything. @param {string} key */
function press(key) {
  const quarter = (shown[1] - shown[0]) / 4;
  /** @type {Record<string, Range>} */
  const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-0.5, -0.5], ArrowRight: [0.5, 0.5] };
  const move = moves[key];
  if (move) zoom([shown[0] + move[0] * quarter, shown[1] + move[1] * quarter]);
  if (key === "0") zoom(whole);
  return Boolean(move) || key === "0";
}

function followAddress() {
  const asked = /^#zoom=(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)$/.exec(location.hash);
  show(asked ? [Number(asked[1]), Number(asked[2])] : whole);
}

document.querySelector(".zoom")?.removeAttribute("hidden");
for (const button of document.querySelectorAll("button[data-key]")) {
  button.addEventListener("click", () => press(button.getAttribute("data-key") ?? ""));
}
addEventListener("hashchange", followAddress);
followAddress();
