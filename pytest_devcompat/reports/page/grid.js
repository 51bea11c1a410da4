// The grid of ops against targets, and its filters. The table's lines are made as they are scrolled to.

const CELLS_AT_A_TIME = 250;
const FEWEST_LINES_AT_A_TIME = 15;
const MOST_OPS_OPENED = 3; // If the filters leave no more ops than this, the ops start open.

const form = document.getElementById("filters");
const grid = document.getElementById("grid");
const scroller = document.getElementById("scroller");
const endMarker = document.getElementById("more");

let view; // What select() returned for the current filters.
let lineMakers = []; // A function for each line of the table, which makes that line.
const toggledOps = new Set();

function button(attributes, onClick, ...children) {
  const made = element("button", { type: "button", ...attributes }, ...children);
  made.addEventListener("click", onClick);
  return made;
}

function passCount(ranks) {
  const run = ranks.filter((rank) => rank !== NOT_RUN);
  const passed = ranks.filter((rank) => rank === PASS);
  return run.length > 0 ? element("small", {}, `${passed.length}/${run.length} pass`) : null;
}

// Shows the worst verdict of some cells. Each of `places` has a row and a cell.
function verdictBox(op, column, places, withCount) {
  if (places.length === 0) return element("td", {});
  const ranks = places.map(({ cell }) => rankOf(cell));
  const { name, sign } = verdicts[ranks.reduce((worst, rank) => Math.min(worst, rank))];
  const count = withCount ? passCount(ranks) : null;
  return element("td", { class: name }, button({}, () => showDetails(op, column, places), `${sign} ${name}`, count));
}

function verdictBoxes(op, rows, withCount) {
  const placesByColumn = targets.map(() => []);
  for (const { row, cells } of rows) {
    for (const cell of cells) placesByColumn[columnOf(cell)].push({ row, cell });
  }
  return view.columns.map((column) => verdictBox(op, column, placesByColumn[column], withCount));
}

function isOpen(op) {
  const startsOpen = view.ops.length <= MOST_OPS_OPENED;
  return toggledOps.has(op) ? !startsOpen : startsOpen;
}

function opLine(op, rows) {
  const attributes = { "aria-expanded": isOpen(op), title: op.title, id: `open-${op.number}` };
  const name = element("th", { scope: "row" }, button(attributes, () => toggle(op), op.name));
  return element("tr", { class: "op" }, name, ...verdictBoxes(op, rows, true));
}

function rowLine(op, keptRow) {
  const name = element("th", { scope: "row" }, rowName(keptRow.row));
  return element("tr", { class: "row" }, name, ...verdictBoxes(op, [keptRow], false));
}

function addLines(atLeast = 0) {
  const body = grid.tBodies[0];
  const usualCount = Math.floor(CELLS_AT_A_TIME / (view.columns.length + 1));
  const count = Math.max(atLeast, FEWEST_LINES_AT_A_TIME, usualCount);
  const start = body.rows.length;
  body.append(...lineMakers.slice(start, start + count).map((makeLine) => makeLine()));
  // An observer reports only changes. It starts again here, since the marker may still be on a screen that is not full.
  nearEnd.disconnect();
  if (body.rows.length < lineMakers.length) nearEnd.observe(endMarker);
}

function draw(atLeast = 0) {
  lineMakers = [];
  for (const { op, rows } of view.ops) {
    lineMakers.push(() => opLine(op, rows));
    if (!isOpen(op)) continue;
    for (const keptRow of rows) lineMakers.push(() => rowLine(op, keptRow));
  }
  grid.tBodies[0].replaceChildren();
  addLines(atLeast);
}

function toggle(op) {
  if (toggledOps.has(op)) toggledOps.delete(op);
  else toggledOps.add(op);
  const { scrollTop } = scroller;
  draw(grid.tBodies[0].rows.length);
  scroller.scrollTop = scrollTop;
  document.getElementById(`open-${op.number}`).focus({ preventScroll: true });
}

function heading(target) {
  const details = [target.version, target.device];
  if (targets.some((other) => other.machine !== target.machine)) details.push(target.machine);
  const warning = target.odd ? element("span", { class: "odd" }, "odd one out") : null;
  const lines = details.map((text) => element("span", {}, text));
  return element("th", { scope: "col", title: target.name }, warning, target.framework, ...lines);
}

function statusText(fields) {
  let cellCount = 0;
  for (const { rows } of view.ops) {
    for (const { cells } of rows) cellCount += cells.length;
  }
  if (cellCount === 0) return "No cell matches.";
  let text = `${view.ops.length} of ${ops.length} ops, ${cellCount.toLocaleString("en")} cells`;
  if (fields.differences) {
    text += " whose verdicts differ";
    if (view.withinFrameworks) text += " between targets of one framework";
  }
  return `${text}. Click an op for its cells, or a verdict for its findings.`;
}

function filledFields() {
  return Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
}

async function applyFilters() {
  if (form.elements.search.value) await loadTexts();
  const fields = filledFields();
  view = select(fields);
  toggledOps.clear();
  const headings = view.columns.map((column) => heading(targets[column]));
  grid.tHead.replaceChildren(element("tr", {}, element("th", { scope: "col" }, "Op"), ...headings));
  draw();
  scroller.scrollTop = 0;
  document.getElementById("status").textContent = statusText(fields);
}

async function applyFiltersAndUpdateAddress() {
  await applyFilters();
  history.replaceState(null, "", `#${new URLSearchParams(filledFields())}`);
}

function applyAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = given.has(field.name);
    else field.value = given.get(field.name) ?? "";
  }
  return applyFilters();
}

function addOptions(fieldName, values) {
  for (const value of new Set(values)) form.elements[fieldName].append(element("option", { value }, value));
}

function nextPaint() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

const nearEnd = new IntersectionObserver(
  (reports) => {
    if (reports.at(-1).isIntersecting) addLines();
  },
  // The wide margin at the sides keeps the marker in view while the grid is scrolled sideways.
  { root: scroller, rootMargin: "600px 100000px" },
);

const everyRow = ops.flatMap((op) => op.rows);
for (const name of ["dtype", "mode", "phase"]) {
  const values = new Set(everyRow.map((row) => row[name]));
  addOptions(name, [...values].sort());
}
addOptions("verdict", [ANY_FINDING, ...verdicts.map((verdict) => verdict.name)]);
addOptions("framework", targets.map((target) => target.framework));
addOptions("device", targets.map((target) => target.kind));

form.addEventListener("submit", (event) => event.preventDefault());
form.elements.search.addEventListener("input", applyFiltersAndUpdateAddress);
form.addEventListener("change", (event) => {
  // The search box reports a change when it loses the focus. Redrawing then would swallow the click that took the focus.
  if (event.target !== form.elements.search) applyFiltersAndUpdateAddress();
});
addEventListener("hashchange", () => {
  applyAddress();
  form.scrollIntoView();
});

// The two times tell a test or a benchmark when the page became usable.
await applyAddress();
await nextPaint();
document.body.dataset.ready = Math.round(performance.now());
await loadTexts();
document.body.dataset.searchable = Math.round(performance.now());
