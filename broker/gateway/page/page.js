// Asks the gateway for figures, again and again, and says when they have stopped coming.
import { showDetail } from "./detail.js";
import { byId, show } from "./dom.js";
import { clock, span } from "./format.js";
import { remember } from "./history.js";
import { showTables } from "./tables.js";

// The gateway has new figures each second, and answers within 3 s even if it has none.
const staleAfter = 3500, giveUpAfter = 6000;

const choice = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const opened = Date.now();
let latest; // the last answer, and the choice that it was for
let asOf; // the time of its figures, if it has any
let trouble = ""; // why there are no later ones
let request = new AbortController();
let pressed = false, allEnded = false;

// While a button of the pointer is down nothing changes, so that a click lands on what was pressed.
function render() {
  if (!latest || !asOf || pressed) return;
  const { status } = latest;
  byId("alone").hidden = !status.alone;
  byId("welcome").hidden = status.alone || status.exchanges.length + status.stored.length > 0 || Boolean(status.ended);
  showDetail(status, latest.choice);
  showTables(status, allEnded);
}

function showAge() {
  const since = asOf ?? opened, stale = Date.now() - since > staleAfter;
  if (asOf) show(byId("state"), [`As of ${clock(asOf)}`]);
  byId("stale").hidden = !stale;
  document.body.classList.toggle("stale", stale);
  show(byId("stale-since"), stale ? [asOf ? `These figures are stale, since ${clock(since)}.` : "There are no figures yet."] : []);
  show(byId("stale-why"), stale ? [`For ${span(Date.now() - since)}: ${trouble || "the server does not answer"}.`] : []);
}

async function ask(seen) {
  request = new AbortController();
  const chosen = choice(), url = new URL(`status.json?${new URLSearchParams({ ...chosen, seen })}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.any([request.signal, AbortSignal.timeout(giveUpAfter)]) });
  if (!response.ok) throw new Error((await response.text()).trim());
  const status = await response.json();
  remember(status.exchanges);
  latest = { status, choice: chosen };
  trouble = status.survey_error ?? (status.number === seen ? "the nodes do not answer the gateway" : "");
  if (status.age_ns >= 0) asOf = Date.now() - status.age_ns / 1e6;
  return status.number;
}

// The gateway holds a request back until it has figures that the page has not seen, which sets the pace.
async function follow() {
  for (let seen = 0; ; ) {
    try {
      seen = await ask(seen);
    } catch (error) {
      seen = 0;
      if (request.signal.aborted) continue; // the user has chosen another exchange
      trouble = { TimeoutError: "", TypeError: "the server cannot be reached" }[error.name] ?? error.message;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    render();
    showAge();
  }
}

addEventListener("hashchange", () => {
  request.abort();
  scrollTo(0, 0);
});
addEventListener("pointerdown", (event) => (pressed = event.button === 0));
for (const name of ["pointerup", "pointercancel", "dragend", "contextmenu", "blur"]) {
  addEventListener(name, () => {
    pressed = false;
    setTimeout(render); // after the click
  });
}
addEventListener("resize", render);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
byId("exact").addEventListener("change", render);
byId("more").addEventListener("click", () => {
  allEnded = !allEnded;
  render();
});
setInterval(showAge, 500);
follow();
