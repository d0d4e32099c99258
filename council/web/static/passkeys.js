// Enrolment, sign-in and decisions with a passkey. The server chooses every challenge.
"use strict";
{
  const statusElement = document.getElementById("passkey-status");
  const decodeBase64Url = (text) =>
    Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
  const encodeBase64 = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
  const encodeBase64Url = (buffer) =>
    encodeBase64(buffer).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const decodeId = (entity) => ({ ...entity, id: decodeBase64Url(entity.id) });

  function showStatus(text, className = "") {
    Object.assign(statusElement, { textContent: text.replaceAll("`", ""), className });
    if (text) statusElement.scrollIntoView({ block: "nearest" });
  }

  // Return the response's document. Throw an `Error` with the server's `code` if it is an error.
  async function postJson(path, body = {}) {
    const reply = await fetch(path, { method: "POST", body: JSON.stringify(body) })
      .then((response) => response.json())
      .catch(() => ({ error: { message: "The server did not answer.", next: "Try again." } }));
    if (!reply.error) return reply;
    throw Object.assign(new Error(`${reply.error.message} ${reply.error.next}`), { code: reply.error.code });
  }

  // Prompt for a signature of the challenge in `options`, post it to `path`, and return the reply.
  async function answerChallenge(path, { token, options }) {
    const { id, response } = await navigator.credentials.get({
      publicKey: {
        ...options,
        challenge: decodeBase64Url(options.challenge),
        allowCredentials: options.allowCredentials.map(decodeId),
      },
    });
    const assertion = {
      authenticator_data: encodeBase64(response.authenticatorData),
      client_data: encodeBase64(response.clientDataJSON),
      signature: encodeBase64(response.signature),
    };
    return postJson(path, { token, credential: id, assertion });
  }

  const signIn = async () => answerChallenge("/api/sign-in", await postJson("/api/sign-in/challenge"));

  async function enrolPasskey(button) {
    const token = location.hash.slice(1);
    const { options } = await postJson("/api/enrol/challenge", { token });
    const { id, type, response } = await navigator.credentials.create({
      publicKey: {
        ...options,
        challenge: decodeBase64Url(options.challenge),
        user: decodeId(options.user),
        excludeCredentials: options.excludeCredentials?.map(decodeId),
      },
    });
    const encoded = {
      clientDataJSON: encodeBase64Url(response.clientDataJSON),
      attestationObject: encodeBase64Url(response.attestationObject),
    };
    const credential = { id, rawId: id, type, response: encoded };
    const { fingerprint } = await postJson("/api/enrol", { token, credential });
    button.hidden = true;
    showStatus(`The passkey is created. Finish at the terminal, which must show this fingerprint:\n${fingerprint}`, "good");
  }

  async function recordDecision(request) {
    showStatus("Checking that nothing has changed…");
    let reply = await postJson("/api/decide", request).catch(async (error) => {
      if (error.code !== "sign-in") throw error;
      showStatus("Sign in first. That decides nothing.");
      await signIn();
      return postJson("/api/decide", request);
    });
    for (let isFirst = true; !reply.result; isFirst = false) {
      const step = reply.entry_count > 1 ? ` (${reply.signature_count + 1} of ${reply.entry_count})` : "";
      const isRetry = !isFirst && !reply.signature_count;
      showStatus(`${isRetry ? "Another member wrote first, and this item is unchanged. Sign again" : "Sign"} with your passkey${step}.`);
      reply = await answerChallenge("/api/decide/signature", reply);
    }
    return reply.result;
  }

  function describeError(error) {
    if (!window.PublicKeyCredential) return "This browser has no passkeys here. Open the link in your usual browser.";
    return {
      NotAllowedError: "Nothing was signed: the prompt was cancelled, or this device has no matching passkey.",
      InvalidStateError: "This device already has a passkey for this council.",
    }[error.name] ?? error.message;
  }

  // Run `action` with `buttons` disabled, and show any error.
  async function runAction(buttons, action) {
    for (const button of buttons) button.disabled = true;
    try {
      await action();
    } catch (error) {
      showStatus(describeError(error), "bad");
    }
    for (const button of buttons) button.disabled = false;
  }

  function bindDecisionForm(form) {
    const buttons = form.querySelectorAll("button"), field = document.getElementById("reason");
    // The reason outlasts a reload, such as the one that shows a new revision.
    const reasonKey = `reason:${form.dataset.subject}`;
    if (field) {
      field.value = sessionStorage.getItem(reasonKey) ?? "";
      field.oninput = () => {
        field.setCustomValidity("");
        sessionStorage.setItem(reasonKey, field.value);
      };
    }
    form.noValidate = true;
    form.onsubmit = (event) => {
      event.preventDefault();
      const button = event.submitter, text = field?.value.trim() ?? "";
      field?.setCustomValidity("needsReason" in button.dataset && !text ? `${button.textContent} needs a reason.` : "");
      if (!form.reportValidity()) return;
      runAction(buttons, async () => {
        try {
          const result = await recordDecision({ item: form.dataset.item, choice: button.value, text });
          sessionStorage.removeItem(reasonKey);
          form.hidden = true;
          showStatus([`${button.textContent}: signed and recorded as ${result.id.slice(0, 10)}.`, ...result.notes].join("\n"), "good");
          statusElement.focus();
        } catch (error) {
          if (error.code !== "item-changed") throw error;
          sessionStorage.setItem("item-changed", "true");
          history.scrollRestoration = "manual";
          location.replace(`/decide/${form.dataset.item}`);
          await new Promise(() => {});  // The buttons stay disabled until the page is replaced.
        }
      });
    };
    for (const button of buttons) button.disabled = false;
  }

  const actions = {
    "enrol": enrolPasskey,
    "sign-in": () => signIn().then(() => location.reload()),
    "sign-out": () => postJson("/api/sign-out").then(() => location.reload()),
  };
  for (const [id, action] of Object.entries(actions)) {
    const button = document.getElementById(id);
    if (button) button.onclick = () => runAction([button], () => action(button));
  }
  const form = document.getElementById("decision-form");
  if (form) bindDecisionForm(form);
  if (sessionStorage.getItem("item-changed")) {
    sessionStorage.removeItem("item-changed");
    document.getElementById("stale")?.append(" Your choice was not recorded.");
    scrollTo(0, 0);
  }
}
