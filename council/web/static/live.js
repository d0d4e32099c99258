// What `council serve` adds to every page. It runs after htmx.js and site.js, and uses both.
// An update morphs the page, matching elements by id. It leaves an element alone if it has
// `hx-morph-skip`, and its content if it has `hx-morph-skip-children`.
"use strict";

const REQUEST_TIMEOUT_MILLISECONDS = 15_000;
let lastContactTime = new Date();

setContent = (target, text) =>
  htmx.swap({ sourceElement: target, target, text, swap: "innerMorph" });

// The server renders and escapes all HTML. Parsing it runs no script.
const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");
const fetchWithTimeout = (url) =>
  fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS) });

// Return a function that scrolls the first visible text back to where it is now. Not every browser
// anchors the scroll position, and those that do may anchor it to a column that did not move.
function captureScrollAnchor() {
  const anchor = scrollY > 0 && [...document.querySelectorAll("main :is(p, h2, h3, tr, summary)")]
    .find((element) => element.checkVisibility() && element.getBoundingClientRect().top >= 0);
  const top = anchor && anchor.getBoundingClientRect().top;
  return () => {
    if (anchor?.isConnected && top < innerHeight) scrollBy(0, anchor.getBoundingClientRect().top - top);
  };
}

async function updatePage() {
  const fresh = parseHtml(await (await fetchWithTimeout(location.pathname)).text());
  const header = getElement("top"), freshHeader = fresh.getElementById("top");
  if (!freshHeader) return location.reload();
  if (header.dataset.record !== freshHeader.dataset.record) {
    // While the record is sound it only grows, so a full shard of the log stays valid.
    const isSound = !getElement("breach") && !fresh.getElementById("breach");
    const shardCount = Number(getElement("results")?.dataset.shards);
    for (const src of indexParts.keys()) {
      if (!(isSound && Number(src.match(/search-(\d+)/)?.[1]) < shardCount)) indexParts.delete(src);
    }
    // The result of a verification applies only to the head that it checked.
    getElement("verified")?.replaceChildren();
  }
  const restoreScroll = captureScrollAnchor();
  const swaps = ["top", "main", "foot"].map((id) =>
    setContent(getElement(id), fresh.getElementById(id).innerHTML));
  restoreScroll();
  await Promise.all(swaps);
  Object.assign(header.dataset, freshHeader.dataset);
  document.title = fresh.title;
  initializeControls();
  initializeLiveControls();
}

async function pollServer() {
  let isConnected = true;
  try {
    const head = await (await fetchWithTimeout(`${root}api/head`)).json();
    const isReplaying = document.querySelector("#play:disabled");
    if (head.version !== getElement("top").dataset.version && !isReplaying) await updatePage();
    lastContactTime = new Date();
  } catch {
    isConnected = false;
  }
  const time = `${lastContactTime.toISOString().slice(0, 16).replace("T", " ")} UTC`;
  const message = isConnected ? "" : `The server has not answered since ${time}, so this page may be out of date.`;
  const notice = getElement("disconnected");
  if (notice.firstElementChild.textContent !== message) notice.firstElementChild.textContent = message;
  notice.hidden = isConnected;
  setTimeout(pollServer, document.hidden ? 5000 : 1000);
}

async function fetchVerification() {
  try {
    const result = await (await fetch(`${root}api/verify`, { method: "POST" })).json();
    await updatePage();
    if (result.error) return ["bad", `Not checked: ${result.error.message}`];
    if (!result.sound) return ["bad", `Failed: ${result.findings[0].message}`];
    const summary = `Sound: all ${result.entries} entries, up to ${result.head.slice(0, 10)}.`;
    return ["good", [summary, ...result.notes].join(" ")];
  } catch {
    return ["bad", "Not checked: the server did not answer."];
  }
}

async function verifyRecord() {
  getElement("verify").disabled = true;
  Object.assign(getElement("verified"), { className: "", textContent: "Fetching, and checking every signature…" });
  const [className, textContent] = await fetchVerification();
  Object.assign(getElement("verified"), { className, textContent });
  getElement("verify").disabled = false;
}

function initializeLiveControls() {
  const button = getElement("verify");
  if (button) Object.assign(button, { hidden: false, onclick: verifyRecord });
}

initializeLiveControls();
pollServer();
