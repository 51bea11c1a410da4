// Unpacks the matrix, and filters it. packing.py describes the blocks of data.
// A cell is a number here: its place in the index. Objects for 200,000 cells would make the page slow to open.

const NUMBERS_PER_CELL = 3;
const NUMBERS_PER_ROW = 5;
const ANY_FINDING = "any finding";

function decodeBase64(encoded) {
  // The built-in decoder is much quicker, but only browsers of 2025 and later have it.
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(encoded);
  return Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
}

async function unpack(id) {
  const bytes = decodeBase64(document.getElementById(id).textContent);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const index = await unpack("index");
const { targets, verdicts } = index;

// A verdict's rank is its place in the list of verdicts, where the worst comes first.
const PASS = verdicts.findIndex((verdict) => verdict.name === "pass");
const NOT_RUN = verdicts.findIndex((verdict) => verdict.name === "not-run");

const columnOf = (cell) => index.cells[NUMBERS_PER_CELL * cell];
const rankOf = (cell) => index.cells[NUMBERS_PER_CELL * cell + 1];
const textOf = (cell) => index.cells[NUMBERS_PER_CELL * cell + 2];

// The texts are most of the data, so the grid does not wait for them unless it opens with a search.
let texts = [];
let textsLoaded = null;

function loadTexts() {
  textsLoaded ??= unpack("texts").then((unpacked) => {
    texts = unpacked.map((text) => text.toLowerCase());
  });
  return textsLoaded;
}

function readOps() {
  const found = [];
  let place = 0;
  let nextCell = 0;
  for (const [number, { name, title, rowCount }] of index.ops.entries()) {
    const op = { number, name, title, firstCell: nextCell, rows: [] };
    while (op.rows.length < rowCount) {
      const numbers = index.rows.slice(place, place + NUMBERS_PER_ROW);
      const cellCount = numbers.pop();
      const [variant, dtype, mode, phase] = numbers.map((word) => index.words[word]);
      const text = [name, title, variant, dtype, mode, phase].join(" ").toLowerCase();
      op.rows.push({ op, variant, dtype, mode, phase, text, firstCell: nextCell, endCell: nextCell + cellCount });
      place += NUMBERS_PER_ROW;
      nextCell += cellCount;
    }
    found.push(op);
  }
  return found;
}

const ops = readOps();

// The values of the form's fields, prepared so that testing a cell is quick.
class Filter {
  constructor(fields) {
    this.fields = fields;
    this.showsColumn = targets.map((target) => this.allows("framework", target.framework) && this.allows("device", target.kind));
    this.columns = [...targets.keys()].filter((column) => this.showsColumn[column]);

    // Two frameworks differ in most cells. So where one framework has several targets, only those are compared.
    const frameworks = this.columns.map((column) => targets[column].framework);
    this.withinFrameworks = new Set(frameworks).size < frameworks.length;
    this.groupOfColumn = targets.map((target) => (this.withinFrameworks ? target.framework : ""));

    this.wantsRank = verdicts.map(({ name }, rank) => (fields.verdict === ANY_FINDING ? rank < PASS : this.allows("verdict", name)));

    const words = (fields.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    this.searches = words.map((word) => ({ word, isInText: texts.map((text) => text.includes(word)) }));
  }

  allows(field, value) {
    return !this.fields[field] || this.fields[field] === value;
  }

  // A row is kept whole if any of its cells matches, so that the match can be seen beside the other targets.
  keptCells(row) {
    if (!["dtype", "mode", "phase"].every((field) => this.allows(field, row[field]))) return [];
    let cells = [];
    for (let cell = row.firstCell; cell < row.endCell; cell++) {
      if (this.showsColumn[columnOf(cell)]) cells.push(cell);
    }
    if (this.fields.differences) cells = this.differing(cells);

    // A word that the row's name lacks must be in the text of the cell.
    const openSearches = this.searches.filter(({ word }) => !row.text.includes(word));
    const matches = (cell) => this.wantsRank[rankOf(cell)] && openSearches.every(({ isInText }) => isInText[textOf(cell)]);
    return cells.some(matches) ? cells : [];
  }

  // Keeps the cells of each group of columns whose verdicts are not all the same.
  differing(cells) {
    const groupOf = (cell) => this.groupOfColumn[columnOf(cell)];
    const firstRanks = new Map();
    const mixedGroups = new Set();
    for (const cell of cells) {
      const group = groupOf(cell);
      if (!firstRanks.has(group)) firstRanks.set(group, rankOf(cell));
      if (firstRanks.get(group) !== rankOf(cell)) mixedGroups.add(group);
    }
    return cells.filter((cell) => mixedGroups.has(groupOf(cell)));
  }
}

// Returns the columns to show, and for each op that has any its rows, each with its cells.
function select(fields) {
  const filter = new Filter(fields);
  const keptOps = [];
  for (const op of ops) {
    const everyRow = op.rows.map((row) => ({ row, cells: filter.keptCells(row) }));
    const rows = everyRow.filter(({ cells }) => cells.length > 0);
    if (rows.length > 0) keptOps.push({ op, rows });
  }
  return { columns: filter.columns, withinFrameworks: filter.withinFrameworks, ops: keptOps };
}
