"use strict";
// The answers so far, and what changes them. They are kept in the browser's storage.
const $ = (id) => document.getElementById(id);
const page = JSON.parse($("data").textContent);
const { questions, classes, columns } = page;
const hasTags = page.target === "multilabel";
const hasNumbers = page.target === "regression";
const NOUN = hasTags ? "label" : hasNumbers ? "value" : "class";
const STORE = `mdrl-scale review ${page.key}`;

// A label is a class's number, the name of a new class, or null for a skip. Several labels, or a
// number, are the text of their cell.
// `steps` holds [question, label] in the order given, so that undoing is dropping the last.
// `drafts` holds, for each row that is being ticked, its cell after each tick. An answer takes its
// draft along as the third entry of its step, and undoing it brings the draft back.
let state = { steps: [], drafts: {}, at: 0, saves: 0, savedAs: "" };
let answers, newClasses;
let isKept = true;

const places = [...questions.keys()];
const isAnswered = (at) => (answers.get(at) ?? null) !== null;
const nameOf = (label) => (typeof label === "string" ? label : classes[label].name);
const allLabels = () => [...classes.keys(), ...new Set([...newClasses, ...ticked().filter((one) => typeof one === "string")])];

// `split_tags` in data/spellings.py reads both forms. A tag with any mark in it needs the list.
const cellOf = (tags) => (!tags.length || tags.some((tag) => /[^\p{L}\p{M}\p{N} _.-]/u.test(tag)) ? JSON.stringify(tags) : tags.join(";"));
const tagsOf = (cell) => (cell.startsWith("[") ? JSON.parse(cell) : cell.split(";"));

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
  const texts = given.filter((label) => typeof label === "string" && used.has(label));
  const newTags = () => texts.flatMap(tagsOf).filter((tag) => !classOfTag.has(tag));
  newClasses = hasNumbers ? [] : [...new Set(hasTags ? newTags() : texts)];
}

function restore() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE));
    const isLabel = (label) => label === null || typeof label === "string" || label in classes;
    if (stored.steps.every(([at, label]) => at in questions && isLabel(label))) state = { ...state, ...stored };
  } catch {
    // Nothing is stored, or nothing can be. `keep` tells which.
  }
  replay();
}

function keep() {
  try {
    localStorage.setItem(STORE, JSON.stringify(state));
    isKept = true;
  } catch {
    isKept = false;
  }
  $("no-storage").hidden = isKept;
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
  keep();
}

function answer(label) {
  const at = state.at;
  if (!questions[at]) return;
  if (label !== null) {
    state.steps.push([at, label, draft()]);
    setDraft(at, []);
  } else if (!answers.has(at)) state.steps.push([at, null]); // a skip erases no earlier answer
  replay();
  const onward = [...places.slice(at + 1), ...places.slice(0, at)];
  const skipped = (next) => next > at && !isAnswered(next);
  go(onward.find((next) => !answers.has(next)) ?? onward.find(skipped) ?? questions.length);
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
    const [at, label, ticks] = state.steps.pop();
    if (ticks) setDraft(at, ticks);
    replay();
    go(at, { isRead: true });
    tell(`Took back ${label === null ? "the skip" : "the answer"} of row ${at + 1}${label === null ? "" : `: ${spelt(label)}`}`);
  }
}

let unreadSince = -Infinity; // when this row appeared, until it has been worked on

function go(at, { isRead = false } = {}) {
  state.at = at;
  keep();
  tell("");
  show();
  focusRow();
  scrollTo(0, 0);
  unreadSince = isRead ? -Infinity : performance.now();
}
