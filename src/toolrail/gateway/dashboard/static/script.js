// The theme, the "/" key and refreshing. Every page works without them.
"use strict";

const REFRESH_MS = 10_000;
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("toolrail-theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("toolrail-theme", root.dataset.theme);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select, textarea")) return;
  event.preventDefault();
  document.getElementById("jump")?.focus();
});

// Nothing is replaced under the keyboard's focus or a selection.
function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return isSelected || part.querySelector(":focus-visible") !== null;
}

function replace(part, fresh) {
  const name = (details) => details.querySelector("summary > :first-child").textContent;
  const wasOpen = new Map([...part.querySelectorAll("details")].map((d) => [name(d), d.open]));
  for (const d of fresh.querySelectorAll("details")) d.open = wasOpen.get(name(d)) ?? d.open;
  part.replaceChildren(...fresh.childNodes);
}

async function refresh() {
  // A page that does not change asks only for the count of the inbox.
  const isLive = document.querySelector("main[data-live]") !== null;
  const changed = document.getElementById("changed");
  const response = await fetch(isLive ? location.href : changed ? "inbox" : "frame");
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // The inbox only says that it has changed: a button must not move under the pointer.
  const items = (page) => [...page.querySelectorAll(".decision")].map((d) => d.ariaLabel).join();
  if (changed) changed.hidden = items(fresh) === items(document);
  for (const part of document.querySelectorAll("[data-live]")) {
    if (!isInUse(part)) replace(part, fresh.getElementById(part.id));
  }
}

async function keepFresh() {
  if (!document.hidden && document.getElementById("waiting")) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

setTimeout(keepFresh, REFRESH_MS);
