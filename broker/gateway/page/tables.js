import { byId, meter, show, table, text } from "./dom.js";
import { bytesCell, bytesText, clock, exact, nameOf, percent, rowsCell, shape, silence, span } from "./format.js";

const endedAtFirst = 10;
export const kindOf = (x) => (x.stored ? "stored" : "live");
export const activity = (e) => ({ sink: "write", source: "read" })[e.role] ?? "live";

const link = (choice) => text({ tag: "a", href: `#${new URLSearchParams(choice)}`, children: [choice.exchange] });

export function showTables(status, allEnded) {
  showRunning(status);
  showEnded(status.ended ?? [], allEnded);
  showStored(status);
  showNodes(status.nodes);
}

function showRunning({ exchanges, chosen, alone }) {
  table("running", ["Exchange", "Diagnosis", "Way", "Shape", "Rows", "Rows/s", "Bytes/s", "Held", "Blocked", "Starved", "Skew"],
    exchanges.map((x, i) => ({
      key: `${kindOf(x)} ${JSON.stringify([x.query, x.id])}`,
      class: i === chosen ? "chosen" : undefined,
      cells: [
        link({ exchange: nameOf(x), kind: kindOf(x) }),
        { class: x.findings.length ? "broken" : "", children: [x.findings.map((f) => f.kind.replaceAll("-", " ")).join(", ") || (x.waiting ? "a reader waits" : "healthy")] },
        x.continuous ? "continuous" : x.ways?.join(" + ") ?? kindOf(x), shape(x), rowsCell(x.rows), rowsCell(x.rows_per_second), bytesCell(x.bytes_per_second),
        bytesCell(x.held), percent(x.blocked_share), percent(x.starved_share), x.skew.toFixed(1),
      ],
    })), alone ? "None is running on the gateway itself." : "None is running.");
}

function showEnded(ended, all) {
  table("ended", ["Exchange", "Outcome", "Kind", "Shape", "Rows", "Ended", "Took", "Cause"],
    ended.slice(0, all ? Infinity : endedAtFirst).map((e) => ({
      key: `${activity(e)} ${e.began} ${nameOf(e)}`,
      cells: [
        link({ exchange: nameOf(e), kind: kindOf(e), began: e.began }), { class: e.cause ? "broken" : "", children: [e.outcome] },
        activity(e), shape(e), rowsCell(e.rows), clock(e.ended), span(new Date(e.ended) - new Date(e.began)), text(e.cause),
      ],
    })), "None is known to have ended.");
  byId("more").hidden = ended.length <= endedAtFirst;
  show(byId("more"), [all ? `Show the last ${endedAtFirst}` : `Show all ${ended.length}`]);
}

function showStored(status) {
  table("stored", ["Exchange", "State", "Committed", "Copies", "Partitions", "Rows", "Size"],
    status.stored.map((s) => ({ key: s.name, cells: [link({ exchange: s.name, kind: "stored" }), ...storedCells(s)] })),
    status.stored_error ?? "None is stored.");
  const { store_error: error, servers, servers_up: up, missing_servers: missing } = status;
  const share = servers ? `Servers up: ${up ?? 0} of ${servers}.` : "";
  byId("servers").className = error || missing ? "broken" : "quiet";
  show(byId("servers"), [error ? `The store does not work: ${error}` : missing ? `${share} Missing: ${missing.join(", ")}.` : share]);
}

function storedCells(s) {
  if (s.error) return [text(s.error, true), "", "", "", "", ""];
  return [
    s.state, ["complete", "incomplete"].includes(s.state) ? `${s.producers - s.pending} of ${s.producers}` : "",
    { class: s.copies < s.replicas ? "broken" : "", children: [`${s.copies} of ${s.replicas}`] },
    s.partitions, rowsCell(s.rows), bytesCell(s.bytes),
  ];
}

// A node that only its peers know has no limit.
function memory({ used, limit }) {
  return limit ? meter(used / limit, { children: [`${bytesText(used)} of ${bytesText(limit)}`], title: `${exact(used)} of ${exact(limit)} bytes` }) : "";
}

// One with no name and nothing to do is a gateway, or a command that is only looking.
function showNodes(nodes) {
  const shown = nodes.filter((n) => n.name || n.sinks + n.sources > 0).sort((a, b) => !a.silent_ns - !b.silent_ns);
  table("nodes", ["Node", "State", "Sinks", "Sources", "Send memory", "Receive memory", "Rejected frames"],
    shown.map((n, i) => ({
      key: n.name ? `named ${n.name}` : i,
      cells: [text(n.name || "(unnamed)"), n.silent_ns ? text(silence(n), true) : "up", n.sinks, n.sources, memory(n.send), memory(n.receive), n.rejected],
    })), "None is at work.");
}
