// Filtering, search and replay. Every page reads without them, so their controls start hidden.
"use strict";

const root = document.body.dataset.root;
const getElement = (id) => document.getElementById(id);
const FACETS = ["type", "disposition", "member"];
const PAGE_SIZE = 40;
const indexParts = new Map();
let latestQueryId = 0;
// live.js replaces this with a morph, which keeps the reader's focus and selection.
let setContent = (element, html) => { element.innerHTML = html; };

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Resolve to [partCount, rows]. An index is a script, since a `file:` page may not fetch.
function loadIndexPart(name, shard, part) {
  const src = `${root}data/${name}-${shard}-${part}.js`;
  if (!indexParts.has(src)) {
    const script = createElement("script", { src });
    indexParts.set(src, new Promise((resolve, reject) => {
      script.onload = () => resolve(script.data);
      script.onerror = () => { indexParts.delete(src); reject(new Error(src)); };
      document.head.append(script);
    }).finally(() => script.remove()));
  }
  return indexParts.get(src);
}

// Return the rows of the index `name` that satisfy `predicate`, newest first.
// Return null if a later query has started, or if the index cannot be loaded.
async function findRows(name, predicate) {
  const queryId = latestQueryId, rows = [];
  const shardCount = Number(getElement("results").dataset.shards);
  try {
    for (let shard = shardCount; shard > 0; shard--) {
      for (let part = 1, partCount = 1, partRows; part <= partCount; part++) {
        [partCount, partRows] = await loadIndexPart(name, shard, part);
        if (queryId !== latestQueryId) return null;
        rows.push(...partRows.filter(predicate));
      }
    }
    return rows;
  } catch {
    if (queryId === latestQueryId) clearResults("The index could not be loaded. Reload the page.");
    return null;
  }
}

function clearResults(message = "") {
  for (const id of ["results", "result-pages"]) {
    getElement(id).replaceChildren();
    getElement(id).hidden = true;
  }
  getElement("count").textContent = message;
}

// Show the page of `rows` that the URL names. `renderRow` returns the HTML of one row.
function showResults(rows, renderRow) {
  if (!rows.length) return clearResults("No matches");
  const query = new URLSearchParams(location.search), pageCount = Math.ceil(rows.length / PAGE_SIZE);
  const number = Math.min(Math.max(parseInt(query.get("page")) || 1, 1), pageCount);
  const start = (number - 1) * PAGE_SIZE, visibleRows = rows.slice(start, start + PAGE_SIZE);
  const renderLink = (page, rel, label) => {
    query.set("page", page);
    return page < 1 || page > pageCount ? "" : createElement("a", { href: `?${query}`, rel }, label).outerHTML;
  };
  setContent(getElement("results"), visibleRows.map(renderRow).join(""));
  setContent(getElement("result-pages"), renderLink(number - 1, "prev", "← Previous")
    + `<span>Page ${number} of ${pageCount}</span>` + renderLink(number + 1, "next", "Next →"));
  getElement("results").hidden = false;
  getElement("result-pages").hidden = pageCount === 1;
  const range = pageCount > 1 ? `${start + 1}–${start + visibleRows.length} of ` : "";
  getElement("count").textContent =
    `${range}${rows.length.toLocaleString("en")} ${rows.length === 1 ? "match" : "matches"}`;
}

async function applySearch(form) {
  const patterns = compileQuery(form.elements.q.value);
  if (!patterns.length) return clearResults();
  // A short word such as "face" occurs inside ids by chance, so only a query for an id covers them.
  const hasId = /[0-9a-f]{7}/i.test(form.elements.q.value);
  const rows = await findRows("search", (row) => {
    row.textWithIds ??= foldText(row.slice(1).join("\n"));
    row.text ??= row.textWithIds.replace(/\b(?:[0-9a-f]{10}|[0-9a-f]{40,64})\b/g, (id) => /[a-f]/.test(id) ? " " : id);
    return patterns.every((pattern) => pattern.test(hasId ? row.textWithIds : row.text));
  });
  if (!rows) return;
  showResults(rows, ([path, heading, byline, text, keywords]) => {
    const [before, match, after] = getExcerpt(text, patterns);
    return createElement(
      "li", { id: `match-${keywords.slice(0, 16)}` },
      createElement("a", { className: "title", href: root + path }, heading),
      createElement("p", { className: "words" }, before, match && createElement("mark", {}, match), after),
      createElement("p", { className: "quiet" }, byline),
    ).outerHTML;
  });
}

async function applyFilter(form) {
  const selected = FACETS.map((facet) => form.elements[facet].value);
  getElement("register").hidden = selected.some(Boolean);
  if (!selected.some(Boolean)) return clearResults();
  const rows = await findRows("register", (row) =>
    selected.every((value, index) => !value || [row[index]].flat().includes(value)));
  const isBlocking = (row) => row[1] === "blocking-objection";
  if (rows) showResults(rows.sort((a, b) => isBlocking(b) - isBlocking(a)), (row) => row[3]);
}

// Keep the values of `form` in the URL, so that a view can be linked to. Call `apply` on each change.
function bindForm(form, apply) {
  if (!form) return;
  if (form.hidden) {
    const query = new URLSearchParams(location.search);
    for (const field of form.elements) field.value = query.get(field.name) ?? "";
    form.hidden = false;
  }
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `${location.pathname}${query.size ? `?${query}` : ""}`);
    latestQueryId++;
    apply(form);
  };
  apply(form);
}

async function replaySteps(button) {
  const steps = [...document.querySelectorAll("[data-order]")];
  steps.sort((a, b) => a.dataset.order - b.dataset.order);
  button.disabled = true;
  for (const step of steps) step.hidden = true;
  for (const step of steps) {
    await new Promise((resolve) => setTimeout(resolve, 700));
    revealStep(step);
  }
  button.disabled = false;
}

function revealStep(step) {
  step.hidden = false;
  step.classList.add("arrived");
}

function initializeControls() {
  latestQueryId++;
  bindForm(getElement("filter"), applyFilter);
  bindForm(getElement("search"), applySearch);
  const button = getElement("play");
  if (button) Object.assign(button, { hidden: false, onclick: () => replaySteps(button) });
}

initializeControls();
