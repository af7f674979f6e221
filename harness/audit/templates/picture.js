// Draws a few nodes as boxes, each below its inputs. A node with no op is one that the rewrite only reads.
function picture(nodes, tone) {
  const LETTER = 6.65, HEIGHT = 38, STEP = 62, GAP = 12, LONGEST = 64;
  const draw = (tag, attributes, ...children) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  };
  const cut = (text) => (text.length > LONGEST ? text.slice(0, LONGEST - 1) + "…" : text);

  const boxes = new Map();
  for (const node of nodes) {
    const inputs = (node.inputs ?? []).map((name) => boxes.get(name)).filter(Boolean);
    const lines = [node.op ? `${node.op}(${node.args ?? ""})` : node.name, node.value ?? ""].map(cut);
    const width = Math.max(...lines.map((line) => line.length)) * LETTER + 18;
    boxes.set(node.name, { node, inputs, lines, width, level: Math.max(-1, ...inputs.map((box) => box.level)) + 1 });
  }
  const all = [...boxes.values()];
  for (const box of all.toReversed()) {
    const users = all.filter((user) => user.inputs.includes(box));
    if (users.length) box.level = Math.min(...users.map((user) => user.level)) - 1;
  }
  const levels = [...Map.groupBy(all, (box) => box.level).values()];
  const span = (level) => level.reduce((sum, box) => sum + box.width + GAP, -GAP);
  const width = Math.max(0, ...levels.map(span)) + 2;
  for (const level of levels) {
    let left = (width - span(level)) / 2;
    for (const box of level) {
      [box.x, box.y] = [left + box.width / 2, box.level * STEP + 1];
      left += box.width + GAP;
    }
  }

  const edges = all.flatMap((to) =>
    to.inputs.map((from, k) => {
      const x = to.x + (k - (to.inputs.length - 1) / 2) * Math.min(16, to.width / to.inputs.length);
      const top = from.y + HEIGHT, middle = to.y - (STEP - HEIGHT) / 2;
      return draw("path", { d: `M${from.x} ${top}C${from.x} ${middle} ${x} ${middle - 6} ${x} ${to.y}m-3 -5l3 5l3 -5` });
    }),
  );
  const shapes = all.map(({ node, lines, x, y, width }) =>
    draw(
      "g",
      { class: node.op ? tone : "false" },
      draw("title", {}, `${node.name}: ${node.value ?? ""}` + (node.op ? ` = ${node.op}(${node.args ?? ""})` : "")),
      draw("rect", { x: x - width / 2, y, width, height: HEIGHT, rx: node.op ? 6 : 18 }),
      ...lines.map((line, k) => draw("text", { x, y: y + 16 + 14 * k }, line)),
    ),
  );
  return draw("svg", { width, height: Math.max(0, (levels.length - 1) * STEP + HEIGHT + 2), role: "img" }, ...edges, ...shapes);
}
