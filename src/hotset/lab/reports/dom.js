// Text from logs only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const DRAWN = ["svg", "g", "line", "polyline", "rect", "circle", "text", "title"];

function make(tag, attributes = {}, ...children) {
  const space = DRAWN.includes(tag) ? "2000/svg" : "1999/xhtml";
  const node = document.createElementNS(`http://www.w3.org/${space}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
