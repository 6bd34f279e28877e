// Why an item is in a list. Each term goes by its `kind`, and never by its wording.

import { capital, counted, element, fullName } from "./dom.js";

const GENERAL = { trend: "Trending.", popularity: "Popular.", factor: "Fits their overall taste." };
const LARGEST_TERMS = 8;

const total = (terms) => terms.reduce((sum, term) => sum + term.contribution, 0);

/** Say it in a few words. `isLiked` tells whether an item of the history may be cited. */
function inWords(entry, reasons, isLiked) {
  const ofKind = (kind) => reasons.filter((term) => term.kind === kind);
  const helping = (kind) => ofKind(kind).filter((term) => term.contribution > 0);
  const items = helping("item").filter((term) => term.item !== entry.item && isLiked(term.item));
  const cited = items.slice(0, 2).filter((term) => term.contribution >= items[0].contribution / 3);
  const isAmbiguous = (term) =>
    [entry, ...reasons].some((other) => other !== term && other.title === term.title);
  const names = cited.map((term) => (term.title && !isAmbiguous(term) ? term.title : fullName(term)));
  const neighbours = counted(helping("user").length, "similar customer");
  const claims = [
    [`Because of ${names.join(" and ")}.`, total(cited)],
    [`Liked by ${neighbours}.`, total(helping("user"))],
    ...Object.entries(GENERAL).map(([kind, words]) => [words, total(ofKind(kind))]),
    ...helping("other").map((term) => [`${capital(String(term.reason))}.`, term.contribution]),
  ].filter(([, size]) => size > 0);
  // What is the customer's own comes first. The largest other claim follows, unless it is slight.
  const [own] = cited.length || helping("user").length ? claims.splice(0, 1) : [];
  const [general] = claims.sort((a, b) => b[1] - a[1]);
  const sentences = [
    entry.prediction != null && `Predicted ${entry.prediction.toFixed(1)}.`,
    ...ofKind("repeat").map((term) => `${capital(term.reason)}.`),
    own?.[0],
    general && !(general[1] < own?.[1] / 3) && general[0],
  ];
  return sentences.filter(Boolean).join(" ") || "Nothing in their history speaks for it.";
}

/** The largest terms, the sum of the others, and the score that they add up to. */
function arithmetic({ score, reasons }) {
  const sorted = [...reasons].sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const rest = sorted.splice(LARGEST_TERMS);
  const name = (term) =>
    ({ item: fullName(term), user: `Customer ${term.user}` })[term.kind] ??
    capital(String(term.reason));
  const lines = sorted.map((term) => [name(term), term.contribution]);
  if (rest.length) lines.push([counted(rest.length, "smaller term"), total(rest)]);
  const magnitude = Math.floor(Math.log10(Math.abs(lines[0]?.[1] || 1)));
  const digits = Math.min(Math.max(2 - magnitude, 2), 8);
  const row = ([label, number], className = "") =>
    element(
      "tr",
      { className },
      element("th", { scope: "row" }, label),
      element("td", {}, number.toFixed(digits)),
    );
  return element("table", {}, ...lines.map((line) => row(line)), row(["Score", score], "chosen"));
}

/** A sentence that opens into the terms of the score. */
export function why(entry, explanation, isLiked) {
  const summary = element("summary", {}, inWords(entry, explanation.reasons, isLiked));
  return element("details", { className: "why" }, summary, arithmetic(explanation));
}
