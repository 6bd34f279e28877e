// The list of a customer or a new visitor, with any items that are tried on top of their history.

import { ask, task } from "./asking.js";
import { choices, markChoices, rounded } from "./choices.js";
import { byId, counted, element, extend, fullName, grouped, itemLine, kept, redraw } from "./dom.js";
import { drawHistory, loadHistory } from "./history.js";
import { why } from "./reasons.js";

const PAGE = 8;

let scale; // The server's health, which has the kind of values and their range.
let user = "";
let past; // Their history: null if they have none, and undefined until it is fetched.
let taken = []; // The tried items, oldest first, that the list on show reflects.
let wanted = []; // The same with the changes that the server has yet to answer.
let listed = null;

const isRatings = () => scale.kind === "ratings";
const trialKey = () => JSON.stringify([scale.kind, scale.lowest, scale.highest, user]);
const withChoices = (entry, ...rest) => itemLine(entry, choices(entry, scale, choose), ...rest);

function choose({ item, title }, value) {
  const others = wanted.filter((step) => step.item !== item);
  const isUndone = wanted.some((step) => step.item === item && step.value === value);
  change(isUndone ? others : [...others, { item, title, value }]);
}

function change(steps) {
  wanted = steps;
  markChoices(taken, wanted);
  return recommend();
}

function drawTrial(unknown = []) {
  const lines = taken.map((step) => {
    const remove = element("button", { ariaLabel: `Remove ${fullName(step)}` }, "Remove");
    remove.onclick = () => change(wanted.filter((other) => other.item !== step.item));
    const facts = {
      rated: isRatings() ? rounded(step.value) : null,
      skipped: unknown.includes(String(step.item)) ? "the model has no such item" : null,
    };
    const button = element("span", { className: "choices" }, remove);
    return itemLine({ ...step, attributes: facts }, button);
  });
  if (!taken.length && byId("trial").contains(document.activeElement)) byId("search").focus();
  redraw(byId("tried"), lines, byId("search"));
  byId("trial").hidden = !taken.length;
  byId("trial-heading").textContent = `Tried here: ${counted(taken.length, "item")}`;
  markChoices(taken, wanted);
}

async function loadList() {
  const [steps, who] = [wanted, user];
  const own = past === undefined && who ? await loadHistory(who, isRatings()) : (past ?? null);
  const history = steps.map(({ item, value }) => ({ item: String(item), value }));
  const someone = { ...(own && { user: who }), ...((steps.length || !own) && { history }) };
  const offer = !isRatings() && (own || steps.length) && byId("offer").value;
  const options = { show: scale.attributes.length > 0, ...(offer && { [offer]: true }) };
  const { items, unknown } = await ask("recommend", { ...someone, ...options });
  const explain = ({ item, source }) =>
    source === "model" && ask("explain", { ...someone, item: String(item) });
  return { steps, own, items, unknown, explanations: await Promise.all(items.map(explain)) };
}

function drawList({ steps, own, items, unknown, explanations }) {
  if (own !== past) drawHistory((past = own));
  byId("unknown").textContent =
    user && !own ? `No customer has the id “${user}”. They would be served as a new visitor.` : "";
  kept.set(trialKey(), (taken = steps));
  const lines = [...(own?.history ?? []), ...steps];
  const ratings = new Map(lines.map(({ item, value }) => [item, value]));
  const isLiked = (item) => scale.liked === null || ratings.get(item) >= scale.liked;
  const drawn = items.map((entry, k) => {
    const line = withChoices(entry, explanations[k] && why(entry, explanations[k], isLiked));
    line.classList.toggle("new", listed !== null && !listed.has(entry.item));
    return line;
  });
  listed = new Set(items.map((entry) => entry.item));
  const until = isRatings() ? "rated something highly" : "taken something";
  const popular = `These are the popular items, which go to anyone who has not ${until} yet.`;
  const note = items[0]?.source === "fallback" ? popular : "";
  drawHeading(items.length ? note : "No item is left to recommend.");
  redraw(byId("list"), drawn, byId("heading"));
  drawTrial(unknown);
}

function drawHeading(note) {
  const who = past === null || !user ? "a new visitor" : `customer ${user}`;
  byId("heading").textContent = `List for ${who}`;
  byId("list-note").textContent = note;
  byId("offer").hidden = isRatings() || !(past || taken.length);
}

const recommend = task({
  load: loadList,
  draw: drawList,
  busy: byId("list"),
  fail() {
    const undone = wanted === taken ? "" : ", so your last change was not made";
    wanted = taken;
    drawHeading(`The list could not be fetched${undone}.`);
    redraw(byId("list"), [], byId("heading"));
    drawTrial();
  },
});

const search = task({
  async load(offset = 0) {
    const q = byId("search").value.trim();
    const query = new URLSearchParams({ q, offset, n: offset ? 3 * PAGE : PAGE });
    return { q, offset, ...(q ? await ask(`items?${query}`) : { items: [], total: 0 }) };
  },
  draw({ q, offset, items, total }) {
    const lines = items.map((entry) => withChoices(entry));
    if (offset) extend(byId("found"), lines);
    else redraw(byId("found"), lines, byId("search"));
    const count = offset + items.length;
    const part = count < total ? `${grouped(count)} of ` : "";
    const said = total ? `${part}${counted(total, "item")}` : "No item has that id or those words.";
    byId("count").textContent = q ? said : "";
    byId("more-found").hidden = count >= total;
    markChoices(taken, wanted);
  },
  busy: byId("found"),
  fail() {
    redraw(byId("found"), [], byId("search"));
    byId("count").textContent = "The search failed.";
    byId("more-found").hidden = true;
  },
});

/** Show whoever the address names. Its fragment is never sent, so no proxy logs it. */
function showCustomer() {
  const before = user;
  user = new URLSearchParams(location.hash.slice(1)).get("customer")?.trim() ?? "";
  byId("customer").value = user;
  byId("unknown").textContent = "";
  if (user !== before) drawHistory(null);
  [past, listed] = [undefined, null];
  taken = wanted = kept.get(trialKey()) ?? [];
  return recommend();
}

function lookUp(id) {
  const address = new URL(location);
  address.hash = id ? new URLSearchParams({ customer: id }) : "";
  if (id !== user) history.pushState(null, "", address);
  showCustomer();
}

const pickAnyone = task({
  async load() {
    const { total } = await ask("users?n=1");
    return ask(`users?n=1&offset=${Math.floor(Math.random() * total)}`);
  },
  draw: ({ users }) => lookUp(String(users[0] ?? "")),
});

/** Begin, or begin again with a new model. */
export function startLists(health) {
  scale = health;
  byId("invitation").textContent = isRatings() ? "Try a rating" : "Try adding an item";
  onpopstate = showCustomer;
  search();
  showCustomer();
}

// On a phone the histories start folded, so that the list is on the first screen.
byId("trial").open = byId("past").open = matchMedia("(width > 52rem)").matches;
byId("look-up").onsubmit = (event) => {
  event.preventDefault();
  lookUp(byId("customer").value.trim());
};
byId("customer").oninput = ({ target }) => user && !target.value && lookUp("");
byId("anyone").onclick = () => pickAnyone();
byId("search").oninput = () => {
  byId("more-found").hidden = true;
  search();
};
byId("more-found").onclick = () => search(byId("found").children.length);
byId("offer").onchange = () => recommend();
byId("clear").onclick = () => change([]);
