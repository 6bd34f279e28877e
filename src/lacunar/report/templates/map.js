// Draws each chart of `report/chart.py` as SVG. Users' text enters only through textContent.

const MUTED = "#616e7c", RULE = "#cbd2d9", INK = "#1f2933";
const MARGIN = {left: 54, right: 4, top: 6, bottom: 42};
const PRINT_WIDTH = 700, MOST_ZOOM = 4096;

// A name stands beside its dot if that is clearly the nearest, and otherwise has a line to it.
// The rule and its distances are those of `report/labelling.py`.
const BESIDE = 6, AWAY = [15, 24, 36, 52, 72, 100], CLEARLY = 5, DOT = 4.5, DETOUR = 30, TEXT_HEIGHT = 15;
const WAYS = [0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248].map(
  (degrees) => [Math.cos, Math.sin].map((f) => +f((-degrees * Math.PI) / 180).toFixed(9)),
);

const SHAPES = {
  circle: (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  triangle: (r) => `m0 ${-1.25 * r}l${1.125 * r} ${2 * r}h${-2.25 * r}z`,
  square: (r) => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`,
};

function add(parent, tag, attributes = {}, text = "") {
  const isDrawn = tag === "svg" || parent instanceof SVGElement;
  const element = document.createElementNS(`http://www.w3.org/${isDrawn ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const count = (n) => n.toLocaleString("en");
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‘’]/g, "'").toLowerCase();
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

// Boxes are [left, top, right, bottom], and lines [x, y, x, y].
const distance = (box, {x, y}) => Math.hypot(Math.max(box[0] - x, x - box[2], 0), Math.max(box[1] - y, y - box[3], 0));
const overlap = (a, b) => a[0] < b[2] + 1 && b[0] < a[2] + 1 && a[1] < b[3] + 1 && b[1] < a[3] + 1;

function cross(line, box) {
  let enters = 0, leaves = 1;
  for (let k = 0; k < 2; k++) {
    const step = line[k + 2] - line[k] + 1e-9, a = (box[k] - line[k]) / step, b = (box[k + 2] - line[k]) / step;
    enters = Math.max(enters, Math.min(a, b));
    leaves = Math.min(leaves, Math.max(a, b));
  }
  return enters <= leaves;
}

function placeLabels(named, drawn, frame, widthOf) {
  const placed = [], solid = drawn.filter((p) => p.isSolid).slice(0, 500);
  for (const point of named) {
    const width = widthOf(point) + 2, apart = (p) => Math.max(Math.abs(p.x - point.x), Math.abs(p.y - point.y));
    const others = named.filter((p) => apart(p) > 0);
    const rivals = drawn.filter((p) => Math.abs(p.y - point.y) < 40 && Math.abs(p.x - point.x) < width + 20 && apart(p) > 0);
    let best = {cost: Infinity};
    for (const gap of [BESIDE, ...AWAY]) {
      for (const [dx, dy] of gap < best.cost ? WAYS : []) {
        const x = point.x + gap * dx, y = point.y + gap * dy;
        const left = x + ((Math.sign(dx) - 1) * width) / 2, top = y + ((Math.sign(dy) - 1) * TEXT_HEIGHT) / 2;
        const box = [left, top, left + width, top + TEXT_HEIGHT], line = gap > BESIDE && [point.x, point.y, x, y];
        if (box[0] < frame[0] || box[1] < frame[1] || box[2] > frame[2] || box[3] > frame[3]) continue;
        if (placed.some((l) => overlap(box, l.box) || (l.line && cross(l.line, box)) || (line && cross(line, l.box)))) continue;
        if (others.some((p) => distance(box, p) <= DOT + 2)) continue;
        if (!line && rivals.some((p) => distance(box, p) <= BESIDE + CLEARLY)) continue;
        const grazes = (p) => apart(p) > DOT && cross(line, [p.x - 3, p.y - 3, p.x + 3, p.y + 3]);
        const isMisleading = line && (others.some(grazes) || solid.some(grazes));
        const cost = gap + DETOUR * (3 * isMisleading + solid.filter((p) => distance(box, p) < DOT).length);
        if (cost < best.cost) best = {point, box, line, cost};
      }
    }
    if (best.point) placed.push(best);
  }
  return placed;
}

