"use strict";
// Users' text reaches the document only as text nodes, through `make` and `textContent`.
const $ = (id) => document.getElementById(id);
const page = JSON.parse($("data").textContent);
const { questions, classes, columns } = page;
const hasTags = page.target === "multilabel";
const hasNumbers = page.target === "regression";
const WHAT = hasTags ? "Which labels apply?" : hasNumbers ? "What is its value?" : "Which class is this?";

const STORE = `mdrl-scale review ${page.key}`;
const KEYS = [..."1234567890"];
const MOST_MATCHES = 200;
const REASONS = {
  unknown_group: {
    tab: "Unknown",
    title: "Is this a new class?",
    why: "It is typical of a group of rows that seem to fit no labelled class.",
  },
  label_next: {
    tab: "Label",
    title: WHAT,
    why: "It stands for many rows that the model is unsure of.",
  },
  suspect_label: {
    tab: "Check",
    title: "Is this label right?",
    why: "Models that did not see its label disagree with it.",
  },
  audit: {
    tab: "Audit",
    title: WHAT,
    why: "Drawn at random to measure accuracy, so it has no hint to sway you.",
  },
};

// ---- The answers. A label is a class's number, the name of a new class, or null for a skip.
// Several labels, or a number, are the text of their cell.

// `steps` holds [question, label] in the order given, so that undoing is dropping the last.
let state = { steps: [], at: 0, saves: 0, savedAs: "" };
let answers, newClasses;
let isKept = true;

function replay() {
  answers = new Map(state.steps);
  const used = new Set(answers.values());
  const given = state.steps.map(([, label]) => label);
  const texts = given.filter((label) => typeof label === "string" && used.has(label));
  const newTags = () => texts.flatMap(tagsOf).filter((tag) => !classes.some((one) => one.tag === tag));
  newClasses = hasNumbers ? [] : [...new Set(hasTags ? newTags() : texts)];
}

function restore() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE));
    const isLabel = (label) => label === null || typeof label === "string" || label in classes;
    if (stored.steps.every(([at, label]) => at in questions && isLabel(label))) state = stored;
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

const places = [...questions.keys()];
const isAnswered = (at) => (answers.get(at) ?? null) !== null;
const isUnsaved = () => places.some(isAnswered) && state.savedAs !== JSON.stringify(state.steps);
const nameOf = (label) => (typeof label === "string" ? label : classes[label].name);
const allLabels = () => [...classes.keys(), ...new Set([...newClasses, ...[...ticked].filter((one) => typeof one === "string")])];

