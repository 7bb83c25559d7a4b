// page.js - draws the report from its JSON. Whatever came from the model is added as a text node, never as markup.
"use strict";

const facts = JSON.parse(document.getElementById("facts").textContent);
const operators = new Map(facts.ops.map(op => [op.id, op]));
const marks = new Map(facts.ops.map(op => [op.id, []])); // every element that stands for an operator, its row first
const SVG_TAGS = new Set(["svg", "rect", "line", "text", "circle", "title"]);
const PRECISIONS = [["tiny", "8 or 4 bits"], ["narrow", "16-bit"], ["wide", "float32"], ["other", "other integer, or folded"]];

function add(parent, tag, attributes = {}, ...children) {
  const element = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return parent.appendChild(element);
}

const find = selector => document.querySelector(selector);
const sum = values => values.reduce((total, value) => total + value, 0);
const most = values => values.reduce((largest, value) => Math.max(largest, value), 0);
const exact = value => value.toLocaleString("en-US");
const rounded = value => String(Number(value.toPrecision(value < 1000 ? 3 : 4)));

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; unit++) value /= base;
  return `${rounded(value)} ${units[unit]}`.trim();
}

const bytes = value => scaled(value, 1024, ["B", "KiB", "MiB", "GiB"]);
const count = value => scaled(value, 1000, ["", "k", "M", "G"]);

const overflowed = error => error >= 1e308; // JSON has no infinity
const errorText = value => (overflowed(value) ? "infinite" : value ? value.toExponential(2).replace(/\.?0+e/, "e") : "0");
const figure = value => (value && Math.abs(value) < 1e-3 ? value.toExponential(0) : String(Number(value.toPrecision(3))));
const percent = share => `${rounded(100 * share)}%`;
const shapeText = thing => thing.shape.join("\u00d7") || "scalar";
const isMeasured = facts.outputs[0].error !== undefined; // operator by operator, on the samples of --input

function precisionOf(thing) {
  if (!thing || thing.folded) return "other";
  if (!thing.dtype.includes("float")) return /int[48]$/.test(thing.dtype) ? "tiny" : "other";
  return thing.dtype.endsWith("16") ? "narrow" : "wide";
}

function addLegend(parent, entries) {
  const legend = add(parent, "span", { class: "legend" });
  for (const [kind, label] of entries) add(legend, "span", { class: kind }, label);
}

// Pointing at a mark lights all of its operator's, and a click goes to its line.
function link(element, id, lines) {
  const op = operators.get(id), related = marks.get(id) ?? [], tip = find("#tip");
  related.push(element);
  const light = on => {
    for (const mark of related) mark.classList.toggle("lit", on);
    tip.hidden = !on;
  };
  element.onmouseenter = () => {
    tip.textContent = [op ? `${op.id}  ${op.op}  ${shapeText(op)} ${op.dtype}` : id, ...lines].join("\n");
    light(true);
  };
  element.onmousemove = event => {
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  };
  element.onmouseleave = () => light(false);
  if (element.tagName === "rect") element.onclick = () => related[0].scrollIntoView({ block: "center" });
}

// `parts` are [class, label, amount]. The bar's whole width is the budget, if there is one.
function addCard(title, format, parts, budget, remark = "") {
  const card = add(find("#budgets"), "section"), used = sum(parts.map(part => part[2]));
  add(card, "h2", {}, title);
  if (budget) remark = `${Math.floor((100 * used) / budget)}% of ${format(budget)}`;
  add(add(card, "p", { class: "figure" }, format(used)), "small", {}, remark);
  const meter = add(card, "div", { class: "meter" });
  for (const [kind, label, amount] of parts)
    add(meter, "div", { class: kind, style: `width: ${100 * (amount / (budget || used || 1))}%`, title: `${label}: ${exact(amount)}` });
  const free = budget && format === bytes ? [["free", "free", budget - used]] : [];
  const entries = [...parts, ...free].filter(part => part[2]).map(([kind, label, amount]) => [kind, `${label} ${format(amount)}`]);
  if (parts.length > 1) addLegend(card, entries);
  return card;
}

