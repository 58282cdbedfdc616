// The question, the progress and the list of answers.

// No question can be answered with yes or no, since those may be the classes.
const WHAT = hasTags ? "Which labels apply?" : hasNumbers ? "What is its value?" : "Which class is this?";
const REASONS = {
  conflict: { tab: "Conflict", why: "The files of answers disagree about it. Your answer settles that." },
  unlisted_label: { tab: "Not listed", why: "Its answer is not in the list of classes. If that was no slip, skip the row and add the name to data.classes." },
  unknown_group: { tab: "Unknown", why: "It is typical of rows that seem to fit no labelled class, so it may need a new one." },
  label_next: { tab: "Label", why: "It stands for many rows that the model is unsure of." },
  sources_disagree: { tab: "Disagree", why: "The model reads it one way, and its weak labels say another." },
  suspect_label: { tab: "Check", why: "Models that were not told so disagree." },
  audit: { tab: "Audit", why: "Drawn at random to measure accuracy, so it has no hint to sway you." },
};

const userText = (tag, text, className = "") => make(tag, { dir: "auto", className }, text);
const breakable = (text) => text.split(/(?<=_)/).flatMap((part) => [part, make("wbr")]);
const hint = (text) => make("p", { className: "hint" }, text);
const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
const ofKind = (kind) => [...columns.keys()].filter((column) => columns[column].kind === kind);

function tell(text, isNotice = false) {
  $("status").textContent = text;
  $("status").className = isNotice ? "notice" : "";
}

const focusRow = () => $(questions[state.at] ? "row" : "end").focus({ preventScroll: true });

// Keep the parts of the document that suit this kind of label.
function showKind() {
  const facts = [page.target, page.listed ? "listed" : "unlisted"];
  for (const part of document.querySelectorAll("[data-if]")) {
    if (facts.includes(part.dataset.if)) delete part.dataset.if;
    else part.remove();
  }
  $("search").ariaLabel = hasNumbers ? "Type the value" : page.listed ? "Search the listed labels" : "Search the labels, or name a new one";
}

function show() {
  const question = questions[state.at];
  Object.assign($("question"), { hidden: !question, inert: false });
  $("end").hidden = !!question;
  $("search").value = "";
  showProgress();
  if (!question) return keeper.showEnd();
  showQuestion(question);
  $("content").replaceChildren(...rowContent(question.row));
  showSaid(question);
  showExamples(question);
  showChoices(question);
  showMatches();
}

function showQuestion(question) {
  const given = givenLabel(question);
  const isFirstLook = question.reason === "label_next" && !question.likeliest.length && question.current === undefined;
  const column = page.label ? [make("bdi", { className: "column" }, page.label), " "] : [];
  $("title").replaceChildren(...column, WHAT);
  $("asked").replaceChildren(page.label ? make("bdi", {}, page.label) : "");
  $("why").textContent = question.isPast ? "" : isFirstLook ? "It is typical of a part of the data that has no label yet." : REASONS[question.reason].why;
  if (question.group) $("why").prepend(make("b", {}, `Group ${question.group}. `));
  if (given !== undefined) $("why").prepend("It was given ", make("b", {}, make("bdi", {}, spelt(given))), ". ");
  if (question.reason === "unlisted_label" && question.suggested !== undefined) {
    $("why").append(" Suggested: ", labelButton(question.suggested), ".");
  }
  if (given !== undefined && unknownOf(question.row)) {
    $("why").append(" Not known: ", make("bdi", {}, unknownOf(question.row)), ". They stay unknown if you change no tick.");
  }
  $("place").replaceChildren(`${keeper.place()} · id `, make("bdi", {}, question.id));
  $("answered").textContent = isAnswered(state.at) ? `You answered ${spelt(answers.get(state.at))}.` : "";
}

function showTicks() {
  unreadSince = -Infinity;
  showChoices(questions[state.at]);
  const place = typed() ? 0 : $("matches").scrollTop; // a long list stays under the pointer
  leaveSearch();
  $("matches").scrollTop = place;
}

function showUndo() {
  $("undo").disabled = !state.steps.length && !draft().length && !typed();
}

function showProgress() {
  showUndo();
  $("skip").disabled = !questions[state.at];
  keeper.show();
  showHistory();
}

function showHistory() {
  $("history").hidden = !answers.size;
  if (!$("history").open) return;
  const [text] = ofKind("text");
  const lines = places().filter((at) => answers.has(at)).map((at) => {
    const start = shown(at).rows[questions[at].row]?.[text]?.slice(0, 80) ?? questions[at].id;
    const label = isAnswered(at) ? userText("span", spelt(answers.get(at))) : make("span", { className: "hint" }, "skipped");
    return make("button", { className: "choice", onclick: () => go(at) }, make("small", {}, at + 1), userText("span", start), label);
  });
  $("answers").replaceChildren(...lines);
}
