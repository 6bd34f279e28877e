// Signing in, and keeping the page in step with the server.

import { ask, retryAll, session, task } from "./asking.js";
import { drawHealth, drawModel } from "./checks.js";
import { ignoreRepeats } from "./choices.js";
import { byId, element, kept } from "./dom.js";
import { startLists } from "./lists.js";

const POLL = 10; // Seconds.

const main = document.querySelector("main");
let loadedAt = 0;
let wasDown = false;

function showSignIn(isShown) {
  byId("sign-in").hidden = !isShown;
  main.hidden = document.querySelector("nav").hidden = isShown;
}

const describe = task({ load: () => ask("model"), draw: drawModel });

const checkHealth = task({
  load: () => ask("health"),
  draw(health) {
    const isSigningIn = !byId("sign-in").hidden;
    kept.set("token", session.token);
    byId("sign-out").hidden = !session.token;
    showSignIn(false);
    drawHealth(health);
    if (isSigningIn) byId("customer").focus();
    if (wasDown) retryAll();
    wasDown = false;
    if (health.loaded_at <= loadedAt) return; // Workers load one model at different moments.
    loadedAt = health.loaded_at;
    startLists(health);
    describe();
  },
  fail() {
    wasDown = true;
    drawHealth(null);
  },
  isQuiet: () => !main.hidden,
});

session.onRefused = () => {
  byId("refusal").textContent = session.token ? "That is not the token." : "";
  loadedAt = 0;
  showSignIn(true);
  byId("token").focus();
};
session.onUnanswered = () => wasDown || checkHealth();

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // Mail and chat wrap a token in curly quotes, and a header cannot carry those.
  const token = byId("token").value.replace(/^[\s‘-‟«»\u200b]+|[\s‘-‟«»\u200b]+$/g, "");
  const odd = token.match(/[^!-~]/u);
  byId("refusal").textContent = odd
    ? `A token has no spaces and only plain characters, and this one has “${odd}”. Copy it again.`
    : "";
  if (odd) return;
  session.token = token;
  checkHealth();
};
byId("sign-out").onclick = () => {
  kept.clear();
  location.reload();
};

// A plain link could not carry the token.
const downloadSchema = task({
  load: () => ask("openapi.json"),
  draw(schema) {
    const file = new Blob([JSON.stringify(schema, null, 2)], { type: "application/json" });
    element("a", { href: URL.createObjectURL(file), download: "openapi.json" }).click();
  },
});
byId("schema").onclick = () => downloadSchema();

byId("retry").onclick = retryAll;
for (const link of document.querySelectorAll("[data-to]")) {
  link.onclick = () => {
    byId(link.dataset.to).scrollIntoView();
    byId(link.dataset.to).focus();
  };
}
ignoreRepeats(main);

(async function poll() {
  if (byId("sign-in").hidden && (main.hidden || !document.hidden)) await checkHealth();
  setTimeout(poll, POLL * 1000);
})();