function drawBudgets() {
  const { budgets } = facts;
  addCard("RAM", bytes, [["first", "workspace", facts.workspace_bytes], ["second", "I/O", facts.io_bytes],
    ["third", "stack", facts.stack_bytes]], budgets.ram_bytes, "no budget");
  const accesses = sum(facts.banks.map(bank => bank.accesses));
  for (const bank of facts.banks) {
    const card = addCard(`Bank ${bank.name}`, bytes, [["first", "workspace", bank.bytes]], bank.size);
    add(card, "p", {}, `${percent(bank.accesses / (accesses || 1))} of the workspace's loads and stores`);
  }
  addCard("Flash", bytes, [["first", "weights", facts.weight_bytes], ["second", "code", facts.code_bytes]],
    budgets.flash_bytes, "no budget");
  const macs = kind => sum(facts.ops.filter(op => precisionOf(op) === kind).map(op => op.macs));
  const winograd = facts.steps.filter(step => step.winograd).length;
  addCard("Multiply-adds", count, [["tiny", "8-bit", macs("tiny")], ["narrow", "16-bit", macs("narrow")], ["wide", "float32", macs("wide")],
    ["other", "other", macs("other")]], 0, `${facts.steps.length} steps${winograd ? `, ${winograd} Winograd` : ""}`);
  if (facts.error === undefined) return;
  const bound = budgets.error ?? facts.max_error;
  const card = addCard("Error", errorText, [[overflowed(facts.error) ? "bad" : "first", "error", facts.error]], bound, "no budget");
  if (!bound) card.querySelector(".meter div").remove(); // a full bar would look like a spent budget
  const worst = facts.outputs.find(output => output.error === facts.error);
  const samples = `${exact(facts.samples)} ${facts.measured_on === "made-up" ? "made-up " : ""}samples`;
  const agreement = worst ? `; top-1 agrees on ${percent(worst.top1_agreement)}` : "";
  add(card, "p", {}, facts.samples ? `Against float32 over ${samples}${agreement}` : "Nothing is rounded");
}

function drawFault() {
  const fault = facts.first_fault, banner = find("#fault");
  if (!fault) return;
  banner.hidden = false;
  banner.append(`${fault.id} (${operators.get(fault.id).op})${fault.line ? `, at line ${fault.line},` : ""} `,
    `${fault.kind === "overflow" ? "overflows" : "gives NaN"} on sample ${fault.sample}.`);
  banner.onclick = () => marks.get(fault.id)[0].scrollIntoView({ block: "center" });
}

// The least of 1, 2 or 5 times a power of ten that reaches `top` in so many steps.
function decimalTick(top, steps) {
  const decade = 10 ** Math.floor(Math.log10(top / steps));
  return [1, 2, 5, 10, 20].map(factor => factor * decade).find(tick => top / tick <= steps);
}

