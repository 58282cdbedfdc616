// The live page's line to the server: its token, its requests, and the answers that are on their way.

const POLL = 2000; // milliseconds
const RETRY = 500;
const PATIENCE = 30_000;
const IDLE = 300_000; // after so long with no key or click, the open row may go to someone else

// A browser may forbid storage. The page then works, but forgets at a reload.
function stored(storage, name, value) {
  try {
    if (value === null) window[storage].removeItem(`mdrl-scale ${name}`);
    else if (value !== undefined) window[storage].setItem(`mdrl-scale ${name}`, value);
    return window[storage].getItem(`mdrl-scale ${name}`);
  } catch {
    return null;
  }
}

const ofTab = stored.bind(null, "sessionStorage");
const ofBrowser = stored.bind(null, "localStorage");
const randomKey = (bytes = 16) => Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");

function lasting(place, name, first) {
  if (!place(name)) place(name, first);
  return place(name) ?? first;
}

const seat = lasting(ofTab, "seat", randomKey()); // the server keeps one row for each
const who = ofBrowser("name") || lasting(ofBrowser, "browser", `browser-${randomKey(4)}`);
let token = ofTab("token");
let server; // its last account of the review
let lastInput = Date.now();
let wake = () => {};

// Wait so long, or until there is something to send.
const pause = (milliseconds) => new Promise((resolve) => setTimeout((wake = resolve), milliseconds));

function setToken(text) {
  token = text;
  ofTab("token", text);
  $("sign-in").hidden = !!text;
  if (text) wake();
  else $("token").focus();
}

function takeTokenFromAddress() {
  const [, given] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!given) return;
  history.replaceState(null, "", location.pathname);
  try {
    setToken(decodeURIComponent(given));
  } catch {
    setToken(given); // its % starts no escape
  }
}

// Make one request. Return the reply with its `code`, or null if it should be made again.
async function call(path, body = {}) {
  if (!token) return null;
  const sent = token;
  const headers = { Authorization: `Bearer ${sent.replace(/[^!-~]/g, "?")}`, "Content-Type": "application/json" };
  let reply;
  try {
    const request = { method: "POST", headers, body: JSON.stringify({ who, seat, ...body }), credentials: "omit" };
    const response = await fetch(`review/${path}`, { ...request, signal: AbortSignal.timeout(PATIENCE) });
    reply = { ...(await response.json()), code: response.status };
  } catch {
    showTrouble("The server does not answer. This page keeps trying.");
    return null;
  }
  if (reply.code === 401 && token === sent) {
    $("wrong-token").textContent = "The server does not know the last one. It makes a new token at each start, unless MDRL_SCALE_TOKEN is set.";
    setToken(null);
  }
  if (reply.state) showServer((server = reply.state));
  if (reply.code === 503 && path !== "state") return call("state").then(() => null); // which says why
  const isTrouble = reply.code === 403 || reply.code >= 500; // no fault of what was sent
  showTrouble(isTrouble ? reply.detail : reply.state?.message);
  return isTrouble || reply.code === 401 ? null : reply;
}

// Answers and undoings that the server has not acknowledged, oldest first. Each is stored under a
// name of its own, so that two tabs never overwrite each other's.
const outbox = [];
const outboxName = ({ review, body }) => `unsent ${review} ${body.key}`;
let lastPosted = 0;
let isKept = true;

function post(review, path, body) {
  const letter = { review, path, body: { ...body, who, key: randomKey() }, order: (lastPosted = Math.max(Date.now(), lastPosted + 1)) };
  outbox.push(letter);
  isKept = ofBrowser(outboxName(letter), JSON.stringify(letter)) !== null;
  $("refused").textContent = "";
  showUnsent();
  wake();
  return letter.body.key;
}

function recoverOutbox(review) {
  let names = [];
  try {
    names = Object.keys(localStorage).filter((name) => name.startsWith(`mdrl-scale unsent ${review} `));
  } catch {
    // Nothing can have been stored.
  }
  const letters = names.map((name) => JSON.parse(localStorage.getItem(name))).filter(Boolean);
  outbox.splice(0, Infinity, ...letters.sort((one, other) => one.order - other.order));
  showUnsent();
}

// Send the oldest letter. Return the reply, or null if the letter is still in the outbox.
async function sendOldest() {
  const [letter] = outbox;
  const reply = await call(letter.path, { ...letter.body, audit: $("audit").checked });
  if (!reply || server.review !== letter.review) return null; // it waits for its own run's server
  outbox.shift();
  ofBrowser(outboxName(letter), null);
  if (reply.code !== 200) $("refused").textContent = `That was not saved. ${reply.detail}`;
  showUnsent();
  return { ...reply, key: letter.body.key };
}

// Return what the page shows, once the server has all that this browser still held for it.
async function connect() {
  for (; ; await pause(server?.status === "unavailable" ? POLL : RETRY)) {
    if (!(await call("state")) || server.status !== "ready") continue;
    recoverOutbox(server.review);
    while (outbox.length && (await sendOldest()));
    const reply = outbox.length ? null : await call("page");
    if (reply?.code === 200) return { ...reply.page, review: reply.state.review, edition: reply.state.edition };
  }
}

for (const kind of ["keydown", "pointerdown", "wheel"]) addEventListener(kind, () => (lastInput = Date.now()), { passive: true });
addEventListener("hashchange", takeTokenFromAddress);
addEventListener("beforeunload", (event) => !isKept && outbox.length && event.preventDefault());

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("token").value.trim());
  $("token").value = "";
  $("token").blur();
};

$("run").onclick = async () => {
  $("run").blur(); // or the next Enter would press it
  const reply = await call("run");
  $("refused").textContent = reply?.detail ?? "";
};

takeTokenFromAddress();
setToken(token);
