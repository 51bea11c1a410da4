// The dialog with a cell's findings. Text enters the page through element() alone, which never parses it.

const MOST_FINDINGS = 30;
const dialog = document.getElementById("details");

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== undefined));
  return made;
}

const rowName = (row) => [row.variant, row.dtype, row.mode, row.phase].join(" \u00b7 ");

function badge(name) {
  const { sign } = verdicts.find((verdict) => verdict.name === name);
  return element("b", { class: `verdict ${name}` }, `${sign} ${name}`);
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return element("dl", {}, ...given.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function scriptView(name, details) {
  const parts = Object.hasOwn(details.scripts, name) && details.scripts[name];
  if (!parts) return element("p", { class: "quiet" }, name ? `The script ${name} was not beside the matrix.` : "");
  const source = parts.map((part) => details.parts[part]).join("\n\n\n");
  const file = name.split("/").pop();
  const href = `data:text/x-python;charset=utf-8,${encodeURIComponent(source)}`;
  const download = element("p", {}, element("a", { class: "action", download: file, href }, "Download"));
  return element("details", {}, element("summary", {}, `Script: ${file}`), download, element("pre", {}, source));
}

function findingView(finding, row, api, cases, details) {
  const [verdict, message, condition, onCpu, known, workarounds, choices, failed, script] = finding;
  const [summary, knownCondition] = known && Object.hasOwn(index.known, known) ? index.known[known] : [];
  return element(
    "article",
    {},
    element("p", {}, badge(verdict), ` ${rowName(row)}`, cases ? `, in ${failed} of ${cases} cases` : null),
    facts([
      ["API", api],
      ["Condition", condition || knownCondition],
      ["Error", message && element("code", {}, message)],
      ["On the CPU", onCpu && (Object.hasOwn(index.onCpu, onCpu) ? index.onCpu[onCpu] : onCpu)],
      ["Known defect", summary ? `${known}: ${summary}` : known],
      ["Workaround", workarounds.length ? `${workarounds.join("; ")} (tried, and right)` : "None was found"],
      ["Smallest case", Object.entries(choices).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")],
    ]),
    scriptView(script, details),
  );
}

// `entries` are pairs of a row and a cell, all of one op and one target.
async function showDetails(op, column, entries) {
  const details = await unpack(`op-${op.number}`);
  const views = [];
  const seen = new Set();
  let others = 0;
  for (const [row, cell] of entries.sort((one, other) => verdictOf(one[1]) - verdictOf(other[1]))) {
    const [api, cases, reason, notes, findings] = details.cells[cell - op.firstCell];
    if (entries.length === 1 || !(findings.length || views.length)) {
      const verdict = element("span", {}, badge(verdicts[verdictOf(cell)].name), ` ${rowName(row)}`);
      const own = findings.length ? [] : [["Verdict", verdict], ["API", api], ["Cases", String(cases)]];
      views.push(facts([...own, ["Reason", reason], ["Notes", notes.join("\n")]]));
    } else if (!findings.length) others++;
    for (const finding of findings) {
      const failure = JSON.stringify([api, finding[0], finding[4] || finding[2] || finding[1]]);
      if (entries.length > 1 && (seen.has(failure) || seen.size === MOST_FINDINGS)) others += finding === findings[0];
      else {
        seen.add(failure);
        views.push(findingView(finding, row, api, cases, details));
      }
    }
  }
  if (others) views.push(element("p", { class: "quiet" }, `Open ${op.name} in the grid for its ${others} other cells.`));
  document.getElementById("details-title").textContent = `${op.name}: ${targets[column].name}`;
  document.getElementById("details-body").replaceChildren(...views);
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("click", (event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const inside = event.clientX >= left && event.clientX <= right && event.clientY >= top && event.clientY <= bottom;
  if (event.target === dialog && !inside) dialog.close();
});
