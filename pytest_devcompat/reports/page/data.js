// Unpacks the matrix, and filters it. packing.py lays the numbers out.

async function unpack(id) {
  const encoded = document.getElementById(id).textContent;
  const bytes = Uint8Array.fromBase64?.(encoded) ?? Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const index = await unpack("index");
const { targets } = index;
const verdicts = index.verdicts.map(([name, sign]) => ({ name, sign }));
const PASS = verdicts.findIndex((verdict) => verdict.name === "pass");
const NOT_RUN = verdicts.findIndex((verdict) => verdict.name === "not-run");
const ANY_FINDING = "any finding";

// They are most of the data, so the grid does not wait for them unless it opens with a search.
let texts = [];
let loading;
const loadTexts = () => (loading ??= unpack("texts").then((all) => (texts = all.map((text) => text.toLowerCase()))));

const targetOf = (cell) => index.cells[3 * cell];
const verdictOf = (cell) => index.cells[3 * cell + 1];
const textOf = (cell) => index.cells[3 * cell + 2];

const ops = [];
for (let number = 0, place = 0, cell = 0; number < index.ops.length; number++) {
  const [name, title, rowCount] = index.ops[number];
  const op = { number, name, title, firstCell: cell, rows: [] };
  for (; op.rows.length < rowCount; place += 5) {
    const [variant, dtype, mode, phase] = index.rows.slice(place, place + 4).map((word) => index.words[word]);
    const text = [name, title, variant, dtype, mode, phase].join(" ").toLowerCase();
    op.rows.push({ op, variant, dtype, mode, phase, text, firstCell: cell, endCell: (cell += index.rows[place + 4]) });
  }
  ops.push(op);
}

// Two frameworks differ in most cells. So where one of them has several targets, only those are compared.
function comparedGroups(columns) {
  const frameworks = columns.map((column) => targets[column].framework);
  const withinFrameworks = new Set(frameworks).size < frameworks.length;
  return { withinFrameworks, groupOf: targets.map((target) => (withinFrameworks ? target.framework : "")) };
}

function differing(cells, groupOf) {
  const first = new Map();
  const groups = new Set();
  for (const cell of cells) {
    const group = groupOf[targetOf(cell)];
    if (!first.has(group)) first.set(group, verdictOf(cell));
    else if (first.get(group) !== verdictOf(cell)) groups.add(group);
  }
  return cells.filter((cell) => groups.has(groupOf[targetOf(cell)]));
}

// A row is kept whole if any of its cells matches, so that the match can be seen beside the other targets.
function select(filters) {
  const shown = targets.map(
    (target) =>
      (!filters.framework || target.framework === filters.framework) && (!filters.device || target.kind === filters.device),
  );
  const columns = [...targets.keys()].filter((column) => shown[column]);
  const { withinFrameworks, groupOf } = comparedGroups(columns);
  const wanted = verdicts.map(({ name }, rank) => (filters.verdict === ANY_FINDING ? rank < PASS : name === filters.verdict));
  const words = (filters.search || "").toLowerCase().split(/\s+/).filter(Boolean);
  const hits = words.map((word) => texts.map((text) => text.includes(word)));

  function keptCells(row) {
    if (["dtype", "mode", "phase"].some((name) => filters[name] && row[name] !== filters[name])) return [];
    const cells = [];
    for (let cell = row.firstCell; cell < row.endCell; cell++) if (shown[targetOf(cell)]) cells.push(cell);
    const unmet = hits.filter((_, place) => !row.text.includes(words[place]));
    const matches = (cell) => (!filters.verdict || wanted[verdictOf(cell)]) && unmet.every((hit) => hit[textOf(cell)]);
    const candidates = filters.differences ? differing(cells, groupOf) : cells;
    return candidates.some(matches) ? candidates : [];
  }

  const kept = ops.map((op) => ({
    op,
    rows: op.rows.map((row) => ({ row, cells: keptCells(row) })).filter(({ cells }) => cells.length),
  }));
  return { columns, withinFrameworks, ops: kept.filter(({ rows }) => rows.length) };
}
