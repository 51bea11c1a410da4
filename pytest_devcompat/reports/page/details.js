// The dialog with a cell's findings. Text enters the page only through element(), which never parses it as HTML.

const MOST_FINDINGS = 30;
const BETWEEN_SCRIPT_PARTS = "\n\n\n";
const dialog = document.getElementById("details");

// A child may be an element or a text. One that is null is left out.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== undefined));
  return made;
}

// A name from a matrix may be anything, such as "constructor", so an object's inherited keys must not count.
function lookUp(object, name) {
  return Object.hasOwn(object, name) ? object[name] : null;
}

function rowName(row) {
  return [row.variant, row.dtype, row.mode, row.phase].join(" \u00b7 ");
}

function badge(verdictName) {
  const { sign } = verdicts.find((verdict) => verdict.name === verdictName);
  return element("b", { class: `verdict ${verdictName}` }, `${sign} ${verdictName}`);
}

// Shows each name with its value. A name whose value is empty is left out.
function factList(facts) {
  const list = element("dl", {});
  for (const [name, value] of Object.entries(facts)) {
    if (value) list.append(element("dt", {}, name), element("dd", {}, value));
  }
  return list;
}

function scriptView(name, opDetails) {
  if (!name) return null;
  const parts = lookUp(opDetails.scripts, name);
  if (!parts) return element("p", { class: "quiet" }, `The script ${name} was not beside the matrix.`);
  const source = parts.map((part) => opDetails.parts[part]).join(BETWEEN_SCRIPT_PARTS);
  const file = name.split("/").pop();
  const href = `data:text/x-python;charset=utf-8,${encodeURIComponent(source)}`;
  const download = element("p", {}, element("a", { class: "action", download: file, href }, "Download"));
  return element("details", {}, element("summary", {}, `Script: ${file}`), download, element("pre", {}, source));
}

function findingView(finding, row, cellDetails, opDetails) {
  const defect = finding.known ? lookUp(index.known, finding.known) : null;
  const share = cellDetails.cases ? `, in ${finding.cases} of ${cellDetails.cases} cases` : null;
  const choices = Object.entries(finding.choices).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const facts = factList({
    API: cellDetails.api,
    "Computed on": cellDetails.ranOn,
    Condition: finding.condition || defect?.condition,
    Error: finding.message ? element("code", {}, finding.message) : null,
    "On the CPU": finding.onCpu,
    "Another card": finding.otherCard,
    "Known defect": defect?.summary ? `${finding.known}: ${defect.summary}` : finding.known,
    Workaround: finding.workarounds.length ? `${finding.workarounds.join("; ")} (tried, and right)` : "None was found",
    "Smallest case": choices.join(", "),
  });
  const headline = element("p", {}, badge(finding.verdict), ` ${rowName(row)}`, share);
  return element("article", {}, headline, facts, scriptView(finding.script, opDetails));
}

function oneCellViews({ row, cell, details }, opDetails) {
  const remarks = { Reason: details.reason, Notes: details.notes.join("\n") };
  if (details.findings.length > 0) {
    return [factList(remarks), ...details.findings.map((finding) => findingView(finding, row, details, opDetails))];
  }
  const verdict = element("span", {}, badge(verdicts[rankOf(cell)].name), ` ${rowName(row)}`);
  const facts = { Verdict: verdict, API: details.api, "Computed on": details.ranOn, Cases: String(details.cases) };
  return [factList({ ...facts, ...remarks })];
}

// Shows each distinct failure once, or the first cell if none has a finding. `entries` have the worst cell first.
function manyCellsViews(op, entries, opDetails) {
  const views = [];
  const shownFailures = new Set();
  const shownCells = new Set();
  for (const { row, cell, details } of entries) {
    for (const finding of details.findings) {
      const cause = finding.known || finding.condition || finding.message;
      // The fault of one card must not hide behind a like fault of the kernel, or of another card.
      const suspectCard = finding.passesOnOtherCard ? (details.ranOn ?? "its own") : null;
      const failure = JSON.stringify([details.api, finding.verdict, cause, suspectCard]);
      if (shownFailures.has(failure) || shownFailures.size === MOST_FINDINGS) continue;
      shownFailures.add(failure);
      shownCells.add(cell);
      views.push(findingView(finding, row, details, opDetails));
    }
  }
  if (views.length === 0) {
    views.push(...oneCellViews(entries[0], opDetails));
    shownCells.add(entries[0].cell);
  }
  const others = entries.length - shownCells.size;
  if (others > 0) views.push(element("p", { class: "quiet" }, `Open ${op.name} in the grid for its ${others} other cells.`));
  return views;
}

// Each of `places` has a row and a cell. All are of one op and one column.
async function showDetails(op, column, places) {
  const opDetails = await unpack(`op-${op.number}`);
  const entries = places.map(({ row, cell }) => ({ row, cell, details: opDetails.cells[cell - op.firstCell] }));
  entries.sort((one, other) => rankOf(one.cell) - rankOf(other.cell));
  const views = entries.length === 1 ? oneCellViews(entries[0], opDetails) : manyCellsViews(op, entries, opDetails);
  document.getElementById("details-title").textContent = `${op.name}: ${targets[column].name}`;
  document.getElementById("details-body").replaceChildren(...views);
  if (!dialog.open) dialog.showModal();
}

// A click on the backdrop closes the dialog. Such a click has the dialog as its target, as does one on its padding.
dialog.addEventListener("click", (event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const isInside = event.clientX >= left && event.clientX <= right && event.clientY >= top && event.clientY <= bottom;
  if (event.target === dialog && !isInside) dialog.close();
});
