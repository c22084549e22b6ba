// Drawing on a canvas, in the colours of the style sheet.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// room returns the width that a chart may take.
export const room = () => document.getElementById("charts").clientWidth;

export function begin(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colours = Object.fromEntries(["ink", "quiet", "faint", "calm", "blocked", "starved", "link"].map((name) => [name, colour(name)]));
  return Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", colours });
}

export function box(pen, name, x, y, width, height) {
  pen.fillStyle = pen.colours[name];
  pen.fillRect(x, y, width, height);
}

export function write(pen, name, text, x, y, textAlign = "center") {
  Object.assign(pen, { fillStyle: pen.colours[name], textAlign }).fillText(text, x, y);
}

export function stroke(pen, name, lineWidth) {
  Object.assign(pen, { strokeStyle: pen.colours[name], lineWidth }).stroke();
}
