// The page is updated in place: an element lasts as long as what it shows, and so do the clicks,
// focus and selection in it. Names come from users, and reach the page only as text, never as markup.

export const byId = (id) => document.getElementById(id);

// A view is a string, or { tag, key, children, ...attributes }. Among its siblings, a view
// takes the element that had its key, or else its place.
const keys = new WeakMap();

export function show(parent, views) {
  const old = new Map([...parent.childNodes].map((node) => [keys.get(node), node]));
  const nodes = views.map((view, place) => {
    const key = `${view.tag ?? "text"} ${view.key ?? place}`;
    const node = old.get(key) ?? (view.tag ? document.createElement(view.tag) : document.createTextNode(""));
    old.delete(key);
    keys.set(node, key);
    update(node, view);
    return node;
  });
  for (const node of old.values()) node.remove();
  arrange(parent, nodes);
}

function update(node, view) {
  if (!view.tag) {
    if (node.data !== String(view)) node.data = view;
    return;
  }
  const { tag, key, children = [], ...attributes } = view;
  for (const name of node.getAttributeNames()) {
    if (attributes[name] === undefined) node.removeAttribute(name);
  }
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  }
  show(node, children);
}

// arrange puts nodes in order. Moving one would end the focus or selection in it, so the others move around that.
function arrange(parent, nodes) {
  const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && inUse(node) && isAfter(node, next))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const isAfter = (node, other) => other && other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;

// table shows rows of { key, cells }, or else one line of text. A cell is a string, or a view with no tag.
export function table(id, headings, rows, otherwise) {
  const cell = (content, i) => ({ tag: "td", "data-heading": headings[i], ...(typeof content === "object" ? content : { children: content === "" ? [] : [content] }) });
  const lines = rows.map(({ cells, ...row }) => ({ tag: "tr", ...row, children: cells.map(cell) }));
  const head = { tag: "thead", children: [{ tag: "tr", children: headings.map((text) => ({ tag: "th", scope: "col", children: [text] })) }] };
  const none = { tag: "tr", children: [{ tag: "td", class: "text quiet", children: [otherwise] }] };
  show(byId(id), rows.length ? [head, { tag: "tbody", key: "rows", children: lines }] : [{ tag: "tbody", key: "none", children: [none] }]);
}

// text is a cell that may be long, and may be an alarm.
export const text = (content, broken = false) => ({ class: broken ? "text broken" : "text", children: content ? [content] : [] });

export const meter = (part, label) => ({ ...label, children: [{ tag: "meter", value: part || 0, "aria-hidden": true }, ...label.children] });
