// Names come from users. They reach the page only as text nodes, never as markup.
import { drawGrid, drawHistory } from "./charts.js";
import { bytes, count, percent } from "./format.js";

const byId = (id) => document.getElementById(id);
const nameOf = (x) => (x.query ? `${x.query}/${x.id}` : x.id);
const histories = new Map(); // by name: the times and rates seen

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fill(id, headings, rows, otherwise) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const lines = rows.map((cells) => line("td", cells));
  byId(id).replaceChildren(...(rows.length ? [line("th", headings), ...lines] : [line("td", [otherwise])]));
}

function memory({ used, limit }) {
  return element("span", {}, element("meter", { value: used / limit }), `${bytes(used)} of ${bytes(limit)}`);
}

function showTables(status) {
  fill("running", ["Exchange", "Kind", "Shape", "Rows", "Rows/s", "Bytes/s", "Held", "Blocked", "Starved", "Skew", "Diagnosis"],
    status.exchanges.map((x) => [
      element("a", { href: `#${new URLSearchParams({ exchange: nameOf(x) })}` }, nameOf(x)),
      x.stored ? "stored" : "live", `${x.producers} × ${x.partitions}`, count(x.rows), count(x.rows_per_second),
      bytes(x.bytes_per_second), bytes(x.held), percent(x.blocked_share), percent(x.starved_share), x.skew.toFixed(1),
      [...new Set(x.findings.map((f) => f.kind.replaceAll("-", " ")))].join(", ") || "healthy",
    ]), "None is running.");
  fill("nodes", ["Node", "Sinks", "Sources", "Send memory", "Receive memory", "Rejected frames"],
    status.nodes.map((n) => [n.name || "(unnamed)", n.sinks, n.sources, memory(n.send), memory(n.receive), n.rejected]), "None answers.");
  fill("stored", ["Exchange", "State", "Committed", "Copies", "Partitions", "Rows", "Size"],
    status.stored.map(storedCells), status.stored_error ?? "None is stored.");
  Object.assign(byId("servers"), describeServers(status));
}

function storedCells(s) {
  if (s.error) return [s.name, element("span", { className: "broken" }, s.error), "", "", "", "", ""];
  return [
    s.name, !s.producers ? "open" : s.pending ? "incomplete" : "complete", `${s.producers - s.pending} of ${s.producers}`,
    element("span", { className: s.copies < s.replicas ? "broken" : "" }, `${s.copies} of ${s.replicas}`),
    s.partitions, count(s.rows), bytes(s.bytes),
  ];
}

function describeServers({ store_error: error, servers, servers_up: up, missing_servers: missing }) {
  if (error) return { className: "broken", textContent: `The store does not work: ${error}` };
  const share = servers ? `Servers up: ${up ?? 0} of ${servers}.` : "";
  if (missing) return { className: "broken", textContent: `${share} Missing: ${missing.join(", ")}.` };
  return { className: "quiet", textContent: share };
}

function showDetail(x) {
  byId("detail").hidden = !x;
  if (!x) return;
  byId("name").textContent = nameOf(x);
  byId("facts").textContent = [
    `${x.producers} × ${x.partitions}`, x.route || "direct", `${count(x.rows)} rows`,
    `${bytes(x.bytes_per_second)}/s`, `the largest partition is ${x.skew.toFixed(1)} times the mean`,
  ].join(" · ");
  const findings = x.findings.map((f) => element("li", {}, f.text[0].toUpperCase() + f.text.slice(1) + "."));
  byId("findings").replaceChildren(...(findings.length ? findings : [element("li", { className: "healthy" }, "Nothing holds it back.")]));
  drawGrid(byId("grid"), x, byId("cell"));
  drawHistory(byId("history"), histories.get(nameOf(x)));
}

function remember(exchanges) {
  const earlier = new Map(histories);
  histories.clear();
  for (const x of exchanges) {
    histories.set(nameOf(x), [...(earlier.get(nameOf(x)) ?? []).slice(-120), { at: Date.now(), rate: x.bytes_per_second }]);
  }
}

// The server takes up to a second to answer, which sets the pace.
async function refresh() {
  let pause = 250;
  try {
    const response = await fetch(new URL(`status.json?${location.hash.slice(1)}`, location.origin + location.pathname));
    if (!response.ok) throw new Error(await response.text());
    const status = await response.json();
    remember(status.exchanges);
    showDetail(status.exchanges.find((x) => x.channels));
    showTables(status);
    Object.assign(byId("state"), { className: "", textContent: `As of ${new Date().toLocaleTimeString()}` });
  } catch (error) {
    Object.assign(byId("state"), { className: "broken", textContent: `These numbers are old: ${error.message}` });
    pause = 2000;
  }
  setTimeout(refresh, pause);
}

addEventListener("hashchange", () => scrollTo(0, 0));
refresh();