function ticks(low, high, n) {
  const rough = (high - low) / n, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((k) => k * power >= rough), first = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, k) => +((first + k) * step).toPrecision(10));
}

class FactorMap {
  axes = [0, 1];
  view = null; // The centre and the zoom, or null for the whole map.
  found = null;

  constructor(root, chart) {
    Object.assign(this, {root, chart});
    this.clouds = chart.clouds.map((cloud) => {
      const hollow = new Set(cloud.hollow);
      return cloud.names.map((name, i) => ({
        cloud, i, name, isHollow: hollow.has(i),
        colour: cloud.groups ? chart.colours[cloud.groups[i]] : cloud.colour,
      }));
    });
    this.ruler = document.createElement("canvas").getContext("2d");
    this.addControls();
    this.listen();
    this.chooseAxes();
    new ResizeObserver(() => root.clientWidth === this.width || this.redraw()).observe(root);
    // A map of a few points is kept low enough to share a sheet with the findings.
    addEventListener("beforeprint", () => this.draw(PRINT_WIDTH, this.clouds.flat().length > 60 ? 580 : 440));
    addEventListener("afterprint", () => this.draw());
  }

  addControls() {
    const {root, chart} = this, controls = add(root, "div", {class: "controls"});
    const input = add(controls, "input", {type: "search", placeholder: "Find a name", "aria-label": "Find a name"});
    input.oninput = () => this.search(input.value);
    this.menus = (chart.axes.length > 2 ? ["Across", "Up"] : []).map((name, k) => {
      const menu = add(add(controls, "label", {}, `${name} `), "select", {"aria-label": name});
      for (const title of chart.axes) add(menu, "option", {}, title.split(" (")[0]);
      menu.onchange = () => {
        const chosen = menu.selectedIndex;
        if (chosen === this.axes[1 - k]) this.axes[1 - k] = this.axes[k];
        this.axes[k] = chosen;
        this.chooseAxes();
      };
      return menu;
    });
    const buttons = add(controls, "span");
    const button = (text, name, action) => {
      buttons.append(" ");
      return Object.assign(add(buttons, "button", {type: "button", "aria-label": name}, text), {onclick: action});
    };
    button("+", "Zoom in", () => this.move(2));
    button("−", "Zoom out", () => this.move(0.5));
    this.reset = button("Reset", "Reset", () => {
      this.view = this.viewBeforeSearch = null;
      this.draw();
    });
    const key = add(root, "div", {class: "key"});
    for (const {name, shape, colour, is_hollow: isHollow} of chart.key) {
      const entry = add(key, "span");
      add(add(entry, "svg", {viewBox: "-6 -6 12 12"}), "path", {d: `M0 0${SHAPES[shape](4)}`, stroke: colour, fill: isHollow ? "white" : colour});
      entry.append(name);
    }
    const stage = add(root, "div", {class: "stage"});
    this.svg = add(stage, "svg", {role: "img", tabindex: 0, "aria-label": root.getAttribute("aria-label")});
    this.tip = add(stage, "div", {class: "tip", hidden: ""});
    this.status = add(root, "p", {class: "caption", role: "status"});
    add(root, "p", {class: "hint"}, matchMedia("(pointer: coarse)").matches
      ? "Tap a point for details. Use two fingers to zoom and move: more names appear."
      : "Point at a dot for details. Zoom with the buttons, or Ctrl and the wheel: more names appear. Drag to move.");
  }

