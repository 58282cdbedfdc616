// The answers so far, and what changes them. `page` holds the questions.
// `keeper` puts the answers where they last, and knows which question comes next. It is either that
// of in_browser.js or that of on_server.js.
const { questions, classes, columns } = page;
const hasTags = page.target === "multilabel";
const hasNumbers = page.target === "regression";
const NOUN = hasTags ? "label" : hasNumbers ? "value" : "class";

// A label is a class's number, the name of a new class, or null for a skip. Several labels, or a
// number, are the text of their cell.
// `steps` holds [question, label] in the order given, so that undoing is dropping the last.
// `drafts` holds, for each row that is being ticked, its cell after each tick. An answer takes its
// draft along as the third entry of its step, and undoing it brings the draft back.
let state = { steps: [], drafts: {}, at: 0 };
let answers, newClasses;

const places = () => [...questions.keys()];
const shown = (at = state.at) => questions[at].content ?? page; // has the `rows` and their `pictures`
const isAnswered = (at) => (answers.get(at) ?? null) !== null;
const nameOf = (label) => (typeof label === "string" ? label : classes[label].name);
const allLabels = () => [...classes.keys(), ...new Set([...newClasses, ...ticked().filter((one) => typeof one === "string")])];

// `split_tags` in data/spellings.py reads both forms. A tag with any mark in it needs the list.
const cellOf = (tags) => (!tags.length || tags.some((tag) => /[^\p{L}\p{M}\p{N} _.-]/u.test(tag)) ? JSON.stringify(tags) : tags.join(";"));
const tagsOf = (cell) => (cell.startsWith("[") ? JSON.parse(cell) : cell.split(";"));

// As `escaped` in data/escaping.py. Only new classes need it: all other cells come escaped.
function escaped(text) {
  const isRisky = /^'*(?:[\t\n\f\r ]*[=+\-@＝＋－＠]| *[\t\r\n])/.test(text);
  return isRisky && !/^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$/.test(text) ? `'${text}` : text;
}

const cellInFile = (label) => (typeof label === "string" ? escaped(label) : classes[label].cell);

const classOfTag = new Map(classes.map(({ tag }, label) => [tag, label]));
const tagOf = (label) => (typeof label === "string" ? label : classes[label].tag);
const labelsIn = (cell) => tagsOf(cell).map((tag) => classOfTag.get(tag) ?? tag);
const spelt = (label) => (hasTags ? labelsIn(label).map(nameOf).join(", ") || "no label" : nameOf(label)); // an answer
const unknownOf = (row) => (page.unknown[row] ?? []).map(nameOf).join(", "); // of a partly labelled row

const givenLabel = ({ reason, current }) => (reason === "suspect_label" ? current : undefined);
const draft = () => state.drafts[state.at] ?? [];

// The labels of this row so far.
function ticked() {
  if (!hasTags || !questions[state.at]) return [];
  return labelsIn(draft().at(-1) ?? answers.get(state.at) ?? givenLabel(questions[state.at]) ?? "[]");
}

function replay() {
  answers = new Map(state.steps);
  const used = new Set(answers.values());
  const given = state.steps.map(([, label]) => label);
  const texts = [...keeper.typedByOthers(), ...given.filter((label) => typeof label === "string" && used.has(label))];
  const names = hasTags ? texts.flatMap(tagsOf) : texts;
  newClasses = hasNumbers ? [] : [...new Set(names.filter((name) => !classOfTag.has(name)))];
}

// A class or a number answers the row. One of several labels is ticked, or unticked.
function pick(label) {
  if (!hasTags) return answer(label);
  const before = ticked();
  const wasTicked = before.includes(label);
  tick(wasTicked ? before.filter((one) => one !== label) : [...before, label]);
  tell(`${wasTicked ? "Unticked" : "Ticked"} ${nameOf(label)}`);
}

// Use the label of a labelled row. Tags and numbers are only a start for this row's own.
function borrow(label) {
  if (hasNumbers) return searchFor(label);
  if (!hasTags) return answer(label);
  const both = new Set([...ticked(), ...labelsIn(label)]);
  if (both.size > ticked().length) tick([...both]);
  tell(`Ticked so far: ${ticked().map(nameOf).join(", ")}`);
}

function tick(labels) {
  setDraft(state.at, [...draft(), cellOf(labels.map(tagOf))]);
  showTicks();
}

function setDraft(at, cells) {
  if (cells.length) state.drafts[at] = cells;
  else delete state.drafts[at];
  keeper.keep();
}

function answer(label) {
  const at = state.at;
  if (!questions[at]) return;
  // A skip erases no earlier answer.
  const step = label !== null ? [at, label, draft()] : answers.has(at) ? null : [at, null];
  if (step) state.steps.push(step);
  if (label !== null) setDraft(at, []);
  replay();
  keeper.advance(at, step, () => tellAnswer(at, label));
}

function tellAnswer(at, label) {
  if (label !== null) tell(`Row ${at + 1}: ${spelt(label)}`);
  else if (isAnswered(at)) tell(`Row ${at + 1} stays ${spelt(answers.get(at))}`);
  else if (questions[at].reason !== "audit") tell(`Skipped row ${at + 1}`);
  else tell("Skipped. Leaving out hard audit rows biases the estimate of accuracy, so a best guess is better.", true);
}

// Take back the last thing done: what is typed, then this row's ticks, and only then an answer.
function undo() {
  if (typed()) {
    leaveSearch();
    tell("Took back what was typed");
  } else if (draft().length) {
    setDraft(state.at, draft().slice(0, -1));
    showTicks();
    tell("Took back the last tick");
  } else if (state.steps.length) {
    const step = state.steps.at(-1);
    const [at, label] = step;
    keeper.takeBack(step);
    drop(step);
    tell(`Took back ${label === null ? "the skip" : "the answer"} of row ${at + 1}${label === null ? "" : `: ${spelt(label)}`}`);
  }
}

// Forget a step, and return to its row.
function drop(step) {
  const [at, , ticks] = step;
  state.steps.splice(state.steps.indexOf(step), 1);
  if (ticks) setDraft(at, ticks);
  replay();
  go(at, { isRead: true });
}

let unreadSince = -Infinity; // when this row appeared, until it has been worked on

function go(at, { isRead = false } = {}) {
  state.at = at;
  keeper.keep();
  tell("");
  show();
  focusRow();
  scrollTo(0, 0);
  unreadSince = isRead ? -Infinity : performance.now();
}
