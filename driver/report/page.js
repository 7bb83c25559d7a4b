// page.js - draws the report from its JSON. Whatever came from the model is added as a text node, never as markup.
"use strict";

const facts = JSON.parse(document.getElementById("facts").textContent);
const operators = new Map(facts.ops.map(op => [op.id, op]));
const marks = new Map(facts.ops.map(op => [op.id, []])); // every element that stands for an operator, its row first
const SVG_TAGS = new Set(["svg", "rect", "line", "text"]);
const PRECISIONS = [["narrow", "16-bit"], ["wide", "float32"], ["other", "integer, or folded"]];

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
const errorText = value => (overflowed(value) ? "infinite" : value ? value.toExponential(1) : "0");

function precisionOf(thing) {
  if (!thing || thing.folded || !thing.dtype.includes("float")) return "other";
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
    tip.textContent = [op ? `${op.id}  ${op.op}  (${op.shape.join(", ")}) ${op.dtype}` : id, ...lines].join("\n");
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
  if (budget) remark = `${Math.round((100 * used) / budget)}% of ${format(budget)}`;
  add(add(card, "p", { class: "figure" }, format(used)), "small", {}, remark);
  const meter = add(card, "div", { class: "meter" });
  for (const [kind, label, amount] of parts)
    add(meter, "div", { class: kind, style: `width: ${100 * (amount / (budget || used || 1))}%`, title: `${label}: ${exact(amount)}` });
  addLegend(card, parts.filter(part => part[2]).map(([kind, label, amount]) => [kind, `${label} ${format(amount)}`]));
}

function drawBudgets() {
  const { budgets } = facts;
  addCard("RAM", bytes, [["first", "workspace", facts.workspace_bytes], ["second", "I/O", facts.io_bytes],
    ["third", "stack", facts.stack_bytes]], budgets.ram_bytes, "no budget");
  addCard("Flash", bytes, [["first", "weights", facts.weight_bytes], ["second", "code", facts.code_bytes]],
    budgets.flash_bytes, "no budget");
  const macs = kind => sum(facts.ops.filter(op => precisionOf(op) === kind).map(op => op.macs));
  const winograd = facts.steps.filter(step => step.winograd).length;
  addCard("Multiply-adds", count, [["narrow", "16-bit", macs("narrow")], ["wide", "float32", macs("wide")],
    ["other", "integer", macs("other")]], 0, `${facts.steps.length} steps${winograd ? `, ${winograd} Winograd` : ""}`);
  if (facts.error === undefined) return;
  addCard("Error", errorText, [[overflowed(facts.error) ? "bad" : "first", `over ${exact(facts.samples)} samples:`, facts.error]],
    budgets.error, "no budget");
}

