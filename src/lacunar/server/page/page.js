// Titles and ids are users' text: they reach the page through textContent alone.

const byId = (id) => document.getElementById(id);
const history = new Map(); // From an item's id to { entry, value }.
let token = "";
let values = [];
let isRatings = true;
let liked = null;
let shown = null;

// What to say of an explanation's named terms. The empty ones are no reason to want an item.
const TERMS = new Map([
  ["trending", "Trending."],
  ["popular", "Popular."],
  ["popularity", "Popular."],
  ["how active the user is", ""],
  ["no longer selling", ""],
]);

async function ask(path, body) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body) };
  if (post) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { headers, ...post });
  // An id above 2^53 would lose digits as a number.
  const reply = JSON.parse(await response.text(), (key, value, context) =>
    (key === "item" || key === "reason") && typeof value === "number"
      ? (context?.source ?? String(value))
      : value,
  );
  if (response.status === 401) byId("sign-in").hidden = false;
  if (response.status === 401) throw new Error(token ? "That is not the token." : "");
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

/** Make an action that fetches and then draws, unless a later call has overtaken it. */
function latest(fetchData, draw) {
  let turn = 0;
  return async () => {
    const mine = ++turn;
    let problem = "";
    try {
      const data = await fetchData();
      if (mine === turn) draw(data);
    } catch (error) {
      problem = error instanceof TypeError ? "The server does not answer." : error.message;
    }
    if (mine === turn) Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  };
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const nameOf = (entry) => entry.title || entry.item;
const rounded = (number) => String(Number(number.toPrecision(3)));

function line(entry) {
  const buttons = element("span", { className: "values" });
  for (const value of values) {
    const button = element("button", { textContent: isRatings ? rounded(value) : "Add" });
    button.ariaLabel = `${isRatings ? `Rate ${rounded(value)}` : "Add"}: ${nameOf(entry)}`;
    Object.assign(button.dataset, { item: entry.item, value });
    button.onclick = () => rate(entry, value);
    buttons.append(button);
  }
  const item = element("li");
  item.append(element("bdi", { className: "name", textContent: nameOf(entry) }), buttons);
  return item;
}

function markPressed() {
  for (const button of document.querySelectorAll(".values button")) {
    const isPressed = history.get(button.dataset.item)?.value === Number(button.dataset.value);
    button.ariaPressed = isPressed;
    if (!isRatings) button.textContent = isPressed ? "Added" : "Add";
  }
}

function rate(entry, value) {
  if (history.get(entry.item)?.value === value) history.delete(entry.item);
  else history.set(entry.item, { entry, value });
  historyChanged();
}

function historyChanged() {
  byId("history").replaceChildren(...[...history.values()].map(({ entry }) => line(entry)));
  byId("clear").hidden = !history.size;
  markPressed();
  recommend();
}

/** The visitor's own entries that a reason names, by their id or as "goes with" their name. */
function named({ reason }) {
  const isNamed = ({ entry }) => reason === entry.item || reason === `goes with ${nameOf(entry)}`;
  return [...history.values()].filter(isNamed);
}

function why(entry, reasons) {
  if (entry.source === "fallback") return "";
  const isLiked = ({ value }) => liked === null || value >= liked;
  const helping = reasons.filter(
    (r) => r.contribution > 0 && TERMS.get(r.reason) !== "" && named(r).every(isLiked),
  );
  const own = helping.filter((reason) => named(reason).length);
  const term = helping.find((reason) => TERMS.has(reason.reason));
  const leading = (own.length || term ? own : helping).slice(0, 2);
  const parts = leading
    .filter((reason) => reason.contribution >= leading[0].contribution / 3)
    .map((reason) => (own.length ? nameOf(named(reason)[0].entry) : reason.reason));
  const opening = own.length && !history.has(own[0].reason) ? "Goes with" : "Because of";
  const isTermLarge = term && !(term.contribution < own[0]?.contribution / 3);
  const sentences = [
    entry.prediction != null && `Predicted ${entry.prediction.toFixed(1)}.`,
    parts.length && `${opening} ${parts.join(" and ")}.`,
    isTermLarge && TERMS.get(term.reason),
  ];
  return sentences.filter(Boolean).join(" ");
}

const recommend = latest(
  async () => {
    const pairs = [...history].map(([item, { value }]) => [item, value]);
    const rated = isRatings ? Object.fromEntries(pairs) : [...history.keys()]; // A list is in order.
    const { items } = await ask("recommend", { history: rated });
    const explained = async (entry) => {
      const body = { history: rated, item: entry.item };
      const { reasons } = entry.source === "model" ? await ask("explain", body) : {};
      return { ...entry, why: why(entry, reasons) };
    };
    return Promise.all(items.map(explained));
  },
  (entries) => {
    const lines = entries.map((entry) => {
      const item = line(entry);
      item.classList.toggle("new", shown !== null && !shown.has(entry.item));
      if (entry.why) item.append(element("p", { className: "why", textContent: entry.why }));
      return item;
    });
    shown = new Set(entries.map((entry) => entry.item));
    const isPopular = entries[0]?.source === "fallback";
    const until = isRatings ? "until you rate something highly" : "until you add something";
    byId("heading").textContent = isPopular ? `Popular, ${until}` : "Recommended for you";
    byId("list").replaceChildren(...lines);
    byId("none-left").hidden = entries.length > 0;
    markPressed();
  },
);

const search = latest(
  () => ask(`items?${new URLSearchParams({ q: byId("search").value, n: 8 })}`),
  ({ items }) => {
    byId("found").replaceChildren(...items.map(line));
    byId("none-found").hidden = items.length > 0;
    markPressed();
  },
);

/** Whole steps if they are few, such as 1 to 5 stars, and otherwise five even ones. */
function steps(lowest, highest) {
  const first = Math.ceil(lowest);
  const count = Math.floor(highest) - first + 1;
  if (count >= 2 && count <= 7) return Array.from({ length: count }, (_, k) => first + k);
  const even = [0, 1, 2, 3, 4].map((k) => lowest + (k * (highest - lowest)) / 4);
  return [...new Set(count > 7 ? even.map(Math.round) : even)];
}

const start = latest(
  () => ask("health"),
  (health) => {
    isRatings = health.kind === "ratings";
    liked = health.liked;
    values = isRatings ? steps(health.lowest, health.highest) : [1];
    const [users, items] = [health.users, health.items].map((n) => n.toLocaleString("en"));
    byId("about").textContent =
      `${isRatings ? "Rate" : "Add"} a few items, and watch the list change. ` +
      `The model is ${health.model}, with ${users} users and ${items} items.`;
    byId("sign-in").hidden = true;
    document.querySelector("main").hidden = false;
    search();
    recommend();
  },
);

byId("search").oninput = search;
byId("clear").onclick = () => {
  history.clear();
  historyChanged();
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  start();
};
start();
