// The keeper of the live page. Each answer goes to the server, whose reply brings the next question.
// `questions` are those that this person has answered, and then the open one.

const keys = new WeakMap(); // of each step, as the server knows it
let onArrival = () => {};

const keeper = {
  start,
  keep() {},
  advance(at, step, then) {
    if (step) keys.set(step, post(page.review, "answers", { ticket: questions[at].ticket, label: step[1] === null ? null : cellInFile(step[1]) }));
    awaitQuestion(then);
  },
  takeBack(step) {
    onArrival = () => {};
    post(page.review, "undo", { undoes: keys.get(step) });
  },
  typedByOthers: () => server.typed ?? [],
  async save() {
    const reply = await call("file");
    if (reply?.code !== 200) return tell("The answers cannot be downloaded now.", true);
    download(reply.name, reply.text);
    tell(`Downloaded ${reply.name}. The next run in this folder uses the answers without it.`);
  },
  place: () => `Row ${state.at + 1}`,
  show() {},
  showEnd() {
    $("end-title").textContent = $("audit").checked ? "No audit row is left" : "No row is left to ask about";
    $("end-text").textContent = "Others may still be answering the last ones. A full run brings new rows.";
    $("end-skipped").hidden = true;
  },
};

const isWaiting = () => !questions[state.at];
const openPlace = () => Math.max(-1, ...answers.keys()) + 1;

// Until the next question is here, the last stays in view and takes no answer.
function awaitQuestion(then = () => {}) {
  state.at = questions.length;
  onArrival = then;
  $("search").value = "";
  $("question").inert = $("skip").disabled = true;
  showUndo();
  wake();
}

function arrive(question) {
  // A new model may number the classes anew. The server keeps this seat's row meanwhile.
  if (server.edition !== page.edition) return location.reload();
  if (!question && !$("end").hidden) return;
  const at = openPlace();
  const isSame = (place) => place === at && question?.ticket === questions[at]?.ticket;
  for (const place of Object.keys(state.drafts).map(Number)) if (place >= at && !isSame(place)) delete state.drafts[place];
  questions.splice(at, Infinity, ...(question ? [question] : []));
  replay();
  go(at);
  onArrival();
  onArrival = () => {};
}

// Do the next thing that needs the server, and return how long to wait after it.
async function exchange() {
  if (outbox.length) {
    const reply = await sendOldest();
    if (!reply) return RETRY;
    const step = state.steps.find((one) => keys.get(one) === reply.key);
    if (reply.code !== 200 && step) drop(step);
    else if (reply.question && !outbox.length && isWaiting()) arrive(reply.question);
    return 0;
  }
  if (isWaiting()) {
    const audit = $("audit").checked;
    const reply = await call("next", { audit });
    if (outbox.length || !isWaiting() || audit !== $("audit").checked) return 0;
    if (reply?.code === 200) arrive(reply.question);
    return reply ? POLL : RETRY;
  }
  const reply = await call("state", { renew: Date.now() - lastInput < IDLE });
  const isOpen = !outbox.length && state.at === openPlace() && !isWaiting();
  if (isOpen && reply?.state?.status === "ready" && reply.state.holds !== questions[state.at].ticket) {
    awaitQuestion(() => tell("The last row was left open for a while, so someone else has it now.", true));
  }
  return outbox.length || isWaiting() ? 0 : POLL;
}

async function start() {
  for (const { at, key, cell, text } of page.steps) {
    const known = hasTags || hasNumbers ? -1 : classes.findIndex((one) => one.cell === cell);
    state.steps.push([at, known < 0 ? text : known]);
    keys.set(state.steps.at(-1), key);
  }
  replay();
  $("seat").hidden = document.querySelector("footer").hidden = false;
  $("name").value = ofBrowser("name") ?? "";
  $("name").onchange = () => {
    ofBrowser("name", $("name").value.replace(/[\s\p{C}]+/gu, " ").trim());
    location.reload(); // which brings that person's own answers
  };
  $("seat").onsubmit = (event) => event.preventDefault();
  $("audit").checked = !!ofTab("audit");
  $("audit").onchange = () => {
    ofTab("audit", $("audit").checked ? "yes" : null);
    $("end").hidden = true;
    awaitQuestion();
  };
  awaitQuestion();
  while (server.status !== "ready" || server.review === page.review) {
    const wait = await exchange();
    if (wait) await pause(wait);
  }
  location.reload(); // another run is served here now
}
