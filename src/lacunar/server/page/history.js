// A customer's own history.

import { ask, task } from "./asking.js";
import { byId, counted, dated, element, extend, grouped, itemLine } from "./dom.js";

const PAGE = 15;
const LONGEST_PAGE = 1000;

let shown = null;

function pageOf(user, offset, n) {
  // A browser would take the ids "." and ".." for steps in the path. The server trims the space.
  const path = encodeURIComponent(/^\.\.?$/.test(user) ? `${user} ` : user);
  return ask(`users/${path}?n=${n}&offset=${offset}`);
}

/** Fetch the latest lines, or null for an unknown customer. Reasons need all of their ratings. */
export async function loadHistory(user, isRatings) {
  try {
    const past = await pageOf(user, 0, isRatings ? LONGEST_PAGE : PAGE);
    for (let offset = LONGEST_PAGE; isRatings && offset < past.total; offset += LONGEST_PAGE) {
      past.history.push(...(await pageOf(user, offset, LONGEST_PAGE)).history);
    }
    return { ...past, user, isRatings };
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** Times from 1973 to 2286 are dates, as for the model. Others are steps of an order. */
const when = (time) =>
  time === null ? "No date" : time > 1e8 && time < 1e10 ? `${dated(time)} UTC` : `Step ${time}`;

function amount({ value, event, weighs_as: alike }) {
  if (shown.isRatings) return `rated ${grouped(value)}`;
  if (event) return `${event}, weight ${grouped(value)}`;
  if (alike.length) return `weight ${grouped(value)}, as ${alike.join(" or ")}`;
  return value < 0 ? `returned ${grouped(-value)}` : `× ${grouped(value)}`;
}

/** The lines of a page, with a heading wherever the time changes. */
function linesOf(page) {
  const lines = page.flatMap((line) => {
    const [before, heading] = [shown.heading, when(line.time)];
    shown.heading = heading;
    return [
      shown.isTimed && heading !== before && element("li", { className: "when" }, heading),
      itemLine(line, element("span", { className: "amount" }, amount(line))),
    ];
  });
  shown.count += page.length;
  byId("more-history").hidden = !page.length || shown.count >= shown.total;
  return lines.filter(Boolean);
}

export function drawHistory(past) {
  byId("past").hidden = !past;
  shown = past && { ...past, count: 0, isTimed: past.history.some((line) => line.time !== null) };
  if (!past) return;
  const order = shown.isTimed ? "latest" : "highest";
  byId("past-heading").textContent = `Their history: ${counted(past.items, "item")}`;
  byId("past-note").textContent = `${counted(past.total, "line")}, the ${order} first.`;
  byId("history").replaceChildren(...linesOf(past.history.slice(0, PAGE)));
}

const more = task({
  load: async () => shown && [shown, await pageOf(shown.user, shown.count, 3 * PAGE)],
  draw: (found) => found && found[0] === shown && extend(byId("history"), linesOf(found[1].history)),
});
byId("more-history").onclick = () => more();