// Draws the vertical axis, and returns functions that add marks in the chart's units.
function addChart(section, height, columns, top, format) {
  const width = section.clientWidth - 32, left = 58, bottom = height - 20, letter = 7;
  const svg = add(section, "svg", { viewBox: `0 0 ${width} ${height}` });
  const x = column => left + ((width - left) * column) / columns, y = value => bottom - ((bottom - 8) * value) / top;
  const tick = format === bytes ? 2 ** Math.ceil(Math.log2(Math.max(top / 5, 1))) : decimalTick(top, 5);
  for (let value = 0; value <= top; value += tick) {
    add(svg, "line", { x1: left, x2: width, y1: y(value), y2: y(value) });
    add(svg, "text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value));
  }
  const captioned = [];
  return {
    box(kind, [from, to], [low, high], label, detail) {
      const span = x(to) - x(from), rise = y(low) - y(high), gap = span > 4 ? 1.5 : 0;
      const box = { x: x(from) + gap / 2, y: y(high), width: Math.max(span - gap, 0.5), height: Math.max(rise - (rise > 4), 1) };
      const rectangle = add(svg, "rect", { class: kind, rx: gap, ...box });
      const text = [detail && `${label} ${detail}`, label, detail].find(choice => choice && span > letter * choice.length + 10);
      if (text && rise > 14) add(svg, "text", { class: "inside", x: box.x + 5, y: box.y + Math.min(14, rise - 4) }, text);
      return rectangle;
    },
    // Under a column, unless an earlier caption is in the way.
    caption(column, text) {
      const half = (letter * text.length) / 2, middle = Math.max(half, Math.min(x(column + 0.5), width - half));
      if (captioned.some(([other, reach]) => Math.abs(middle - other) < half + reach + 2)) return;
      captioned.push([middle, half]);
      add(svg, "text", { x: middle, y: height - 4, "text-anchor": "middle" }, text);
    },
    // Across the chart, with a name above it.
    level(value, text) {
      add(svg, "line", { class: "peak", x1: left, x2: width, y1: y(value), y2: y(value) });
      add(svg, "text", { x: width - 4, y: y(value) - 4, "text-anchor": "end" }, text);
    },
    rule: column => add(svg, "line", { class: "peak", x1: x(column + 0.5), x2: x(column + 0.5), y1: 0, y2: bottom + 4 }),
  };
}

// The first step at which the most bytes are live, and how many.
function findPeak() {
  const changes = new Array(facts.steps.length + 1).fill(0);
  for (const buffer of facts.buffers) {
    changes[buffer.first_step] += buffer.bytes;
    changes[buffer.last_step + 1] -= buffer.bytes;
  }
  let live = 0;
  const totals = changes.map(change => (live += change)), peak = most(totals);
  return [totals.indexOf(peak), peak];
}

function drawWorkspace() {
  const section = find("#workspace");
  if (!facts.buffers.length) return add(section, "p", {}, "No value passes through the workspace.");
  const kindOf = buffer => (buffer.role === "tensor" ? precisionOf(buffer) : buffer.role);
  const kinds = new Set(facts.buffers.map(kindOf));
  const legend = [...PRECISIONS, ["lines", "line buffer"], ["scratch", "scratch"]];
  addLegend(section.firstElementChild, legend.filter(([kind]) => kinds.has(kind)));
  const steps = facts.steps.length, chart = addChart(section, 220, steps, facts.workspace_bytes, bytes);
  const [peakStep, peakBytes] = findPeak();
  chart.rule(peakStep);
  for (const buffer of facts.buffers) {
    const { id, offset, first_step: first, last_step: last } = buffer;
    const bank = facts.banks.find(each => each.name === buffer.bank);
    const place = bank ? `${exact(offset - bank.offset)} of ${bank.name}` : exact(offset);
    link(chart.box(kindOf(buffer), [first, last + 1], [offset, offset + buffer.bytes], id ?? "", operators.get(id)?.op), id,
      [`${buffer.role}: ${exact(buffer.bytes)} bytes of ${buffer.dtype} at ${place}, steps ${first} to ${last}`, facts.steps[first]?.description]);
  }
  for (const bank of facts.banks.slice(1)) chart.level(bank.offset, `${bank.name}, from here up`);
  chart.caption(peakStep, `peak: ${bytes(peakBytes)} live at step ${peakStep}`);
  for (let step = 0; step < steps; step += Math.max(decimalTick(steps, 12), 1)) chart.caption(step, String(step));
}

// `bars` are { id, kind, value }, in the order of the source. The tallest have first claim to a caption.
function drawBars(section, bars, format, otherwise) {
  if (!bars.length) return add(section, "p", {}, otherwise);
  const top = most(bars.map(bar => bar.value).filter(value => !overflowed(value))) || 1;
  const chart = addChart(section, 150, Math.max(bars.length, 3), top, format);
  bars.forEach(({ id, kind, value }, i) =>
    link(chart.box(overflowed(value) ? "bad" : kind, [i, i + 1], [0, Math.min(value, top)], format(value)), id, [format(value)]));
  for (const [i, { id }] of [...bars.entries()].sort((a, b) => b[1].value - a[1].value).slice(0, 40))
    chart.caption(i, id.length > 24 ? `\u2026${id.slice(-23)}` : id);
}

function drawOperatorCharts() {
  const largestWeight = new Map([...facts.weights].sort((a, b) => a.bytes - b.bytes).map(weight => [weight.id, weight]));
  drawBars(find("#weights"), facts.ops.filter(op => op.weight_bytes)
    .map(op => ({ id: op.id, kind: precisionOf(largestWeight.get(op.id)), value: op.weight_bytes })), bytes, "The model has no weights.");
  // An operator whose weights alone are narrow takes their colour.
  const kindOf = op => (precisionOf(op) === "wide" && op.weight_bytes ? precisionOf(largestWeight.get(op.id)) : precisionOf(op));
  drawBars(find("#errors"), facts.ops.filter(op => op.error_share > 0).map(op => ({ id: op.id, kind: kindOf(op), value: op.error_share })),
    percent, isMeasured ? "Nothing is rounded." : "Not measured. Compile with --input to see it.");
}

// The other builds are taken to have this one's code, and its padding of the weights. Errors are on a logarithmic axis.
function drawTradeOff() {
  const section = find("#trade-off");
  if (!facts.alternatives) return add(section, "p", {}, "Not measured. Compile with --input to see it.");
  const rest = facts.flash_bytes - facts.unpadded_weight_bytes;
  const kinds = { int4: "tiny", int8: "tiny", fp16: "narrow", bf16: "narrow", fp32: "wide" };
  const points = facts.alternatives.map(other =>
    ({ label: `${other.weights} weights`, kind: kinds[other.weights], flash: Math.max(rest, 0) + other.unpadded_weight_bytes, error: other.error }));
  points.push({ label: "this build", kind: "first", flash: facts.flash_bytes, error: facts.error });
  const width = section.clientWidth - 32, height = 150, left = 58, bottom = height - 20, decades = 6;
  const svg = add(section, "svg", { viewBox: `0 0 ${width} ${height}` }), widest = 1.05 * most(points.map(point => point.flash));
  const x = flash => left + ((width - left) * flash) / widest;
  const y = error => 8 + ((bottom - 8) * Math.min(Math.max(-Math.log10(error), 0), decades)) / decades;
  for (let power = 0; power <= decades; power += 2) {
    add(svg, "line", { x1: left, x2: width, y1: y(10 ** -power), y2: y(10 ** -power) });
    add(svg, "text", { x: left - 6, y: y(10 ** -power) + 4, "text-anchor": "end" }, power < decades ? figure(10 ** -power) : "less");
  }
  const tick = 2 ** Math.ceil(Math.log2(widest / 5));
  for (let flash = 0; flash < 0.95 * widest; flash += tick) add(svg, "text", { x: x(flash), y: height - 4, "text-anchor": "middle" }, bytes(flash));
  // A label takes the first place beside its point that covers no point and no earlier label. Boxes are [x, y, half the width].
  const taken = points.map(point => [x(point.flash), y(point.error), 3]);
  const isFree = ([across, down, half]) => across - half > left && across + half < width &&
    taken.every(other => Math.abs(across - other[0]) >= half + other[2] || Math.abs(down - other[1]) >= 10);
  for (const { label, kind, flash, error } of points) {
    add(add(svg, "circle", { class: kind, cx: x(flash), cy: y(error), r: 4.5 }), "title", {}, `${label}: ${bytes(flash)}, error ${errorText(error)}`);
    const half = 3 * label.length;
    const places = [0, -6, 6, -12, 12].flatMap(drop => [1, -1].map(side => [x(flash) + side * (half + 7), y(error) + drop, half]));
    const place = places.find(isFree) ?? places[0];
    taken.push(place);
    add(svg, "text", { x: place[0], y: place[1] + 4, "text-anchor": "middle" }, label);
  }
}

// TVM's type comments and long names for constants would push the call itself out of view.
const abridged = code => code.replace(/ ?\/\* ty=.*?(\*\/|$)/g, "").replace(/^( *\w+): R\..*?\) = /, "$1 = ")
  .replace(/meta\[relay\.Constant\]|metadata\["[\w.]+"\]/g, "constant");

