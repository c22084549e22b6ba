const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const count = (n) => compact.format(n);
export const exact = (n) => full.format(n);
export const percent = (part) => `${Math.round(100 * part)}%`;
export const nameOf = (x) => (x.query ? `${x.query}/${x.id}` : x.id);
export const shape = (x) => `${x.producers || "?"} × ${x.partitions || "?"}`;
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function span(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

// clock gives the date too, unless that is today.
export function clock(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

export const silence = (of) => `silent for ${span(of.silent_ns / 1e6)}, to be given up in ${span((of.give_up_in_ns ?? 0) / 1e6)}`;

// Figures are rounded unless the user asks otherwise. Each has its exact value as its title.
const wantsExact = () => document.getElementById("exact").checked;
export const rowsText = (n) => (wantsExact() ? exact(n) : count(n));
export const bytesText = (n) => (wantsExact() ? `${exact(n)} B` : bytes(n));
export const rowsCell = (n) => ({ children: [rowsText(n)], title: exact(n) });
export const bytesCell = (n) => ({ children: [bytesText(n)], title: `${exact(n)} bytes` });
