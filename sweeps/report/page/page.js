// Every figure comes from `pair_data.py` and `quotations.py`. Users' text enters the page only as text nodes.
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
  const sign = { ascending: -1, descending: 1 }[heading.getAttribute("aria-sort")] ?? (heading.matches(".t, .low") ? 1 : -1);
  // Among changes, the baseline's row sorts as zero. Any other row without a figure comes last.
  const blank = [...texts.values()].some((text) => /^\[?[+-]/.test(text)) ? 0 : sign * Number.MAX_VALUE;
  const number = (text) => (/^[[<+-]*\d/.test(text) ? parseFloat(text.replace(/[[<]|,(?=\d)/g, "")) : blank);
  const words = new Intl.Collator("en", { numeric: true }).compare;
  const order = isText ? (a, b) => a - b || words(a, b) : (a, b) => number(a) - number(b);
  table.tBodies[0].append(...[...texts.keys()].sort((a, b) => sign * order(texts.get(a), texts.get(b))));
  all("th", table).forEach((each) => each.removeAttribute("aria-sort"));
  table.parentElement.scrollTop = 0;
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}
all("th").forEach((heading) => (heading.onclick = () => sortBy(heading)));
all("table").forEach(colourVerdicts);

const scoreRows = new Map(all("#scores tbody tr").map((row) => [parseInt(row.cells[0].textContent) - 1, row]));
scoreRows.forEach((row) => row.cells[0].textContent.includes("=") && row.classList.add("twin"));
const [box, recommended] = [one("#scores .scroll"), one("#scores .use")];
if (recommended && recommended.offsetTop + recommended.offsetHeight > box.clientHeight) {
  const rows = [...scoreRows.values()];
  box.scrollTop = rows[Math.max(rows.indexOf(recommended) - 3, 0)].offsetTop - rows[0].offsetTop;
}
one("#scores input").oninput = ({ target }) => {
  // beam_size=1 does not match beam_size=10. The analyzer knows row #7 as "cell 7".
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

// Quoted sentences

let playing;

function stopPlaying() {
  if (!playing) return;
  playing.audio.onpause = null;
  playing.audio.pause();
  playing.button.textContent = "▶ Play";
  playing = null;
}

function playButton(addresses) {
  const button = make("button", {}, "▶ Play");
  button.onclick = async () => {
    const wasPlaying = playing?.button === button;
    stopPlaying();
    if (wasPlaying) return;
    // Not <source> elements, of which Chromium skips a forbidden one without any error.
    for (const address of addresses) {
      const audio = new Audio(address);
      [playing, button.textContent] = [{ button, audio }, "■ Stop"];
      audio.onpause = stopPlaying;
      const failure = await audio.play().catch((error) => error);
      if (!failure || playing?.audio !== audio) return;
      stopPlaying();
    }
    button.replaceWith(make("span", { className: "note" }, "(this browser cannot reach or play the file) "));
  };
  return button;
}

const marked = (stretches, tag) =>
  stretches.flatMap(([text, differs]) => (differs ? [make(tag, {}, text.trimEnd()), text.slice(text.trimEnd().length)] : text));

function quotation(sentence, figures, texts) {
  const [line, source] = data.lines[sentence];
  const empty = () => make("span", { className: "note" }, "(empty)");
  const row = ([name, parts]) => [make("dt", {}, name), make("dd", { dir: "auto" }, ...(parts.length ? parts : [empty()]))];
  const player = sentence in data.recordings ? [playButton(data.recordings[sentence])] : [];
  const rows = [[`line ${line}`, [figures]], ...(source === null ? [] : [["source", [...player, source]]]), ...Object.entries(texts)];
  return make("dl", { className: "example" }, ...rows.flatMap(row));
}

// The first three, and the rest folded unless the list that this replaces was open.
function folded(quotations, within) {
  const rest = quotations.slice(3);
  const more = make("details", { className: "more", open: one(`${within} .more`)?.open }, make("summary", {}, `${rest.length} more`), ...rest);
  return [...quotations.slice(0, 3), ...(rest.length ? [more] : [])];
}

// Two cells

const [from, to, of] = all("select");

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
  const [removed, added] = markChanges(oldText, newText);
  const [metric, direction] = data.judge;
  const trend = ["worse", "", "better"][direction * Math.sign(newScore - oldScore) + 1];
  const figures = make("span", { className: `note ${trend}` }, `${metric} ${oldScore} → ${newScore}`);
  return quotation(sentence, figures, { reference: [data.lines[sentence][2]], from: marked(removed, "del"), to: marked(added, "ins") });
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
  if (examples.length) parts.push(make("h3", {}, `The ${data.noun}s that differ most`), ...folded(examples, "#pair"));
  else if (rows[0].at(-2) !== "0") parts.push(note("This page does not hold their outputs. With --out DIR, the command writes one that does."));
  one("#pair").replaceChildren(...parts);
}

// One cell's worst outputs

function error(output) {
  const [sentence, score, text, ...references] = data.errors[output];
  const size = (sides) => sides.flat().reduce((sum, [part, differs]) => sum + differs * part.length, 0);
  const [missed, wrong] = references.map((each) => markChanges(each, text)).sort((a, b) => size(a) - size(b))[0];
  const figures = make("span", { className: "note" }, `${data.errorJudge[0]} ${score}`);
  return quotation(sentence, figures, { reference: marked(missed, "ins"), output: marked(wrong, "del") });
}

function showWorst() {
  const [cell, [metric, isNormalized]] = [data.cells[of.value], data.errorJudge];
  const outputs = data.worst[cell.search];
  let parts = [note(`No output of this cell falls short in ${metric}.`)];
  if (!outputs) {
    const command = make("pre", {}, `${data.command} ${data.cells[data.first[0]].argument} ${cell.argument}`);
    parts = [note("This page does not hold that cell's outputs. With --out DIR, this command writes one that does:"), command];
  } else if (outputs.length) {
    const shown = isNormalized ? ` Both are normalized, as ${metric} compares them.` : "";
    const legend = `These harm its ${metric} most. Marks show where an output and its reference differ.${shown}`;
    parts = [note(legend), ...folded(outputs.map(error), "#errors")];
  }
  one("#errors").replaceChildren(...parts);
}

// The chosen cells. They are kept in the address, as #from=1&to=4&worst=4, and nowhere else:
// MLflow's frame allows no storage.

const menus = Object.entries({ from, to, worst: of });
const usual = [...data.first, data.chosen];
one("#compare").hidden = scoreRows.size < 2;
one("#worst").hidden = !data.worst;

function show() {
  stopPlaying();
  if (scoreRows.size > 1) showPair();
  if (data.worst) showWorst();
}

function choose(...places) {
  places.forEach((place, i) => (menus[i][1].value = place));
  show();
  const hash = menus.map(([name, select]) => `${name}=${+select.value + 1}`).join("&");
  history.replaceState(null, "", Object.assign(new URL(location), { hash }));
}

function followAddress(isNew) {
  const named = new URLSearchParams(location.hash.slice(1));
  const places = menus.map(([name]) => named.get(name) - 1);
  menus.forEach(([, select], i) => (select.value = places[i] in data.cells ? places[i] : usual[i]));
  show();
  const absent = menus.filter(([name], i) => named.has(name) && !(places[i] in data.cells));
  const section = one(named.has("from") || named.has("to") ? "#pair" : "#errors");
  if (absent.length) section.prepend(note("The link names a cell that this page does not hold, so another is shown."));
  if (isNew && menus.some(([name]) => named.has(name))) section.parentElement.scrollIntoView();
}

const held = new Set(Object.keys(data.figures).flatMap((key) => key.split("-").map(Number)));
for (const [, select] of menus) {
  const groups = ["In this page", "By command"].map((label) => make("optgroup", { label }));
  for (const [place, cell] of Object.entries(data.cells))
    groups[+!held.has(cell.search)].append(new Option(`#${+place + 1} ${cell.label}`, place));
  select.append(...(groups[1].firstChild ? groups : groups[0].children));
  select.onchange = () => choose();
}
one("#compare button").onclick = () => choose(to.value, from.value);
scoreRows.forEach((row, place) => {
  row.onclick = () => {
    choose(from.value, place, place);
    (one("#pair .scroll") ?? one("#pair")).scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
});
onhashchange = () => followAddress(true);
// After Back and Reload the browser returns to where the reader was.
followAddress(performance.getEntriesByType("navigation")[0]?.type === "navigate");