  chooseAxes() {
    const {axes, chart} = this;
    this.menus.forEach((menu, k) => (menu.selectedIndex = axes[k]));
    this.low = [0, 0];
    this.high = [0, 0];
    for (const points of this.clouds) {
      for (const point of points) {
        const {cloud, i} = point;
        point.at = axes.map((axis) => cloud.at[axis][i] * chart.unit);
        point.importance = axes.reduce((sum, axis) => sum + cloud.pull[axis][i] ** 2, 0);
        point.isFaint = cloud.is_sparse && !point.importance;
        point.at.forEach((x, k) => {
          this.low[k] = Math.min(this.low[k], x);
          this.high[k] = Math.max(this.high[k], x);
        });
      }
      points.sort((a, b) => b.importance - a.importance || Math.hypot(...b.at) - Math.hypot(...a.at));
      // The leaders of each end of each axis come early, however weak that end is.
      points.forEach((point, rank) => (point.rank = rank));
      for (const [k, sign] of [[0, -1], [0, 1], [1, -1], [1, 1]]) {
        const pull = ({cloud, i, at}) => (sign * at[k] > 0) * cloud.pull[axes[k]][i];
        const leaders = points.filter(pull).sort((a, b) => pull(b) - pull(a)).slice(0, 10);
        leaders.forEach((point, rank) => (point.rank = Math.min(point.rank, 3 * rank)));
      }
      points.sort((a, b) => a.rank - b.rank);
    }
    this.view = this.viewBeforeSearch = null;
    this.draw();
  }

  search(text) {
    const query = folded(text.trim());
    if (!this.found) this.viewBeforeSearch = this.view;
    const matches = query ? this.clouds.flat().filter((p) => (p.key ??= folded(p.name)).includes(query)) : [];
    matches.sort((a, b) => (b.key === query) - (a.key === query));
    this.found = query ? new Set(matches) : null;
    this.view = this.viewBeforeSearch;
    this.draw();
    if (matches.length && !matches[0].isInView) {
      this.view = null;
      this.draw();
    }
  }

  // Zoom by `factor`, and bring what was at the pixel `from` to the pixel `to`.
  move(factor, from = this.middle, to = from) {
    const {centre, zoom} = this.view ?? this.whole, next = clamp(zoom * factor, 1, MOST_ZOOM);
    const shift = (k) => ((from[k] - this.middle[k]) / zoom - (to[k] - this.middle[k]) / next) / this.scales[k];
    const moved = centre.map((x, k) => clamp(x + shift(k), this.low[k], this.high[k]));
    this.view = this.viewBeforeSearch = next > 1 ? {centre: moved, zoom: next} : null;
    this.redraw();
  }

