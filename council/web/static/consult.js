// The Consult page of `council serve --consult`. It runs after live.js, and uses its functions.
"use strict";

async function* readJsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (remainder + chunk.value).split("\n");
    remainder = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
  if (remainder) yield JSON.parse(remainder);
}

// Show each event of a consult as it arrives, and return the outcome. `signal` cancels it.
async function streamConsult(signal, showProgress) {
  const response = await fetch(`${root}api/consult?html`, {
    method: "POST",
    headers: { Authorization: `Bearer ${getElement("token").value.trim()}` },
    body: JSON.stringify({ question: getElement("asked").value }),
    signal,
  });
  let outcome = "Failed: the consult ended before its briefing.";
  for await (const line of readJsonLines(response)) {
    if (line.error) return `Failed: ${line.error.message} ${line.error.next}`;
    const step = parseHtml(line.html).querySelector("[data-slot]");
    const restoreScroll = captureScrollAnchor();
    getElement(step.dataset.slot).append(step);
    revealStep(step);
    restoreScroll();
    if (line.type === "briefing") outcome = line.progress;
    else showProgress(line.progress);
  }
  return outcome;
}

async function runConsult(event) {
  event.preventDefault();
  const controller = new AbortController();
  const [ask, stop, progress, timer] = ["ask", "stop", "progress", "timer"].map(getElement);
  let waitStart;
  const updateTimer = () => { timer.textContent = `${Math.floor((Date.now() - waitStart) / 1000)} s`; };
  const showProgress = (text) => {
    if (progress.textContent === text) return;
    [progress.textContent, waitStart] = [text, Date.now()];
    updateTimer();
  };
  for (const slot of ["question", "answers", "turns"]) getElement(slot).replaceChildren();
  showProgress("Starting…");
  const interval = setInterval(updateTimer, 1000);
  ask.disabled = true;
  getElement("consult-status").hidden = false;
  Object.assign(stop, { hidden: false, onclick: () => controller.abort() });
  progress.textContent = await streamConsult(controller.signal, showProgress)
    .catch(() => controller.signal.aborted ? "Stopped." : "Failed: the server did not answer.");
  clearInterval(interval);
  timer.textContent = "";
  ask.disabled = false;
  if (document.activeElement === stop) ask.focus({ preventScroll: true });
  stop.hidden = true;
}

Object.assign(getElement("consult"), { hidden: false, onsubmit: runConsult });
