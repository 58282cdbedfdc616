// The buttons that answer a row, and their keys.

const KEYS = [..."1234567890"];
let keyed = new Map(); // the label that each key gives

const numberIn = (name) => name.match(/^[+-]?\d+(?:[.,]\d+)?/)?.[0]; // that it starts with

// Where the classes are numbers such as 12, the key 1 must start that name, and not pick another.
function areDigitsTyped() {
  const numbers = allLabels().map((label) => numberIn(nameOf(label))).filter(Boolean);
  const haveOwnKeys = classes.length <= KEYS.length && new Set(numbers.filter((one) => KEYS.includes(one))).size === numbers.length;
  return 2 * numbers.length > allLabels().length && !haveOwnKeys;
}

// With few classes each keeps its key on every row, which is quick, and hints at nothing.
function fixedKeys() {
  const keys = new Map();
  const ownKey = (label) => KEYS.find((key) => key === numberIn(nameOf(label)) && !keys.has(key));
  for (const label of classes.keys()) if (ownKey(label)) keys.set(ownKey(label), label);
  for (const label of allLabels().filter((one) => ![...keys.values()].includes(one))) {
    const key = ownKey(label) ?? KEYS.find((one) => !keys.has(one));
    if (key) keys.set(key, label);
  }
  return [...keys].sort(([, one], [, other]) => allLabels().indexOf(one) - allLabels().indexOf(other));
}

// With many, the likeliest come first. The classes that were made last follow, from key 6.
// Where a row is in dispute, the labels at stake go before the likeliest.
function likelyKeys({ reason, likeliest, suggested, said = [] }) {
  if (reason === "audit") return [];
  const isDisputed = ["conflict", "unlisted_label", "sources_disagree"].includes(reason);
  const atStake = isDisputed ? [suggested, ...said.map(([, , label]) => label)].filter((label) => (label ?? null) !== null) : [];
  const first = hasTags ? atStake.flatMap(labelsIn) : atStake;
  const others = likeliest.length || hasTags ? likeliest.map(([label]) => label) : [suggested ?? []].flat();
  const likely = [...new Set([...first, ...others])];
  const leading = likely.slice(0, 5);
  const recent = newClasses.slice(-5).filter((label) => !leading.includes(label)).map((label) => [KEYS[5 + (newClasses.indexOf(label) % 5)], label]);
  recent.sort(([one], [other]) => KEYS.indexOf(one) - KEYS.indexOf(other));
  return [...leading.map((label, place) => [KEYS[place], label]), ...recent];
}

// The answer that needs no choice: the ticks, a suspect's own label, or the last answer in the same
// unknown group. Undefined if there is none.
function readyAnswer(question) {
  const given = givenLabel(question);
  if (hasTags) return readyTicks(question, given);
  if (given !== undefined) return { key: "Enter", lead: "Keep ", label: given };
  const { group } = question;
  const fellows = state.steps.filter(([at, label]) => at !== state.at && label !== null && questions[at].group === group);
  if (group && fellows.length) return { key: "Enter", lead: "As before in this group: ", label: fellows.at(-1)[1] };
}

function readyTicks({ row }, given) {
  const tags = ticked().map(tagOf);
  if (given !== undefined && tags.length === tagsOf(given).length && tagsOf(given).every((tag) => tags.includes(tag))) {
    return { key: "Enter", lead: unknownOf(row) ? "Keep what is known: " : "Keep ", label: given };
  }
  // Enter ends most rows, so one too many would say of an unread row that no label applies.
  return { key: tags.length ? "Enter" : "Shift+Enter", lead: "Done: ", label: cellOf(tags) };
}

function finish({ label }) {
  if (!typed()) return answer(label);
  tell(`“${typed()}” is typed but not chosen. Choose it, or delete it.`, true);
  $("search").focus();
}

function choice(text, onclick, { keys = [], lead, note, about } = {}) {
  const name = make("span", {}, lead, make(lead ? "b" : "span", {}, make("bdi", {}, ...breakable(text))), about && userText("span", about, "about"));
  const parts = [...keys.map((key) => make("kbd", {}, key)), name, note && make("small", {}, note)];
  return make("button", { className: "choice", onclick }, ...parts);
}

function labelChoice(label, more) {
  const { description, lacksLabels } = typeof label === "string" ? {} : classes[label];
  const about = [description, lacksLabels && "(no labelled row yet)"].filter(Boolean).join(" ");
  const button = choice(nameOf(label), () => pick(label), { ...more, about });
  if (about) button.title = about; // a long one is cut short on the button
  if (hasTags) button.ariaPressed = ticked().includes(label);
  return button;
}

function showChoices(question) {
  const shares = new Map(question.likeliest);
  const offered = hasNumbers ? [] : classes.length <= KEYS.length ? fixedKeys() : likelyKeys(question);
  const ready = readyAnswer(question);
  const given = hasTags ? undefined : givenLabel(question);
  keyed = new Map(areDigitsTyped() ? [] : offered);
  const buttons = offered.map(([key, label]) => {
    const note = shares.has(label) ? percent(shares.get(label)) : typeof label === "string" && "new";
    const keys = [...(keyed.has(key) ? [key] : []), ...(label === given ? ["Enter"] : [])];
    const lead = given === undefined ? "" : label === given ? "Keep " : "Change to ";
    const button = labelChoice(label, { keys, lead, note });
    button.style.setProperty("--share", `${100 * (shares.get(label) ?? 0)}%`);
    button.classList.toggle("ready", label === given);
    return button;
  });
  if (ready && !offered.some(([, label]) => label === given)) {
    const button = choice(spelt(ready.label), () => finish(ready), { keys: [ready.key], lead: ready.lead });
    button.classList.add("ready", "whole");
    // Keeping a label must be in view. Any other comes last, so that it moves no button as it grows.
    buttons.splice(given === undefined ? buttons.length : 0, 0, button);
  }
  $("choices").replaceChildren(...buttons);
  $("choices").className = classes.length > 4 && classes.length <= KEYS.length ? "paired" : "";
  $("search").placeholder = allLabels().length || hasTags ? `Search, or name a new ${NOUN}` : "Type the name of its class";
  if (page.listed) $("search").placeholder = "Search the list";
  if (hasNumbers) $("search").placeholder = `Type its value${question.suggested ? `. Predicted: ${question.suggested}` : ""}`;
}