  listen() {
    const {svg} = this, pointers = new Map();
    const place = (event) => {
      const box = svg.getBoundingClientRect();
      return [event.clientX - box.x, event.clientY - box.y];
    };
    const grip = () => {
      const [a, b = a] = pointers.values();
      return {at: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], span: Math.hypot(a[0] - b[0], a[1] - b[1]) || 1};
    };
    let start = null;
    svg.onpointerdown = (event) => {
      if (event.button) return;
      pointers.set(event.pointerId, place(event));
      start = pointers.size === 1 ? place(event) : null;
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointermove = (event) => {
      const isTouch = event.pointerType === "touch";
      if (!pointers.has(event.pointerId)) return this.describe(place(event), 12);
      const before = grip();
      pointers.set(event.pointerId, place(event));
      // One finger is left to scroll the page.
      if (!isTouch || pointers.size > 1) this.move(grip().span / before.span, before.at, grip().at);
    };
    svg.onpointerup = (event) => {
      pointers.delete(event.pointerId);
      const [x, y] = place(event);
      if (start && Math.hypot(x - start[0], y - start[1]) < 10) this.describe([x, y], 22);
    };
    svg.onpointercancel = (event) => pointers.delete(event.pointerId);
    svg.onpointerleave = (event) => void (event.pointerType === "touch" || this.describe([0, 0], -1));
    svg.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), {passive: false});
    svg.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A pinch on a trackpad comes with Ctrl.
      event.preventDefault();
      this.move(2 ** clamp(-event.deltaY / 100, -0.7, 0.7), place(event));
    }, {passive: false});
    svg.onkeydown = (event) => {
      const step = {ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60]}[event.key];
      if (!step || !this.view) return;
      event.preventDefault();
      this.move(1, [0, 0], step);
    };
  }

  // Show the details of the point at a pixel. What was searched for or is named wins a close call.
  describe([x, y], reach) {
    let best = null, least = Infinity;
    for (const point of reach > 0 ? this.drawn : []) {
      const gap = Math.hypot(point.x - x, point.y - y);
      const cost = gap - (this.found?.has(point) ? 12 : point.isNamed ? 5 : 0);
      if (gap <= reach && cost < least) [best, least] = [point, cost];
    }
    if (reach > 0 && least > 0) best = this.labels.find((label) => !distance(label.box, {x, y}))?.point ?? best;
    const {tip, chart} = this;
    tip.hidden = !best;
    this.ring.setAttribute("d", best ? `M${best.x} ${best.y}${SHAPES.circle(8)}` : "");
    if (!best) return;
    const {cloud, i} = best, percent = (share) => (share && share < 0.001 ? "under 0.1%" : `${+(100 * share).toFixed(1)}%`);
    const lines = [best.name];
    if (cloud.groups?.[i] && cloud.shape !== "square") lines.push(`Cluster ${cloud.groups[i]}`);
    if (best.isHollow) lines.push("Supplementary: it did not shape the axes");
    if (cloud.mass) lines.push(`${percent(cloud.mass[i] / 1e5)} ${cloud.mass_of}`);
    this.axes.forEach((axis, k) => {
      const pull = cloud.pull[axis][i] / 1000;
      const part = cloud.is_sparse && !pull ? ", no weight" : cloud.contributes && !best.isHollow ? `, contributes ${percent(pull ** 2)}` : "";
      lines.push(`${chart.axes[axis].split(" (")[0]}: ${+best.at[k].toPrecision(3)}${part}`);
    });
    if (cloud.cos2) lines.push(`These axes show ${Math.min(100, cloud.cos2[this.axes[0]][i] + cloud.cos2[this.axes[1]][i])}% of what sets it apart`);
    tip.replaceChildren();
    for (const line of lines) add(tip, "div", {}, line);
    tip.style.left = 0;
    tip.style.left = `${clamp(best.x - tip.offsetWidth / 2, 0, this.width - tip.offsetWidth)}px`;
    tip.style.top = `${best.y > tip.offsetHeight + 16 ? best.y - tip.offsetHeight - 16 : best.y + 16}px`;
  }

  textOf({cloud, i, name}) {
    return cloud.short[+(this.width < 600)][i] ?? name;
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  draw(width = this.root.clientWidth, mostHeight = 640) {
    if (!width) return;
    const {svg, chart, low, high, found} = this;
    const spans = [0, 1].map((k) => high[k] - low[k] || 1), across = width - MARGIN.left - MARGIN.right;
    const tallest = Math.min(1.4 * across, mostHeight), up = Math.round(clamp(chart.is_equal ? (across * spans[1]) / spans[0] : 0, Math.min(460, tallest), tallest));
    const frame = [MARGIN.left, MARGIN.top, MARGIN.left + across, MARGIN.top + up];
    const fits = [(0.86 * across) / spans[0], (0.86 * up) / spans[1]];
    this.scales = [1, -1].map((sign, k) => sign * (chart.is_equal ? Math.min(...fits) : fits[k]));
    this.middle = [frame[0] + across / 2, frame[1] + up / 2];
    this.whole = {centre: [0, 1].map((k) => (low[k] + high[k]) / 2), zoom: 1};
    this.width = width;
    const {centre, zoom} = this.view ?? this.whole;
    const pixel = (value, k) => Math.round(10 * (this.middle[k] + (value - centre[k]) * zoom * this.scales[k])) / 10;
    const valueAt = (place, k) => centre[k] + (place - this.middle[k]) / zoom / this.scales[k];
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${frame[3] + MARGIN.bottom}`);
    svg.classList.toggle("zoomed", !!this.view);
    this.reset.disabled = !this.view;
    this.tip.hidden = true;
    this.drawAxes(frame, pixel, valueAt);

    const visible = this.clouds.map((points) => points.filter((point) => {
      const x = (point.x = pixel(point.at[0], 0)), y = (point.y = pixel(point.at[1], 1));
      point.isNamed = false;
      return (point.isInView = x >= frame[0] && x <= frame[2] && y >= frame[1] && y <= frame[3]);
    }));
    for (const points of visible) {
      for (const p of points) p.isSolid = p.cloud.is_sparse ? !p.isFaint : p.isHollow || points.length <= (p.cloud.groups ? 500 : p.cloud.is_named || visible.length === 1 ? 150 : 0);
    }
    const room = Math.round(12 + (across * up) / 7500), named = this.toName(visible, room);
    for (const point of named) point.isNamed = true;
    // Of the minor dots that fall on one spot, one is enough.
    this.drawn = visible.flatMap((points) => {
      const spots = new Set();
      return points.filter((p) => points.length < 2000 || p.isNamed || p.isSolid
        || spots.size < spots.add((found?.has(p) ? -1 : 1) * (4096 * (p.x >> 1) + (p.y >> 1))).size);
    });
    const weightOf = (point) => (found?.has(point) || point.cloud.shape === "square" ? "bold" : "normal");
    const family = getComputedStyle(svg).fontFamily;
    this.labels = placeLabels(named, this.drawn, frame, (point) => {
      this.ruler.font = `${weightOf(point)} 12px ${family}`;
      return this.ruler.measureText(this.textOf(point)).width;
    });
    for (const point of named) point.isNamed = false;
    for (const {point} of this.labels) point.isNamed = true;
    this.drawDots(new Map(visible.map((points) => [points[0]?.cloud, points.length])));
    for (const {point, box, line} of this.labels) {
      const label = add(svg, "g", {class: "label", "data-at": `${point.x} ${point.y}`, opacity: found?.size && !found.has(point) ? 0.45 : 1});
      if (line) add(label, "line", {x1: line[0], y1: line[1], x2: line[2], y2: line[3], stroke: point.colour, "stroke-width": 0.8});
      add(label, "rect", {x: box[0], y: box[1] + 1, width: box[2] - box[0], height: TEXT_HEIGHT - 1, fill: "white", "fill-opacity": 0.75});
      add(label, "text", {x: box[0] + 1, y: box[3] - 3.5, fill: point.colour, "font-weight": weightOf(point)}, this.textOf(point));
    }
    this.ring = add(svg, "path", {fill: "none", stroke: INK, "stroke-width": 1.5});
    this.status.textContent = this.inWords();
  }

  drawAxes(frame, pixel, valueAt) {
    const {svg} = this, [left, top, right, bottom] = frame, [x0, y0] = [pixel(0, 0), pixel(0, 1)];
    const zeros = (x0 > left && x0 < right ? `M${x0} ${top}V${bottom}` : "") + (y0 > top && y0 < bottom ? `M${left} ${y0}H${right}` : "");
    add(svg, "path", {d: `M${left} ${top}V${bottom}H${right}${zeros}`, fill: "none", stroke: RULE});
    const written = (value) => String(value).replace("-", "−");
    for (const value of ticks(valueAt(left, 0), valueAt(right - 16, 0), Math.max(4, (right - left) / 80))) {
      add(svg, "text", {class: "across", x: pixel(value, 0), y: bottom + 16, fill: MUTED, "text-anchor": "middle"}, written(value));
    }
    for (const value of ticks(valueAt(bottom, 1), valueAt(top, 1), (bottom - top) / 60)) {
      add(svg, "text", {class: "up", x: left - 4, y: pixel(value, 1), dy: 4, fill: MUTED, "text-anchor": "end"}, written(value));
    }
    const [first, second] = this.axes.map((axis) => this.chart.axes[axis]), look = {fill: INK, "text-anchor": "middle"};
    add(svg, "text", {x: this.middle[0], y: bottom + 36, ...look}, first);
    add(svg, "text", {transform: `translate(12 ${this.middle[1]}) rotate(-90)`, ...look}, second);
  }

  // What was searched for, then the main points of each kind in turn. Faint ones only fill a bare view.
  toName(visible, room) {
    const nameable = visible.filter((points) => points[0]?.cloud.is_named), hasRoom = nameable.flat().length <= room;
    const ranked = nameable.flatMap((points) => points.slice(0, room).map((point, rank) => ({point, rank: point.cloud.shape === "square" ? -1 : rank})));
    const main = ranked.sort((a, b) => a.rank - b.rank).map(({point}) => point).filter((point) => hasRoom || this.view || !point.isFaint);
    const found = [...(this.found ?? [])].filter((point) => point.isInView);
    return [...new Set([...found.slice(0, room), ...main])].slice(0, room);
  }

  drawDots(sizes) {
    const {found} = this, paths = new Map();
    for (const point of this.drawn) {
      const {cloud, colour, isHollow, isNamed, isFaint} = point, size = sizes.get(cloud), isFound = found?.has(point);
      const isStrong = isFound || point.isSolid || (isNamed && !isFaint);
      const kind = isFound ? "found" : isStrong ? "strong" : isFaint ? "faint" : "minor";
      const opacity = (isStrong ? 1 : isFaint ? 0.25 : cloud.groups ? 0.7 : 0.4) * (found?.size && !isFound ? 0.45 : 1);
      const radius = (isFound && isNamed) || cloud.shape === "square" ? 5 : isStrong ? 3.5 : isNamed || size <= 150 ? 3 : size < 2000 ? 2 : 1.5;
      const key = `${isFound ? 2 : +isStrong} ${kind} ${colour} ${isHollow} ${cloud.shape} ${radius}`;
      if (!paths.has(key)) {
        const look = {class: `dots ${kind}`, fill: isHollow ? "white" : colour, stroke: isHollow ? colour : "none"};
        paths.set(key, {look: {...look, "fill-opacity": opacity}, shape: SHAPES[cloud.shape](radius), places: []});
      }
      paths.get(key).places.push(`M${point.x} ${point.y}`);
    }
    for (const key of [...paths.keys()].sort()) {
      const {look, shape, places} = paths.get(key);
      // Short paths are painted far faster than one long one.
      for (let k = 0; k < places.length; k += 100) add(this.svg, "path", {...look, d: places.slice(k, k + 100).join(shape) + shape});
    }
  }

  inWords() {
    const {found, chart} = this;
    const partial = chart.clouds.filter((cloud) => cloud.names.length < cloud.total)
      .map((cloud) => ` The map holds ${count(cloud.names.length)} of the ${count(cloud.total)} ${cloud.noun}.`).join("");
    if (found) {
      const names = [...found].slice(0, 8).map((point) => this.textOf(point)).join(", ");
      return (found.size ? `${count(found.size)} found: ${names}${found.size > 8 ? ", …" : "."}` : "No name matches.") + partial;
    }
    const counts = chart.clouds.filter((cloud) => cloud.is_named && cloud.shape !== "square")
      .map((cloud) => [this.labels.filter(({point}) => point.cloud === cloud).length, cloud]);
    const parts = counts.map(([n, cloud]) => `${count(n)} of ${count(cloud.total)} ${cloud.noun}`);
    return (counts.some(([n, cloud]) => n < cloud.total) ? `Named here: ${parts.join(" and ")}.` : "") + partial;
  }
}

for (const root of document.querySelectorAll(".chart")) {
  const chart = JSON.parse(root.nextElementSibling.textContent);
  root.parentElement.classList.add("live");
  new FactorMap(root, chart);
}
