// The grid of ops against targets, and its filters. Rows are made as they are scrolled to.

const CELLS_AT_A_TIME = 250;
const FEWEST_ROWS_AT_A_TIME = 15;
const MOST_OPS_OPENED = 3;
const form = document.getElementById("filters");
const grid = document.getElementById("grid");
const scroller = document.getElementById("scroller");
const more = document.getElementById("more");

let view;
let lines = [];
const toggled = new Set();

function button(attributes, onClick, ...children) {
  const made = element("button", { type: "button", ...attributes }, ...children);
  made.addEventListener("click", onClick);
  return made;
}

function verdictCell(op, column, entries, withCount) {
  if (!entries) return element("td", {});
  const ranks = entries.map(([, cell]) => verdictOf(cell));
  const { name, sign } = verdicts[ranks.reduce((worst, rank) => Math.min(worst, rank))];
  const run = ranks.filter((rank) => rank !== NOT_RUN).length;
  const count = withCount && run ? element("small", {}, `${ranks.filter((rank) => rank === PASS).length}/${run} pass`) : null;
  return element("td", { class: name }, button({}, () => showDetails(op, column, entries), `${sign} ${name}`, count));
}

function verdictCells(op, rows, withCount) {
  const byColumn = [];
  for (const { row, cells } of rows) for (const cell of cells) (byColumn[targetOf(cell)] ??= []).push([row, cell]);
  return view.columns.map((column) => verdictCell(op, column, byColumn[column], withCount));
}

const isOpen = (op) => toggled.has(op) !== view.ops.length <= MOST_OPS_OPENED;

function opLine({ op, rows }) {
  const opener = button({ "aria-expanded": isOpen(op), title: op.title, id: `open-${op.number}` }, () => toggle(op), op.name);
  return element("tr", { class: "op" }, element("th", { scope: "row" }, opener), ...verdictCells(op, rows, true));
}

function rowLine(kept) {
  const name = element("th", { scope: "row" }, rowName(kept.row));
  return element("tr", { class: "row" }, name, ...verdictCells(kept.row.op, [kept], false));
}

function addLines(least = 0) {
  const body = grid.tBodies[0];
  const count = Math.max(least, FEWEST_ROWS_AT_A_TIME, Math.floor(CELLS_AT_A_TIME / (view.columns.length + 1)));
  body.append(...lines.slice(body.rows.length, body.rows.length + count).map((make) => make()));
  // Observed anew, or a screen that is still not full would ask for nothing more.
  nearEnd.disconnect();
  if (body.rows.length < lines.length) nearEnd.observe(more);
}

function draw(least) {
  lines = view.ops.flatMap((kept) => [() => opLine(kept), ...(isOpen(kept.op) ? kept.rows.map((row) => () => rowLine(row)) : [])]);
  grid.tBodies[0].replaceChildren();
  addLines(least);
}

function toggle(op) {
  if (!toggled.delete(op)) toggled.add(op);
  const { scrollTop } = scroller;
  draw(grid.tBodies[0].rows.length);
  scroller.scrollTop = scrollTop;
  document.getElementById(`open-${op.number}`).focus({ preventScroll: true });
}

function heading(target) {
  const severalMachines = targets.some((other) => other.machine !== target.machine);
  const below = [target.version, target.device, ...(severalMachines ? [target.machine] : [])];
  const odd = target.odd ? element("span", { class: "odd" }, "odd one out") : null;
  return element("th", { scope: "col", title: target.name }, odd, target.framework, ...below.map((text) => element("span", {}, text)));
}

async function refresh() {
  if (form.elements.search.value) await loadTexts();
  const filters = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  view = select(filters);
  toggled.clear();
  const headings = view.columns.map((column) => heading(targets[column]));
  grid.tHead.replaceChildren(element("tr", {}, element("th", { scope: "col" }, "Op"), ...headings));
  draw();
  scroller.scrollTop = 0;
  const cells = view.ops.reduce((sum, { rows }) => rows.reduce((inOp, row) => inOp + row.cells.length, sum), 0);
  const among = view.withinFrameworks ? " between targets of one framework" : "";
  document.getElementById("status").textContent = cells
    ? `${view.ops.length} of ${ops.length} ops, ${cells.toLocaleString("en")} cells` +
      `${filters.differences ? ` whose verdicts differ${among}` : ""}. Click an op for its cells, or a verdict for its findings.`
    : "No cell matches.";
  return filters;
}

function offer(name, values) {
  form.elements[name].append(...[...new Set(values)].map((value) => element("option", { value }, value)));
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = given.has(field.name);
    else field.value = given.get(field.name) ?? "";
  }
  return refresh();
}

const nearEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && addLines(), {
  root: scroller,
  rootMargin: "600px 100000px",
});
const everyRow = ops.flatMap((op) => op.rows);
for (const name of ["dtype", "mode", "phase"]) offer(name, [...new Set(everyRow.map((row) => row[name]))].sort());
offer("verdict", [ANY_FINDING, ...verdicts.map((verdict) => verdict.name)]);
offer("framework", targets.map((target) => target.framework));
offer("device", targets.map((target) => target.kind));
form.addEventListener("submit", (event) => event.preventDefault());
for (const kind of ["input", "change"]) {
  form.addEventListener(kind, async (event) => {
    // A search box reports a change when it loses the focus, and redrawing then would swallow the click.
    if ((kind === "input") !== (event.target.type === "search")) return;
    history.replaceState(null, "", `#${new URLSearchParams(await refresh())}`);
  });
}
addEventListener("hashchange", () => {
  followAddress();
  form.scrollIntoView();
});
await followAddress();
await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
document.body.dataset.ready = Math.round(performance.now());
await loadTexts();
document.body.dataset.searchable = Math.round(performance.now());