// Draws the axes, and returns a function that adds a rectangle in their units. Ticks are 1, 2 or 5 times a power of
// ten, or a power of two for bytes.
function addChart(section, height, columns, top, format, caption) {
  const width = section.clientWidth - 32, left = 58, bottom = height - 20;
  const svg = add(section, "svg", { viewBox: `0 0 ${width} ${height}` });
  const x = column => left + ((width - left) * column) / columns, y = value => bottom - ((bottom - 8) * value) / top;
  const decade = 10 ** Math.floor(Math.log10(top / 4));
  const tick = format === bytes ? 2 ** Math.ceil(Math.log2(Math.max(top / 5, 1)))
    : [1, 2, 5, 10].map(factor => factor * decade).find(step => top / step <= 5);
  for (let value = 0; value <= top; value += tick) {
    add(svg, "line", { x1: left, x2: width, y1: y(value), y2: y(value) });
    add(svg, "text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value));
  }
  add(svg, "text", { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" }, caption);
  return (kind, [from, to], [low, high], label = "") => {
    const span = x(to) - x(from), rise = y(low) - y(high), gap = span > 4 ? 1.5 : 0;
    const box = { x: x(from) + gap / 2, y: y(high), width: Math.max(span - gap, 0.5), height: Math.max(rise - (rise > 4), 1) };
    const rectangle = add(svg, "rect", { class: kind, rx: gap, ...box });
    if (rise > 14 && span > 7 * label.length + 10) add(svg, "text", { class: "inside", x: box.x + 5, y: box.y + Math.min(14, rise - 4) }, label);
    return rectangle;
  };
}

function drawWorkspace() {
  const section = find("#workspace");
  if (!facts.buffers.length) return add(section, "p", {}, "No value passes through the workspace.");
  const kindOf = buffer => (buffer.role === "tensor" ? precisionOf(operators.get(buffer.id)) : buffer.role);
  const kinds = new Set(facts.buffers.map(kindOf));
  const legend = [...PRECISIONS, ["lines", "line buffer"], ["scratch", "scratch"]];
  addLegend(section.firstElementChild, legend.filter(([kind]) => kinds.has(kind)));
  const draw = addChart(section, 230, facts.steps.length, facts.workspace_bytes, bytes, `steps 0 to ${facts.steps.length - 1}`);
  for (const buffer of facts.buffers) {
    const { id, offset, first_step: first, last_step: last } = buffer;
    link(draw(kindOf(buffer), [first, last + 1], [offset, offset + buffer.bytes], id ?? ""), id,
      [`${buffer.role}: ${exact(buffer.bytes)} bytes at ${exact(offset)}, steps ${first} to ${last}`, facts.steps[first]?.description]);
  }
}

// `bars` are { id, kind, value }, in the order of the source.
function drawBars(section, bars, format, otherwise) {
  if (!bars.length) return add(section, "p", {}, otherwise);
  const top = most(bars.map(bar => bar.value).filter(value => !overflowed(value))) || 1;
  const draw = addChart(section, 150, Math.max(bars.length, 8), top, format, "operators, in order");
  bars.forEach(({ id, kind, value }, i) =>
    link(draw(overflowed(value) ? "bad" : kind, [i, i + 1], [0, Math.min(value, top)], id), id, [format(value)]));
}

function drawOperatorCharts() {
  const largestWeight = new Map([...facts.weights].sort((a, b) => a.bytes - b.bytes).map(weight => [weight.id, weight]));
  drawBars(find("#weights"), facts.ops.filter(op => op.weight_bytes)
    .map(op => ({ id: op.id, kind: precisionOf(largestWeight.get(op.id)), value: op.weight_bytes })), bytes, "The model has no weights.");
  drawBars(find("#errors"), facts.ops.filter(op => op.error !== undefined)
    .map(op => ({ id: op.id, kind: precisionOf(op), value: op.error })), errorText, "Not measured. Compile with --input to see it.");
}

function addListingRow(line, code, op) {
  const row = add(find("tbody"), "tr", op ? { class: precisionOf(op) } : {});
  add(row, "td", { class: "number" }, line);
  add(row, "td", { class: "code", colspan: op ? 1 : 6 }, code);
  if (!op) return;
  for (const text of [op.dtype, op.reason]) add(row, "td", {}, text);
  for (const text of [op.weight_bytes && bytes(op.weight_bytes), op.macs && count(op.macs), op.error !== undefined && errorText(op.error)])
    add(row, "td", { class: "number" }, text || "");
  link(row, op.id, op.max === undefined ? [] : [`values from ${rounded(op.min)} to ${rounded(op.max)}`]);
}

// A line with several operators gets a row for each. A binary model has no lines, only operators.
function drawListing() {
  addLegend(find("#listing h2"), PRECISIONS);
  const byLine = [[], ...facts.source.map(() => [])], call = op => `${op.id} = ${op.op}  (${op.shape.join(", ")})`;
  for (const op of facts.ops) (byLine[op.line] ?? byLine[0]).push(op);
  facts.source.forEach((code, i) => {
    const ops = byLine[i + 1];
    addListingRow(i + 1, code, ops.length === 1 ? ops[0] : null);
    if (ops.length > 1) for (const op of ops) addListingRow("", `    ${call(op)}`, op);
  });
  for (const op of byLine[0]) addListingRow("", call(op), op);
}

document.title = `${facts.model} - ampc report`;
find("#model").textContent = facts.model;
find("#settings").textContent = [facts.target.description, facts.precision, `${exact(facts.ops.length)} operators`].join(" \u00b7 ");
drawListing();
drawBudgets();
drawWorkspace();
drawOperatorCharts();