function addCells(row, kind, texts) {
  for (const text of texts) add(row, "td", { class: kind }, text || "");
}

function addListingRow(line, code, op) {
  const faulty = op && (op.id === facts.first_fault?.id || overflowed(op.error));
  const row = add(find("#listing tbody"), "tr", op ? { class: faulty ? "bad" : precisionOf(op) } : {});
  add(row, "td", { class: "number" }, line);
  add(row, "td", { class: "code", colspan: op ? 1 : 9 }, code);
  if (!op) return row;
  const measured = op.error !== undefined;
  const weights = op.weight_bytes && op.formats && op.formats.weights !== op.formats.operands ? `, ${op.formats.weights} weights` : "";
  addCells(row, "", [op.dtype + weights, shapeText(op)]);
  addCells(row, "reason", [op.reason]);
  addCells(row, "number", [op.weight_bytes && bytes(op.weight_bytes), op.macs && count(op.macs)]);
  addCells(row, "number measured", [measured && `${figure(op.min)} to ${figure(op.max)}`, op.error && errorText(op.error),
    op.error_share && percent(op.error_share)]);
  const headroom = measured && !overflowed(op.fp16_headroom) ? [`float16's limit is ${figure(op.fp16_headroom)} times the largest value`] : [];
  link(row, op.id, [code.trim(), ...headroom]);
  return row;
}

