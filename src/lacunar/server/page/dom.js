// Building the page. Titles, ids and attributes are users' text: they enter as text nodes alone.

export const byId = (id) => document.getElementById(id);

/** Make an element. Children that are false or null are left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const grouped = (number) => number.toLocaleString("en", { maximumFractionDigits: 3 });
export const counted = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const dated = (seconds) =>
  new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");

/** Titles are not unique, so whatever stands for an item by itself has its id too. */
export const fullName = ({ item, title }) => (title ? `${title} #${item}` : String(item));

/** An item's name, id and attributes, and then anything else. */
export function itemLine({ item, title, attributes }, ...rest) {
  const spelled = (value) => (value === true ? "yes" : value === false ? "no" : String(value));
  const squeezed = (text) => String(text).replace(/\s/g, "");
  const facts = Object.entries(attributes ?? {})
    .filter(([, value]) => value !== null && squeezed(value) !== squeezed(title))
    .map(([name, value]) => [name, spelled(value)])
    .map(([name, text]) => `${name}: ${text.length > 80 ? `${text.slice(0, 80)}…` : text}`);
  const name = element("div", {}, element("bdi", { className: "name" }, title || String(item)));
  if (title) name.append(" ", element("bdi", { className: "id" }, `#${item}`));
  if (facts.length) name.append(element("p", { className: "attributes" }, facts.join(" · ")));
  const line = element("li", { className: "line" }, name, ...rest);
  line.dataset.item = item;
  return line;
}

/** Replace a list's lines, and keep the focus: on its item, else at its place, else on `spare`. */
export function redraw(list, lines, spare) {
  const controls = (line) => [...(line?.querySelectorAll("button, summary") ?? [])];
  const before = [...list.children];
  const place = before.findIndex((line) => line.contains(document.activeElement));
  const position = controls(before[place]).indexOf(document.activeElement);
  list.replaceChildren(...lines);
  if (place < 0) return;
  const isSame = (line) => line.dataset.item === before[place].dataset.item;
  const heirs = controls(lines.find(isSame) ?? lines[Math.min(place, lines.length - 1)]);
  (heirs[position] ?? heirs[0] ?? spare).focus({ preventScroll: true });
}

/** Add the next page of a list. The focus goes to it, since the button for more may vanish. */
export function extend(list, lines) {
  list.append(...lines);
  if (lines.length) Object.assign(lines[0], { tabIndex: -1 }).focus();
}

/** The tab's own storage. A browser may deny it, and then a reload forgets. */
export const kept = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(`${location.pathname} ${key}`));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      sessionStorage.setItem(`${location.pathname} ${key}`, JSON.stringify(value));
    } catch {}
  },
  clear() {
    try {
      const isOwn = (key) => key.startsWith(`${location.pathname} `);
      for (const key of Object.keys(sessionStorage).filter(isOwn)) sessionStorage.removeItem(key);
    } catch {}
  },
};
