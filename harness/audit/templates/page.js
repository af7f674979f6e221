const APPLIED = "applied", BATCH = 200;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const graphs = data.record.graphs ?? [];
const sources = new Map(Object.entries(data.record.sources ?? {}));
const named = graphs.map((graph) => new Map((graph.nodes ?? []).map((node) => [node.name, node])));
const state = { tab: "remarks", chosen: null };

// Strings become text nodes, so nothing from the record is ever parsed as HTML.
function h(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}
const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
const size = (some) => sum(some, (row) => row.entries.length);
const sourceOf = (node) => (node.file ? `${node.file}:${node.line}` : "");
const badge = (row) => h("span", { className: `badge ${row.tone}` }, row.remark.outcome);

function entryOf([g, r]) {
  const remark = graphs[g].remarks[r];
  return { graph: graphs[g], remark, node: named[g].get(remark.node) };
}

const rows = data.rows.map((row) => {
  const first = entryOf(row.entries[0]), { remark, node } = first;
  const words = [remark.pass_name, remark.reason, remark.unlock, sourceOf(node), node.op, row.module];
  const text = [...words, ...row.entries.map(([g, r]) => graphs[g].remarks[r].node)].join(" ").toLowerCase();
  return { ...row, ...first, text };
});

function visible() {
  const words = $("search").value.toLowerCase().split(/\s+/), pass = $("pass").value, outcome = $("outcome").value;
  const tests = new Map([["", (row) => row.tone !== "false"], ["*", () => true]]);
  const hasOutcome = tests.get(outcome) ?? ((row) => row.remark.outcome === outcome);
  return rows.filter(
    (row) => hasOutcome(row) && (!pass || row.remark.pass_name === pass) && words.every((word) => row.text.includes(word)),
  );
}

// Adds items a batch at a time, as the reader scrolls to them.
function gradually(parent, items, build) {
  let done = 0;
  const more = h("button", { className: "more", onclick: () => add() }, "Show more");
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && add());
  function add() {
    parent.append(...items.slice(done, (done += BATCH)).flatMap(build));
    more.hidden = done >= items.length;
  }
  add();
  watcher.observe(more);
  return more;
}

function choosing(row, element) {
  element.tabIndex = 0;
  element.classList.toggle("chosen", row === state.chosen);
  element.onclick = () => {
    document.querySelector(".chosen")?.classList.remove("chosen");
    element.classList.add("chosen");
    choose(row);
  };
  element.onkeydown = (event) => event.key === "Enter" && element.click();
  return element;
}

const cell = (className, ...children) => h("td", { className }, ...children);
function table(headings, body) {
  const heading = (text) => h("th", { className: /count|applied|skipped/.test(text) ? "number" : "" }, text);
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map(heading))), body);
}

function remarksView(shown) {
  const body = h("tbody");
  const more = gradually(body, shown, (row) => {
    const where = cell("where", h("div", { title: sourceOf(row.node) }, sourceOf(row.node).split("/").at(-1)));
    where.append(h("small", { className: "faint" }, row.module));
    const cells = [cell("", badge(row)), cell("", row.remark.pass_name), cell("mono", row.node.name), where];
    return choosing(row, h("tr", {}, cells, cell("number", number(row.entries.length))));
  });
  return [table(["outcome", "pass", "node", "source", "count"], body), more];
}

function sourceView(shown) {
  const notes = Map.groupBy(shown, (row) => sourceOf(row.node));
  const note = (row) => {
    const repeats = row.entries.length > 1 && ` ×${row.entries.length}`;
    const why = row.tone !== "applied" && h("span", { className: "faint" }, " ", row.remark.reason);
    const parts = [badge(row), ` ${row.remark.pass_name} at `, h("code", {}, row.node.name), repeats, why];
    return () => choosing(row, h("div", { className: `note ${row.tone}` }, parts));
  };
  // A long listing is cut down to the lines near a remark.
  const linesOf = (file) => {
    const lines = Object.entries(sources.get(file));
    const isNear = ([line]) => [-2, -1, 0, 1, 2].some((step) => notes.has(`${file}:${+line + step}`));
    return lines.length > BATCH ? lines.filter(isNear) : lines;
  };
  const items = [...new Set(shown.map((row) => row.node.file))].filter((file) => sources.has(file)).flatMap((file) => [
    () => h("h3", {}, file),
    ...linesOf(file).flatMap(([line, text], k, lines) => {
      const here = notes.get(`${file}:${line}`) ?? [];
      const gap = k && line - lines[k - 1][0] > 1 ? "gap" : "", mark = here.length ? `marked ${here[0].tone}` : "";
      const className = `line mono ${gap} ${mark}`;
      return [() => h("div", { className }, h("span", {}, line), h("span", {}, text)), ...here.map(note)];
    }),
  ]);
  const body = h("div");
  return items.length ? [body, gradually(body, items, (build) => build())] : [h("p", {}, "No source to show.")];
}

function passesView() {
  const most = Math.max(...data.passes.map(([, hits, skips]) => hits + skips));
  const bar = (className, n) => h("i", { className, style: `width: ${(100 * n) / most}%` });
  const line = ([name, hits, skips]) => {
    const onclick = () => (($("pass").value = name), render("remarks"));
    const bars = h("div", { className: "bar" }, bar("applied", hits), bar("skipped", skips));
    const cells = [cell("", name), cell("number", number(hits)), cell("number", number(skips)), cell("", bars)];
    return h("tr", { tabIndex: 0, onclick }, cells);
  };
  return [table(["pass", "applied", "skipped", ""], h("tbody", {}, data.passes.map(line)))];
}