// A long heading, with a line for each weight, would keep the operators out of view.
function foldRows(rows) {
  if (rows.length < 5) return;
  const opener = addListingRow("", `\u25b8 ${rows.length} lines before the first operator`);
  rows[0].before(opener);
  opener.style.cursor = "pointer";
  opener.onclick = () => [opener, ...rows].forEach(row => (row.hidden = row === opener));
  for (const row of rows) row.hidden = true;
}

// A line with several operators gets a row for each. A binary model has no lines, only operators.
function drawListing() {
  addLegend(find("#listing h2"), PRECISIONS);
  const byLine = [[], ...facts.source.map(() => [])], call = op => `${op.op}  ${op.id}`;
  for (const op of facts.ops) (byLine[op.line] ?? byLine[0]).push(op);
  const start = facts.source.findIndex(code => code); // TVMScript's metadata leaves thousands of empty lines
  facts.source.forEach((code, i) => {
    if (i < start) return;
    const ops = byLine[i + 1];
    addListingRow(i + 1, abridged(code), ops.length === 1 ? ops[0] : null);
    if (ops.length > 1) for (const op of ops) addListingRow("", `    ${call(op)}`, op);
  });
  foldRows([...find("#listing tbody").rows].slice(0, Math.max(byLine.slice(1).findIndex(ops => ops.length) - Math.max(start, 0), 0)));
  for (const op of byLine[0]) addListingRow("", call(op), op);
}

function drawInterface() {
  for (const [role, ports] of [["input", facts.inputs], ["output", facts.outputs]])
    for (const port of ports) {
      const row = add(find("#interface tbody"), "tr");
      addCells(row, "", [role, port.name, port.dtype, shapeText(port)]);
      addCells(row, "number", [bytes(port.bytes)]);
      if (port.error === undefined) continue;
      addCells(row, "number", [errorText(port.error), errorText(port.max_abs_error), port.cosine.toFixed(7), percent(port.top1_agreement)]);
    }
}

document.title = `${facts.model} - ampc report`;
document.body.classList.toggle("unmeasured", !isMeasured);
find("#model").textContent = facts.model;
const widened = facts.widened_ops ? `, ${exact(facts.widened_ops)} of them widened to meet the error budget` : "";
find("#settings").textContent = [facts.target.description, facts.precision, `${exact(facts.ops.length)} operators${widened}`].join(" \u00b7 ");
drawListing();
drawInterface();
drawFault();
drawBudgets();
drawWorkspace();
drawOperatorCharts();
drawTradeOff();
