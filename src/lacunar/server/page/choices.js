// The buttons that rate an item, or add it.

import { element, fullName } from "./dom.js";

const DOUBLE_CLICK = { milliseconds: 600, pixels: 24 };

/** Whole steps if they are few, such as 1 to 5 stars, and otherwise five even ones. */
function steps({ lowest, highest }) {
  const first = Math.ceil(lowest);
  const count = Math.floor(highest) - first + 1;
  if (count >= 2 && count <= 7) return Array.from({ length: count }, (_, k) => first + k);
  const even = [0, 1, 2, 3, 4].map((k) => lowest + (k * (highest - lowest)) / 4);
  return [...new Set(count > 7 ? even.map(Math.round) : even)];
}

export const rounded = (number) => String(Number(number.toPrecision(3)));

/** An item's buttons. They are one stop for Tab, and the arrow keys move among them. */
export function choices(entry, scale, choose) {
  const isRatings = scale.kind === "ratings";
  const bar = element("span", { className: "choices" });
  const buttons = (isRatings ? steps(scale) : [1]).map((value, k) => {
    const button = element("button", { tabIndex: k ? -1 : 0 }, isRatings ? rounded(value) : "Add");
    button.ariaLabel = `${isRatings ? `Rate ${rounded(value)}` : "Add"}: ${fullName(entry)}`;
    Object.assign(button.dataset, { item: entry.item, value });
    button.onclick = () => choose(entry, value);
    button.onfocus = () => buttons.forEach((other) => (other.tabIndex = other === button ? 0 : -1));
    button.onkeydown = (event) => {
      const moves = { ArrowLeft: k - 1, ArrowRight: k + 1, Home: 0, End: buttons.length - 1 };
      if (!(event.key in moves) || event.altKey) return;
      event.preventDefault();
      buttons.at(moves[event.key] % buttons.length).focus();
    };
    return button;
  });
  if (isRatings) Object.assign(bar, { role: "toolbar", ariaLabel: `Rate ${fullName(entry)}` });
  bar.append(...buttons);
  return bar;
}

/** Light the choices that the server has `taken`, and outline those that are only `wanted`. */
export function markChoices(taken, wanted) {
  for (const button of document.querySelectorAll("button[data-value]")) {
    const { item, value } = button.dataset;
    const [isTaken, isWanted] = [taken, wanted].map((steps) =>
      steps.some((step) => String(step.item) === item && step.value === Number(value)),
    );
    Object.assign(button, { ariaPressed: isTaken, ariaBusy: isTaken !== isWanted });
    if (!button.parentNode.role) button.textContent = isTaken ? "Added" : "Add";
  }
}

/**
 * A choice redraws the lists, so the second half of a double click, or a key that is held down,
 * would land on another item. Both are dropped.
 */
export function ignoreRepeats(area) {
  let last = null;
  const onClick = (event) => {
    if (!event.detail) return; // It came from the keyboard.
    const isRepeat =
      last &&
      event.timeStamp - last.timeStamp < DOUBLE_CLICK.milliseconds &&
      Math.hypot(event.x - last.x, event.y - last.y) < DOUBLE_CLICK.pixels;
    if (isRepeat) {
      event.stopPropagation();
      event.preventDefault();
    } else last = event.target.closest(".choices button") && event;
  };
  area.addEventListener("click", onClick, { capture: true });
  area.addEventListener("input", () => (last = null));
  area.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
}
