// The exchange in detail: while it runs, once it has ended, and as the store has it.
import { drawHistory } from "./history.js";
import { byId, meter, show, table, text } from "./dom.js";
import { bytesText, clock, nameOf, rowsCell, rowsText, sentence, shape, silence, span } from "./format.js";
import { drawGrid } from "./grid.js";
import { activity, kindOf } from "./tables.js";

// showDetail takes the choice in the address: an exchange's name, its kind, and when an ended run of it began.
export function showDetail(status, { exchange, kind, began }) {
  const running = began ? undefined : status.exchanges[status.chosen], stored = status.detail;
  const name = exchange ?? (running && nameOf(running));
  const ended = running ? undefined : status.ended?.find((e) => nameOf(e) === name && (kind ?? kindOf(e)) === kindOf(e) && (began ?? e.began) === e.began);
  byId("detail").hidden = name === undefined;
  if (name === undefined) return;

  show(byId("name"), [name]);
  byId("unchoose").hidden = exchange === undefined;
  show(byId("facts"), [facts(running, ended, stored).filter(Boolean).join(" · ")]);
  show(byId("findings"), notes(running, ended, stored).map((note) => ({ tag: "li", ...note })));
  byId("charts").hidden = !running?.channels;
  if (running?.channels) {
    drawGrid(running);
    drawHistory(running);
  }
  byId("in-store").hidden = !stored || Boolean(stored.error);
  if (stored) showStored(stored);
}

function facts(running, ended, stored) {
  const inStore = stored && !stored.error && `${stored.state}, with ${rowsText(stored.rows)} rows ${stored.state === "continuous" ? "retained" : "committed"} in ${bytesText(stored.bytes)}`;
  if (running?.channels) {
    return [
      shape(running), `route: ${running.route || "direct"}`, inStore || `way: ${running.ways.join(" + ")}`, `${rowsText(running.rows)} rows moved`,
      `${bytesText(running.bytes_per_second)}/s over the last ${span(running.window_ns / 1e6)}`,
      running.skew > 0 && `the largest partition is ${running.skew.toFixed(1)} times the mean`,
    ];
  }
  if (stored) return [shape(stored), inStore];
  return ended ? [shape(ended), kindOf(ended)] : [];
}

function notes(running, ended, stored) {
  if (running?.findings.length) {
    return running.findings.map((f) => ({ key: f.kind, class: "bad", children: withCommands(sentence(f.text), nameOf(running)) }));
  }
  if (running) return [{ children: [running.waiting ? "A reader waits for it to be ready." : "Nothing holds it back."] }];
  if (stored?.error) return [{ class: "bad", children: [`It cannot be read: ${stored.error}`] }];
  if (ended) return [{ class: ended.cause ? "bad" : undefined, children: [describeEnding(ended)] }];
  return stored ? [] : [{ children: ["No exchange of this name is running or stored, or is known to have ended."] }];
}

function describeEnding(e) {
  const what = { live: "It", write: "A write", read: "A read" }[activity(e)], outcome = e.outcome === "unconfirmed" ? "ended unconfirmed" : e.outcome;
  const when = `at ${clock(e.ended)}, after ${span(new Date(e.ended) - new Date(e.began))} and ${rowsText(e.rows)} rows`;
  return `${what} ${outcome} ${when}${e.cause ? `: ${e.cause}` : ""}.`;
}

// withCommands sets what is between backticks as code, unless the name has one of its own.
function withCommands(advice, name) {
  return name.includes("`") ? [advice] : advice.split("`").map((part, i) => (i % 2 ? { tag: "code", children: [part] } : part));
}

function showStored({ state, writers, readers, named_readers: named, partition_rows: rows }) {
  const continuous = state === "continuous";
  table("writers", ["Producer", "State", "Rows this run", ...(continuous ? ["Last commit", "Position"] : [])], writers.map((w) => ({
    key: w.first,
    cells: [
      w.first === w.last ? w.first : `${w.first}-${w.last}`, text(w.silent_ns ? silence(w) : w.state, w.state === "silent"), w.rows === undefined ? "" : rowsCell(w.rows),
      ...(continuous ? [w.commit?.time ? clock(w.commit.time) : "none", text(w.commit?.position)] : []),
    ],
  })), "None is running.");
  table("readers", ["Partition", "State", "Rows read", ...(continuous ? [] : ["Lag, in rows"])], readers.map((r) => ({
    cells: [r.partition, r.silent_ns ? text(silence(r), true) : text("reading"), rowsCell(r.rows), ...(continuous ? [] : [rowsCell(r.lag)])],
  })), "None is reading.");
  byId("in-store").classList.toggle("continuous", continuous);
  table("named", ["Name", "Partitions", "Lag, in rows", "Missed", "Saved"], (named ?? []).map((r) => ({
    key: r.name,
    cells: [text(r.name), `${r.partitions.length} of ${rows.length}`, rowsCell(r.lag), { ...rowsCell(r.missed), class: r.missed ? "broken" : undefined }, clock(r.saved)],
  })), "None has saved a cursor.");
  const most = rows.reduce((a, b) => Math.max(a, b), 1);
  table("partitions", ["Partition", "Rows"], rows.map((n, i) => ({ cells: [i, meter(n / most, rowsCell(n))] })), "They are not known yet.");
}
