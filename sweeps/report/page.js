// Every figure comes from `pairs.py`. Users' text enters the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const note = (text) => make("p", { className: "note" }, text);

function colourVerdicts(table) {
  for (const cell of all("td:last-child", table))
    if (["better", "worse"].includes(cell.textContent)) cell.classList.add(cell.textContent);
}

// Plots

const tabs = all("#plots nav button");
function showPlot(shown) {
  tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", i === shown));
  all("#plots figure").forEach((figure, i) => (figure.hidden = i !== shown));
}
tabs.forEach((tab, i) => (tab.onclick = () => showPlot(i)));
showPlot(0);

// Tables

function sortBy(heading) {
  const table = heading.closest("table");
  const texts = new Map(all("tbody tr", table).map((row) => [row, row.cells[heading.cellIndex].textContent]));
  const isText = heading.matches(".t");
  const sign = { ascending: -1, descending: 1 }[heading.getAttribute("aria-sort")] ?? (isText ? 1 : -1);
  // The baseline's change is blank, and sorts as zero.
  const number = (text) => parseFloat(text.replace(/[[<]|,(?=\d)/g, "")) || 0;
  const words = new Intl.Collator("en", { numeric: true }).compare;
  const order = isText ? (a, b) => a - b || words(a, b) : (a, b) => number(a) - number(b);
  table.tBodies[0].append(...[...texts.keys()].sort((a, b) => sign * order(texts.get(a), texts.get(b))));
  all("th", table).forEach((each) => each.removeAttribute("aria-sort"));
  table.parentElement.scrollTop = 0;
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}
all("th").forEach((heading) => (heading.onclick = () => sortBy(heading)));
all("table").forEach(colourVerdicts);

const scoreRows = new Map(all("#scores tbody tr").map((row) => [row.cells[0].textContent - 1, row]));
const [box, recommended] = [one("#scores .scroll"), one("#scores .use")];
if (recommended && recommended.offsetTop + recommended.offsetHeight > box.clientHeight) {
  const rows = [...scoreRows.values()];
  box.scrollTop = rows[Math.max(rows.indexOf(recommended) - 3, 0)].offsetTop - rows[0].offsetTop;
}
one("#scores input").oninput = ({ target }) => {
  // beam_size=1 does not match beam_size=10. The answer and the plots call row #7 "cell 7".
  const words = target.value.toLowerCase().replace(/\bcell\s+(?=\d)/g, "#").split(/\s+/).filter(Boolean);
  const terms = words.map((word) => (/=.|^#\d/.test(word) ? ` ${word} ` : word));
  let shown = 0;
  for (const [place, row] of scoreRows) {
    const { label, values } = data.cells[place];
    const settings = data.keys.map((key, i) => `${key}=${values[i]}`).join(" ");
    const text = ` ${label} ${settings} ${row.lastChild.textContent} `.toLowerCase();
    row.hidden = !terms.every((term) => text.includes(term) || term === ` #${place + 1} `);
    shown += !row.hidden;
  }
  one("#scores output").value = terms.length ? `${shown} of ${scoreRows.size}` : "";
};

// Two cells

const [from, to] = all("#compare select");

function figureTable(rows) {
  const line = (tag, texts) =>
    make("tr", {}, ...texts.map((text, i) => make(tag, { className: i % (texts.length - 1) ? "" : "t" }, text)));
  const body = rows.map((row, i) => line("td", [data.metrics[i], ...row]));
  const table = make("table", {}, make("thead", {}, line("th", ["metric", ...data.headings])), make("tbody", {}, ...body));
  colourVerdicts(table);
  return make("div", { className: "scroll" }, table);
}

function example([before, after]) {
  const [[sentence, oldText, oldScore], [, newText, newScore]] = [data.outputs[before], data.outputs[after]];
  const [line, source, reference] = data.lines[sentence];
  const [removed, added] = markChanges(oldText, newText);
  const marked = (stretches, tag) =>
    stretches.flatMap(([text, differs]) => (differs ? [make(tag, {}, text.trimEnd()), text.slice(text.trimEnd().length)] : text));
  const empty = () => make("span", { className: "note" }, "(empty)");
  const row = (name, parts) => [make("dt", {}, name), make("dd", { dir: "auto" }, ...(parts.length ? parts : [empty()]))];
  const [metric, direction] = data.judge;
  const trend = ["worse", "", "better"][direction * Math.sign(newScore - oldScore) + 1];
  return make(
    "dl",
    { className: "example" },
    ...row(`line ${line}`, [make("span", { className: `note ${trend}` }, `${metric} ${oldScore} → ${newScore}`)]),
    ...(source === null ? [] : row("source", [source])),
    ...row("reference", [reference]),
    ...row("from", marked(removed, "del")),
    ...row("to", marked(added, "ins")),
  );
}

function showPair() {
  const [a, b] = [from, to].map((select) => data.cells[select.value]);
  const isStored = `${a.search}-${b.search}` in data.figures;
  const key = isStored ? `${a.search}-${b.search}` : `${b.search}-${a.search}`;
  const command = make("pre", {}, `${data.command} ${a.argument} ${b.argument}`);
  scoreRows.forEach((row, place) => row.classList.toggle("picked", place === +to.value));
  if (!(key in data.figures))
    return one("#pair").replaceChildren(note("This page does not hold that pair. This command prints it, and with --out DIR writes a page that opens on it:"), command);

  const rows = Object.values(data.figures[key]).map((row) => (isStored ? row : reversed(row)));
  const examples = (data.examples?.[key] ?? []).map((each) => example(isStored ? each : [each[1], each[0]]));
  const changed = data.keys.flatMap((name, i) => (a.values[i] === b.values[i] ? [] : `${name}: ${a.values[i]} → ${b.values[i]}`));
  const parts = [figureTable(rows), command];
  if (data.keys.length > 1 && changed.length) parts.unshift(make("p", { id: "changed" }, ...changed.map((text) => make("span", {}, text))));
  if (examples.length) parts.push(make("h3", {}, "The sentences that differ most"), ...examples.slice(0, 3));
  else if (rows[0].at(-2) !== "0") parts.push(note("This page does not hold their sentences. With --out DIR, the command writes one that does."));
  if (examples.length > 3)
    parts.push(make("details", { id: "more", open: one("#more")?.open }, make("summary", {}, `${examples.length - 3} more`), ...examples.slice(3)));
  one("#pair").replaceChildren(...parts);
}

if (scoreRows.size > 1) {
  const held = new Set(Object.keys(data.figures).flatMap((key) => key.split("-").map(Number)));
  [from, to].forEach((select, side) => {
    const groups = ["In this page", "By command"].map((label) => make("optgroup", { label }));
    for (const [place, cell] of Object.entries(data.cells))
      groups[+!held.has(cell.search)].append(new Option(`#${+place + 1} ${cell.label}`, place));
    select.append(...(groups[1].firstChild ? groups : groups[0].children));
    select.value = data.first[side];
    select.onchange = showPair;
  });
  const pick = (first, second) => {
    [from.value, to.value] = [first, second];
    showPair();
  };
  one("#compare button").onclick = () => pick(to.value, from.value);
  scoreRows.forEach((row, place) => {
    row.onclick = () => {
      pick(from.value, place);
      (one("#pair .scroll") ?? one("#pair")).scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
  });
  one("#compare").hidden = false;
  showPair();
}