// The text is built when it is opened.
function folded(label, text, open = false) {
  const details = h("details", { open }, h("summary", {}, label));
  const fill = () => details.open && details.children.length === 1 && details.append(h("pre", {}, text()));
  details.ontoggle = fill;
  fill();
  return details;
}

function factsView() {
  const symbol = (x) => {
    const range = [x.lowest, x.name, x.highest].filter((part) => part !== undefined).join(" ≤ ");
    return h("tr", {}, [x.name, x.means, range, x.traced, x.bound_by].map((text) => cell("mono", text)));
  };
  const listed = (x) => `${x.name}: ${x.value ?? ""} = ${x.op}(${x.args ?? ""})` + (x.facts ? `  # ${x.facts.join(", ")}` : "");
  const body = h("div");
  const more = gradually(body, graphs, (graph) => [
    h("h3", {}, [graph.name, graph.test, graph.contract && `contract "${graph.contract}"`].filter(Boolean).join(" · ")),
    graph.symbols ? table(["symbol", "is", "range", "traced at", "read from"], h("tbody", {}, graph.symbols.map(symbol))) : "",
    h("div", { className: "lists" },
      graph.premises && folded("Other premises", () => graph.premises.join("\n")),
      folded("Nodes that are left", () => (graph.nodes ?? []).filter((x) => !x.removed).map(listed).join("\n"))),
  ]);
  return [body, more];
}

function unlockBox(remark, label) {
  const copy = h("button", {}, "Copy");
  copy.onclick = () => navigator.clipboard.writeText(remark.unlock).then(() => (copy.textContent = "Copied"));
  const line = h("div", {}, h("code", {}, remark.unlock), h("small", {}, remark.unlock_at));
  return h("div", { className: "unlock" }, label && h("b", {}, label), line, copy);
}

function choose(row, position = 0) {
  state.chosen = row;
  const { graph, remark, node } = entryOf(row.entries[position]);
  const code = sources.get(node.file)?.[node.line]?.trim(), asked = graph.obligations?.[remark.obligation];
  const repeat = (entry, k) => new Option([entryOf(entry).node.name, entryOf(entry).node.module].join("  "), k, false, k === position);
  const repeats = row.entries.length > 1 && h("select", { onchange: (e) => choose(row, +e.target.value) }, row.entries.map(repeat));
  const fields = {
    [remark.outcome === APPLIED ? "Proved" : "Why"]: remark.reason,
    "Part that failed": remark.part,
    "Smallest witness": remark.witness && h("code", {}, remark.witness),
    "Holds if": !remark.unlock && remark.condition && h("code", {}, remark.condition),
    [`${row.entries.length} repeats`]: repeats,
  };
  const figure = (label, nodes, tone) => nodes && h("figure", {}, h("figcaption", {}, label), picture(nodes, tone));
  const parts = [
    h("h2", {}, `${remark.pass_name} at ${node.name}`, badge(row)),
    h("p", { className: "faint" }, [sourceOf(node), node.module, graph.name, graph.test].filter(Boolean).join(" · ")),
    code && h("pre", {}, code),
    h("dl", {}, Object.entries(fields).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []))),
    remark.unlock && unlockBox(remark),
    h("div", { className: "pictures" },
      figure("Before", remark.before, "skipped"),
      figure(row.tone === "applied" ? "After" : "Proposed", remark.after, "applied")),
    asked && folded("Obligation", () => asked.text, true),
    asked && folded("SMT-LIB", () => asked.smtlib),
  ];
  $("detail").replaceChildren(...parts.filter(Boolean));
}

function render(tab = state.tab) {
  state.tab = tab;
  const shown = visible();
  for (const button of $("tabs").children) button.setAttribute("aria-current", button.dataset.tab === tab);
  $("filters").hidden = tab === "passes" || tab === "facts";
  $("count").textContent = counted(size(shown), "remark");
  if (shown.length && !shown.includes(state.chosen)) choose(shown[0]);
  const view = { remarks: remarksView, source: sourceView, passes: passesView, facts: factsView }[tab];
  $("view").replaceChildren(...view(shown));
  $("view").scrollTop = 0;
}

function start() {
  const total = (className, value, label) => h("span", { className }, h("b", {}, value), label);
  const nodes = ["nodes_before", "nodes_after"].map((field) => number(sum(graphs, (graph) => graph[field])));
  $("totals").append(
    total("applied", number(sum(data.passes, (pass) => pass[1])), "applied"),
    total("skipped", number(sum(data.passes, (pass) => pass[2])), "skipped"),
    total("", nodes.join(" → "), "nodes"),
    total("", number(graphs.length), graphs.length === 1 ? "graph" : "graphs"),
  );
  Object.assign($("failure"), { textContent: data.record.failure, hidden: !data.record.failure });
  for (const { gain, rows: [first] } of data.unlocks.slice(0, BATCH)) {
    const box = unlockBox(rows[first].remark, `Unlocks ${counted(gain, "fold")}`);
    box.onclick = () => (($("search").value = rows[first].remark.unlock), render("remarks"));
    $("unlocks").append(box);
  }
  const options = (field) => [...new Set(rows.map((row) => row.remark[field]))].sort().map((name) => new Option(name));
  $("pass").append(new Option("All passes", ""), ...options("pass_name"));
  $("outcome").append(new Option("Applied and skipped", ""), new Option("Everything", "*"), ...options("outcome"));
  $("filters").oninput = () => render();
  $("tabs").onclick = (event) => event.target.dataset.tab && render(event.target.dataset.tab);
  render(["source", "passes", "facts"].find((tab) => location.hash === `#${tab}`));
}
start();