// As `join_tags` and `split_tags` in data/spellings.py.
const tagOf = (label) => (typeof label === "string" ? label : classes[label].tag);
const cellOf = (tags) => (!tags.length || tags.some((tag) => /[;|,[{]/.test(tag)) ? JSON.stringify(tags) : tags.join(";"));
const tagsOf = (cell) => (cell.startsWith("[") ? JSON.parse(cell) : cell.split(";"));
const labelOf = (tag) => [...classes.keys()].find((label) => classes[label].tag === tag) ?? tag;
const unknownOf = (row) => (page.unknown[row] ?? []).map(nameOf).join(", "); // of a partly labelled row
let ticked = new Set(); // the labels of this row so far

// A class or a number answers the row. One of several labels is ticked, or unticked.
function pick(label) {
  if (!hasTags) return answer(label);
  if (!ticked.delete(label)) ticked.add(label);
  showChoices(questions[state.at]);
  leaveSearch();
}

function answer(label) {
  const at = state.at;
  if (!questions[at]) return;
  const passesOver = label === null && answers.has(at); // a skip erases no earlier answer
  if (!passesOver) state.steps.push([at, label]);
  replay();
  const onward = [...places.slice(at + 1), ...places.slice(0, at)];
  const skipped = (next) => next > at && !isAnswered(next);
  go(onward.find((next) => !answers.has(next)) ?? onward.find(skipped) ?? questions.length);
  if (label !== null) tell(`Row ${at + 1}: ${nameOf(label)}`);
  else if (isAnswered(at)) tell(`Row ${at + 1} stays ${nameOf(answers.get(at))}`);
  else if (questions[at].reason !== "audit") tell(`Skipped row ${at + 1}`);
  else tell("Skipped. Leaving out hard audit rows biases the estimate of accuracy, so a best guess is better.", true);
}

function undo() {
  if (!state.steps.length) return;
  const [at, label] = state.steps.pop();
  replay();
  go(at);
  tell(`Took back ${label === null ? "the skip" : nameOf(label)}`);
}

function go(at) {
  state.at = at;
  keep();
  show();
  $(questions[at] ? "row" : "end").focus({ preventScroll: true });
  scrollTo(0, 0);
}

// ---- The file of answers

// As `escaped` in data/escaping.py. Only new classes need it: all other cells come escaped.
function escaped(text) {
  const isRisky = /^'*(?:[\t\n\f\r ]*[=+\-@＝＋－＠]| *[\t\r\n])/.test(text);
  return isRisky && !/^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$/.test(text) ? `'${text}` : text;
}

function answersFile() {
  const quoted = (cell) => (/[",;|\s]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const lines = questions.map((question, at) => {
    const label = answers.get(at) ?? "";
    const cell = typeof label === "string" ? escaped(label) : classes[label].cell;
    return [question.cell, question.reason, cell, question.draw ?? "", ...page.fingerprints.slice(at, at + 1)].map(quoted).join(",");
  });
  const header = `id,reason,label,draw${page.fingerprints.length ? ",fingerprint" : ""}`;
  return (page.marked ? "\ufeff" : "") + [header, ...lines, ""].join("\n");
}

// A browser would rename a second download, and the setting would then name the older file.
const fileName = () => page.file.replace(".csv", state.saves > 1 ? `-${state.saves}.csv` : ".csv");

function save() {
  if (!places.some(isAnswered)) return;
  if (isUnsaved()) state.saves += 1;
  state.savedAs = JSON.stringify(state.steps);
  const href = URL.createObjectURL(new Blob([answersFile()], { type: "text/csv;charset=utf-8" }));
  make("a", { href, download: fileName() }).click();
  keep();
  showProgress();
  tell(`Saved ${fileName()}`);
  $("saved").scrollIntoView({ block: "nearest" });
}

// ---- Drawing

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const userText = (tag, text, className = "") => make(tag, { dir: "auto", className }, text);
const breakable = (label) => nameOf(label).split(/(?<=_)/).flatMap((part) => [part, make("wbr")]);
const hint = (text) => make("p", { className: "hint" }, text);
const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const ofKind = (kind) => [...columns.keys()].filter((column) => columns[column].kind === kind);

function tell(text, isNotice = false) {
  $("status").textContent = text;
  $("status").className = isNotice ? "notice" : "";
}

function show() {
  const question = questions[state.at];
  $("question").hidden = !question;
  $("end").hidden = !!question;
  $("search").value = "";
  showProgress();
  if (!question) return showEnd();
  const { title, why } = REASONS[question.reason];
  const isFirstLook = question.reason === "label_next" && !question.likeliest.length && question.current === undefined;
  $("title").textContent = question.group ? `Group ${question.group}: ${title.toLowerCase()}` : title;
  $("why").textContent = isFirstLook ? "It is typical of a part of the data that has no label yet." : why;
  if (question.reason === "suspect_label" && unknownOf(question.row)) {
    $("why").append(" Not known: ", make("bdi", {}, unknownOf(question.row)), ". They stay unknown if you change no tick.");
  }
  $("place").replaceChildren(`${state.at + 1} of ${questions.length} · id `, make("bdi", {}, question.id));
  $("answered").textContent = isAnswered(state.at) ? `You answered ${nameOf(answers.get(state.at))}.` : "";
  $("content").replaceChildren(...rowContent(question.row));
  showExamples(question);
  const start = hasTags && (answers.get(state.at) ?? (question.reason === "suspect_label" && question.current));
  ticked = new Set(start ? tagsOf(start).map(labelOf) : []);
  showChoices(question);
  showMatches();
}

function showProgress() {
  const done = places.filter(isAnswered).length;
  const skipped = answers.size - done;
  $("count").textContent = `${done} of ${questions.length} answered${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign($("progress"), { max: questions.length || 1, value: answers.size });
  $("undo").disabled = !state.steps.length;
  $("skip").disabled = !questions[state.at];
  $("save").disabled = $("end-save").disabled = !done;

  const tabs = Object.entries(REASONS).flatMap(([reason, { tab }]) => {
    const own = places.filter((at) => questions[at].reason === reason);
    const next = own.find((at) => !answers.has(at)) ?? own.find((at) => !isAnswered(at)) ?? own[0];
    const properties = { onclick: () => go(next), ariaCurrent: own.includes(state.at) };
    return own.length ? [make("button", properties, `${tab} ${own.filter(isAnswered).length}/${own.length}`)] : [];
  });
  $("reasons").replaceChildren(...(tabs.length > 1 ? tabs : []));

  const open = places.filter((at) => questions[at].reason === "audit" && !isAnswered(at)).length;
  const cut = page.setting.lastIndexOf(page.file);
  $("saved").hidden = !state.saves || !done || isUnsaved();
  $("file").textContent = fileName();
  $("setting").textContent = page.setting.slice(0, cut) + fileName() + page.setting.slice(cut + page.file.length);
  $("open-audits").textContent = open
    ? `The file has no answer for ${counted(open, "audit row")}. The estimate of accuracy is soundest with all of them.`
    : "";
  showHistory();
}

function showHistory() {
  $("history").hidden = !answers.size;
  if (!$("history").open) return;
  const [text] = ofKind("text");
  const lines = places.filter((at) => answers.has(at)).map((at) => {
    const start = page.rows[questions[at].row]?.[text]?.slice(0, 80) ?? questions[at].id;
    const label = isAnswered(at) ? userText("span", nameOf(answers.get(at))) : make("span", { className: "hint" }, "skipped");
    return make("button", { className: "choice", onclick: () => go(at) }, make("small", {}, at + 1), userText("span", start), label);
  });
  $("answers").replaceChildren(...lines);
}

function showEnd() {
  const skipped = places.filter((at) => !isAnswered(at));
  $("end-title").textContent = questions.length ? "That was the last row" : "There is nothing to review";
  $("end-text").textContent = questions.length
    ? `You answered ${counted(questions.length - skipped.length, "row")}. Save them, and give the file to the next run.`
    : "";
  $("end-save").hidden = !questions.length;
  Object.assign($("end-skipped"), { hidden: !skipped.length, onclick: () => go(skipped[0]) });
}

// A row's pictures and texts.
function media(row) {
  const values = page.rows[row];
  const shown = [...ofKind("image"), ...ofKind("text")];
  return (values ? shown : []).flatMap((column) => {
    const { name, kind } = columns[column];
    const value = values[column];
    const caption = shown.length > 1 ? [make("small", {}, name)] : [];
    if (value === null) return [...caption, hint(kind === "image" ? "No picture could be read." : "No text.")];
    if (kind === "text") return [...caption, userText("div", value, value.length > 400 ? "text long" : "text")];
    return [...caption, make("img", { src: `data:image/jpeg;base64,${page.pictures[value]}`, alt: name })];
  });
}

function rowContent(row) {
  const values = page.rows[row];
  if (!values) return [hint("This row has nothing that can be shown here. Look it up by its id.")];
  const cells = ofKind("plain").map((column) => {
    const value = values[column] ?? "–";
    const className = value.length > 60 ? "long" : "";
    return make("div", { className }, make("dt", {}, columns[column].name), userText("dd", value, "text"));
  });
  return [
    ...media(row),
    ...(cells.length ? [make("dl", {}, ...cells)] : []),
    hint(page.leftOut ? `And ${counted(page.leftOut, "more column")}.` : ""),
  ];
}

function showExamples({ row, examples }) {
  $("near").hidden = !examples.length;
  const named = (label, other) => {
    const unknown = unknownOf(other) && make("small", {}, ` (not known: ${unknownOf(other)})`);
    return make("button", { className: "label", dir: "auto", onclick: () => answer(label) }, ...breakable(label), unknown);
  };
  const plain = ofKind("plain");
  const parts = [];
  if (plain.length < columns.length || !plain.length) {
    const cards = examples.map(([other, label]) => make("div", {}, named(label, other), ...media(other)));
    parts.push(make("div", { className: ofKind("image").length ? "cards pictures" : "cards" }, ...cards));
  }
  if (plain.length) {
    const heads = ["", "This row", ...examples.map(([other, label]) => named(label, other))];
    const lines = plain.map((column) => {
      const values = [row, ...examples.map(([other]) => other)].map((one) => page.rows[one][column] ?? "–");
      const cells = values.map((value) =>
        userText("td", value.length > 80 ? `${value.slice(0, 79)}…` : value, value === values[0] ? "same" : ""),
      );
      return make("tr", {}, make("th", { scope: "row" }, columns[column].name), ...cells);
    });
    const head = make("tr", {}, ...heads.map((one) => make("th", { scope: "col" }, one)));
    parts.push(make("div", { className: "scroll" }, make("table", {}, head, ...lines)));
  }
  $("examples").replaceChildren(...(examples.length ? parts : []));
}

// ---- Choosing a class

let keyed = new Map(); // the label that each key gives
let matches = [];
let selected = -1;

// With few classes each keeps its key on every row, which is quick, and hints at nothing.
function fixedKeys() {
  const keys = new Map();
  const areDigits = classes.every(({ name }) => KEYS.includes(name));
  for (const label of allLabels()) {
    const own = areDigits && KEYS.includes(nameOf(label)) ? [nameOf(label)] : [];
    const key = [...own, ...KEYS].find((one) => !keys.has(one));
    if (key) keys.set(key, label);
  }
  return keys;
}

// With many, the likeliest come first. The classes that were made last follow, from key 6.
function likelyKeys({ reason, likeliest, suggested }) {
  if (reason === "audit") return new Map();
  const likely = likeliest.length ? likeliest.map(([label]) => label) : [suggested ?? []].flat();
  const recent = newClasses.slice(-5).map((label) => [KEYS[5 + (newClasses.indexOf(label) % 5)], label]);
  recent.sort(([one], [other]) => KEYS.indexOf(one) - KEYS.indexOf(other));
  return new Map([...likely.slice(0, 5).map((label, place) => [KEYS[place], label]), ...recent]);
}

// What Enter gives: a suspect's own label, or the last answer in the same unknown group.
function firstChoice({ row, reason, current, group }) {
  if (hasTags && reason === "suspect_label" && unknownOf(row)) {
    const isAsGiven = ticked.size === tagsOf(current).length && tagsOf(current).every((tag) => ticked.has(labelOf(tag)));
    if (isAsGiven) return ["What is known is right: ", current];
  }
  if (hasTags) return [ticked.size ? "Done: " : "No label applies: ", cellOf([...ticked].map(tagOf))];
  if (reason === "suspect_label" && current !== undefined) return ["The label is right: ", current];
  const fellows = state.steps.filter(([at, label]) => at !== state.at && label !== null && questions[at].group === group);
  return group && fellows.length ? ["As before in this group: ", fellows.at(-1)[1]] : [];
}

function choice(label, { key, lead, note }) {
  const name = make("span", {}, lead, make(lead ? "b" : "span", {}, make("bdi", {}, ...breakable(label))));
  const parts = [key && make("kbd", {}, key), name, note && make("small", {}, note)];
  const isWhole = key === "Enter";
  const button = make("button", { className: "choice", onclick: () => (isWhole ? answer : pick)(label) }, ...parts);
  if (hasTags && !isWhole) button.ariaPressed = ticked.has(label);
  return button;
}

function showChoices(question) {
  const shares = new Map(question.likeliest);
  keyed = classes.length <= KEYS.length ? fixedKeys() : likelyKeys(question);
  const buttons = [...keyed].map(([key, label]) => {
    const note = shares.has(label) ? percent(shares.get(label)) : typeof label === "string" && "new";
    const button = choice(label, { key, note });
    button.style.setProperty("--share", `${100 * (shares.get(label) ?? 0)}%`);
    return button;
  });
  const [lead, label] = firstChoice(question);
  if (lead) {
    keyed.set("Enter", label);
    buttons.unshift(choice(label, { key: "Enter", lead }));
    buttons[0].classList.add("first");
  }
  $("choices").replaceChildren(...buttons);
  $("choices").className = classes.length > 4 && classes.length <= KEYS.length ? "paired" : "";
  $("search").placeholder = allLabels().length ? "Search, or name a new class" : "Type the name of its class";
  if (hasTags) $("search").placeholder = "Search, or name a new label";
  if (hasNumbers) $("search").placeholder = `Type its value${question.suggested ? `. Predicted: ${question.suggested}` : ""}`;
}

// Spellings that `data.labels` would merge are one class here too.
const folded = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
const searchable = (text) => folded(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "").replaceAll("_", " ");
const searchNames = classes.map(({ name }) => searchable(name));
const typed = () => $("search").value.replace(/[\s\p{Cc}]+/gu, " ").trim();
const isAllowed = (text) => !hasNumbers || /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(text);
const existing = (name) =>
  allLabels().find((label) => nameOf(label) === name) ?? allLabels().find((label) => folded(nameOf(label)) === folded(name));

function search(text) {
  const query = searchable(text);
  const words = query.split(" ");
  const exact = existing(text);
  const ranks = [[], [], [], [], []];
  for (const label of allLabels()) {
    const name = typeof label === "string" ? searchable(label) : searchNames[label];
    if (!words.every((word) => name.includes(word))) continue;
    const startsWords = words.every((word) => ` ${name}`.includes(` ${word}`));
    ranks[[label === exact, name === query, name.startsWith(query), startsWords, true].indexOf(true)].push(label);
  }
  return ranks.flat();
}

function showMatches() {
  const text = typed();
  const onKeys = new Set(keyed.values());
  const found = text ? search(text) : allLabels().filter((label) => !onKeys.has(label));
  matches = found.slice(0, MOST_MATCHES);
  const buttons = matches.map((label) => choice(label, { note: typeof label === "string" && "new" }));
  if (text && existing(text) === undefined && isAllowed(text)) {
    matches.push(text);
    buttons.push(choice(text, { lead: hasNumbers ? "Value: " : hasTags ? "New label: " : "New class: ", note: found.length ? "Shift+Enter" : "" }));
    buttons.at(-1).classList.add("making");
  }
  buttons.forEach((button, place) => Object.assign(button, { id: `match-${place}`, role: "option", tabIndex: -1 }));
  const more = found.length - MOST_MATCHES;
  $("matches").replaceChildren(...buttons, hint(more > 0 ? `And ${more.toLocaleString("en")} more. Type to find them.` : ""));
  if (text && !isAllowed(text)) $("matches").append(hint("Type a number with a decimal point, such as -12.5."));
  $("matches").scrollTop = 0;
  select(text ? 0 : -1);
}

function select(place) {
  $(`match-${selected}`)?.removeAttribute("aria-selected");
  selected = place;
  $(`match-${place}`)?.setAttribute("aria-selected", "true");
  $(`match-${place}`)?.scrollIntoView({ block: "nearest" });
  $("search").setAttribute("aria-activedescendant", place < 0 ? "" : `match-${place}`);
}

// ---- Keys. Every letter starts a search, so none is a command.

function leaveSearch() {
  $("search").value = "";
  showMatches();
  $("row").focus({ preventScroll: true });
}

function searchAction({ key, shiftKey }) {
  if (key === "Escape") return leaveSearch;
  if (key === "ArrowDown" && matches.length) return () => select((selected + 1) % matches.length);
  if (key === "ArrowUp" && matches.length) return () => select((selected > 0 ? selected : matches.length) - 1);
  if (key === "Enter" && shiftKey && typed() && isAllowed(typed())) return () => pick(existing(typed()) ?? typed());
  if (key === "Enter" && selected >= 0 && matches.length) return () => pick(matches[selected]);
}

function pageAction({ key, target }) {
  if (key === "ArrowLeft") return undo;
  if (!questions[state.at] || (key === "Enter" && target.closest("button, summary"))) return;
  if (key === "ArrowRight") return () => answer(null);
  if (key === "/") return () => $("search").focus();
  if (keyed.has(key)) return () => (key === "Enter" ? answer : pick)(keyed.get(key));
  if (/^\S$/u.test(key) || key === "Dead" || key === "Process") $("search").focus(); // and it is typed there
}

addEventListener("keydown", (event) => {
  if (event.isComposing || event.altKey) return;
  const inSearch = event.target === $("search");
  let action;
  if (event.ctrlKey || event.metaKey) action = { s: save, z: !typed() && undo }[event.key];
  else action = inSearch ? searchAction(event) : pageAction(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not answer row after row.
  if (!event.repeat || (inSearch && event.key.startsWith("Arrow"))) action();
});
// Nor must a double click answer the next row too.
$("question").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), true);
addEventListener("beforeunload", (event) => !isKept && isUnsaved() && event.preventDefault());
addEventListener("storage", (event) => {
  if (event.key !== STORE) return;
  restore(); // the page is open twice
  show();
});
$("search").oninput = showMatches;
$("history").ontoggle = showHistory;
$("undo").onclick = undo;
$("skip").onclick = () => answer(null);
$("save").onclick = $("end-save").onclick = save;

restore();
go(state.at);
