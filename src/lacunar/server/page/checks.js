// How the model did on held-out data, and how the server is doing.

import { byId, capital, counted, dated, element, grouped } from "./dom.js";

const NDCG = "1 means that what they took was at the top of every list, and 0 that it was in none.";

function captionOf(metric, isBacktest) {
  const captions = {
    ndcg: ["Lists of new items", `nDCG@${isBacktest ? 10 : 30}: ${NDCG}`],
    ndcg_with_repeats: ["Lists with repeats", "nDCG@10, where a list may hold what they had before."],
    lift: ["Audiences", "Lift: how many times as likely to take an item as the average customer."],
    rmse: ["Predicted ratings", "RMSE: the typical size of an error. Lower is better."],
  };
  return captions[metric] ?? [metric, ""];
}

function tableOf(metric, results, isBacktest) {
  const [title, meaning] = captionOf(metric, isBacktest);
  const largest = Math.max(...results.map((result) => result.value)) || 1;
  const rows = results.map(({ model, value, share }) => {
    const bar = element("div", { className: "bar" });
    bar.style.width = `${(100 * value) / largest}%`;
    const use = share === 1 ? " (served)" : share ? ` (${Math.round(100 * share)}% of the blend)` : "";
    return element(
      "tr",
      { className: share === 1 ? "chosen" : "" },
      element("th", { scope: "row" }, model + use),
      element("td", {}, value === null ? "too little memory" : bar),
      element("td", {}, value?.toFixed(metric === "lift" ? 1 : 3)),
    );
  });
  const note = element("span", { className: "note" }, meaning);
  return element("table", {}, element("caption", {}, element("b", {}, title), note), ...rows);
}

function methodOf({ backtest, leaderboard }) {
  if (backtest) {
    const hidden = backtest.horizon ? `the last ${backtest.period}` : "their last item or basket";
    const users = counted(backtest.users, "customer");
    const method = `The test hid ${hidden}, and compared the lists of ${users} with what they took.`;
    return [backtest.verdict, method];
  }
  return leaderboard.length
    ? ["There was no test by time. Each model was judged on a random part that it had not seen."]
    : ["This model has no test of its own. `lacunar evaluate` measures it on your data."];
}

export function drawModel(model) {
  const metrics = [...new Set(model.leaderboard.map((result) => result.metric))];
  const resultsOf = (metric) => model.leaderboard.filter((result) => result.metric === metric);
  byId("backtest").replaceChildren(
    ...methodOf(model).map((text) => element("p", {}, text)),
    ...metrics.map((metric) => tableOf(metric, resultsOf(metric), Boolean(model.backtest))),
  );
  byId("notes").replaceChildren(...model.notes.map((note) => element("li", {}, note)));
  byId("summary").textContent = model.summary;
}

/** With no `health`, the server did not answer, and nothing that it said before is shown. */
export function drawHealth(health) {
  const status = health ? { ok: "Healthy" }[health.status] ?? capital(health.status) : "No answer";
  const facts = Object.entries({
    Status: status,
    ...(health && {
      Model: `${health.model}, of ${health.kind}`,
      Loaded: `${dated(health.loaded_at)} UTC`,
      Customers: grouped(health.users),
      Items: grouped(health.items),
      "Events logged": grouped(health.events),
      Workers: grouped(health.workers),
      Bandit: health.policy ?? "None",
    }),
  });
  const problems = health?.problems ?? [];
  const said = JSON.stringify([facts, problems]);
  if (byId("health").dataset.said === said) return; // A redraw would drop selected text.
  byId("health").dataset.said = said;
  Object.assign(byId("status"), { textContent: status, ariaLabel: `Server: ${status}` });
  byId("status").classList.toggle("ok", health?.status === "ok");
  byId("problems").replaceChildren(...problems.map((text) => element("li", {}, text)));
  byId("health").replaceChildren(
    ...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]),
  );
}
