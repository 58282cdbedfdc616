// What is typed: a search of the classes, the name of a new one, or a number.
// Enter takes only what the text leaves no doubt about. All else needs an action of its own.

const MOST_MATCHES = 200;
const MOST_NEAR = 5;
let matches = [];
let selected = -1;

const typed = () => $("search").value.replace(/[\s\p{Cc}]+/gu, " ").trim();

// Spellings that `data.labels` would merge are one class here too, as are top-up and top_up.
const folded = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/(?<=[\p{L}\p{N}])[\s_\p{Pd}]+(?=[\p{L}\p{N}])|\s+/gu, " ");
const searchable = (text) => folded(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "").replaceAll("_", " ");
const searchNames = classes.map(({ name }) => searchable(name));
const searchDescriptions = classes.map(({ description }) => searchable(description));
const searchName = (label) => (typeof label === "string" ? searchable(label) : searchNames[label]);
const existing = (name) =>
  allLabels().find((label) => nameOf(label) === name) ?? allLabels().find((label) => folded(nameOf(label)) === folded(name));

// The labels that hold every typed word, the best first, and last those whose description does.
// `sure` is the one that is clearly meant.
function search(text) {
  const query = searchable(text);
  const words = query.split(" ");
  const exact = existing(text);
  const ranks = [[], [], [], [], []];
  for (const label of allLabels()) {
    const name = searchName(label);
    if (!words.every((word) => name.includes(word))) continue;
    const startsWords = words.every((word) => ` ${name}`.includes(` ${word}`));
    ranks[[label === exact, name === query, name.startsWith(query), startsWords, true].indexOf(true)].push(label);
  }
  const begun = /\p{L}/u.test(query) ? ranks.slice(1, 4).flat() : []; // 7 is not short for 70
  const named = new Set(ranks.flat());
  const described = [...classes.keys()].filter((label) => !named.has(label) && words.every((word) => ` ${searchDescriptions[label]}`.includes(` ${word}`)));
  return { found: [...named, ...described], sure: exact ?? (begun.length === 1 ? begun[0] : undefined) };
}

// The fewest letters to add, drop, change or swap to make `name` of `query`, or any part of `name`.
function editDistance(query, name, isPart) {
  let before = [];
  let last = Array.from({ length: name.length + 1 }, (_, j) => (isPart ? 0 : j));
  for (let i = 1; i <= query.length; i++) {
    const line = [i];
    for (let j = 1; j <= name.length; j++) {
      const isSwap = i > 1 && j > 1 && query[i - 1] === name[j - 2] && query[i - 2] === name[j - 1];
      const change = last[j - 1] + (query[i - 1] !== name[j - 1]);
      line[j] = Math.min(last[j] + 1, line[j - 1] + 1, change, isSwap ? before[j - 2] + 1 : Infinity);
    }
    [before, last] = [last, line];
  }
  return isPart ? Math.min(...last) : last.at(-1);
}

// The labels of which the text may be a typo, the closest first.
function nearLabels(text) {
  const query = searchable(text);
  const most = query.length < 6 ? 1 : query.length < 12 ? 2 : 3;
  return allLabels()
    .map((label) => ({ label, part: editDistance(query, searchName(label), query.length > 3) }))
    .filter(({ part }) => part <= most && part < query.length)
    .map((one) => ({ ...one, whole: editDistance(query, searchName(one.label), false) }))
    .sort((one, other) => one.part - other.part || one.whole - other.whole)
    .map(({ label }) => label);
}

const isNumber = (text) => /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(text);

// As a stray digit or a lost decimal point makes it: further from the labels than they spread.
function isFar(value) {
  const [low, high] = page.range ?? [-Infinity, Infinity];
  return value < low - (high - low) || value > high + (high - low);
}

// Whether the text is an answer that Shift+Enter or its own button must confirm.
const needsConfirming = (text) => (hasNumbers ? isNumber(text) && isFar(Number(text)) : text !== "" && existing(text) === undefined);

function offerLabels(text) {
  const onKeys = new Set(keyed.values());
  const { found, sure } = text ? search(text) : { found: allLabels().filter((label) => !onKeys.has(label)) };
  const listed = found.slice(0, MOST_MATCHES);
  const near = text && sure === undefined && found.length < MOST_NEAR ? nearLabels(text) : [];
  const others = near.filter((label) => !listed.includes(label)).slice(0, MOST_NEAR);
  const buttons = [
    ...listed.map((label) => labelChoice(label, { note: typeof label === "string" && "new" })),
    ...others.map((label) => labelChoice(label, { note: "similar" })),
  ];
  const more = found.length - listed.length;
  return { labels: [...listed, ...others], buttons, sure, note: more ? `And ${more.toLocaleString("en")} more. Type to find them.` : "" };
}

function offerNumber(text) {
  const none = { labels: [], buttons: [] };
  if (!isNumber(text)) return { ...none, note: text && "Type a number with a decimal point, such as -12.5." };
  if (!needsConfirming(text)) return { labels: [text], buttons: [labelChoice(text, { lead: "Value: " })], sure: text, note: "" };
  const [low, high] = page.range.map((value) => Number(value.toPrecision(6)));
  return { ...none, note: `That is far from the labelled values, which run from ${low} to ${high}.` };
}

function showMatches() {
  const text = typed();
  const { labels, buttons, sure, note } = (hasNumbers ? offerNumber : offerLabels)(text);
  matches = labels;
  buttons.forEach((button, place) => Object.assign(button, { id: `match-${place}`, role: "option", tabIndex: -1 }));
  $("matches").replaceChildren(...buttons, hint(note));
  $("matches").scrollTop = 0;
  const lead = hasNumbers ? "Use it anyway: " : page.listed ? "Not listed. I will add it to data.classes: " : `Make a new ${NOUN}: `;
  $("confirm").replaceChildren(needsConfirming(text) ? choice(text, confirmTyped, { keys: ["Shift+Enter"], lead }) : "");
  select(matches.indexOf(sure));
  showUndo();
}

function select(place) {
  $(`match-${selected}`)?.removeAttribute("aria-selected");
  selected = place;
  $(`match-${place}`)?.setAttribute("aria-selected", "true");
  $(`match-${place}`)?.scrollIntoView({ block: "nearest" });
  $("search").setAttribute("aria-activedescendant", place < 0 ? "" : `match-${place}`);
}

function confirmTyped() {
  if (needsConfirming(typed())) pick(typed());
  else takeSelected();
}

function takeSelected() {
  if (selected >= 0) return pick(matches[selected]);
  const choose = matches.length ? "Choose one from the list, or make" : "Change the text, or make";
  const wayOut = page.listed ? "Choose one from the list." : `${choose} a new ${NOUN}.`;
  const why = hasNumbers ? "Check the number." : `No ${NOUN} is named “${typed()}”. ${wayOut}`;
  tell(`Nothing was recorded. ${why}`, true);
  $("confirm").scrollIntoView({ block: "nearest" });
}

function searchFor(text) {
  $("search").value = text;
  showMatches();
  $("search").focus();
}

function leaveSearch() {
  tell("");
  $("search").value = "";
  showMatches();
  focusRow();
}
