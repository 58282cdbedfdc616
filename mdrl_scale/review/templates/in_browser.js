// The keeper of review.html. The answers stay in the browser's storage, until they are saved as a file.

const STORE = `mdrl-scale review ${page.key}`;
let isKept = true;

const keeper = {
  start,
  keep,
  advance,
  takeBack() {},
  typedByOthers: () => [],
  save,
  place: () => `${state.at + 1} of ${questions.length}`,
  show: showCounts,
  showEnd,
};

function start() {
  state = { ...state, saves: 0, savedAs: "" };
  addEventListener("beforeunload", (event) => !isKept && isUnsaved() && event.preventDefault());
  addEventListener("storage", (event) => {
    if (event.key !== STORE) return;
    restore(); // the page is open twice
    show();
  });
  restore();
  go(state.at, { isRead: true });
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

function advance(at, step, then) {
  const onward = [...places().slice(at + 1), ...places().slice(0, at)];
  const skipped = (next) => next > at && !isAnswered(next);
  go(onward.find((next) => !answers.has(next)) ?? onward.find(skipped) ?? questions.length);
  then();
}

const isUnsaved = () => places().some(isAnswered) && state.savedAs !== JSON.stringify(state.steps);

function answersFile() {
  const quoted = (cell) => (/[",;|\s]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const lines = questions.map((question, at) => {
    const cell = cellInFile(answers.get(at) ?? "");
    return [question.cell, question.reason, cell, question.draw ?? "", ...page.fingerprints.slice(at, at + 1)].map(quoted).join(",");
  });
  const header = `id,reason,label,draw${page.fingerprints.length ? ",fingerprint" : ""}`;
  return (page.marked ? "\ufeff" : "") + [header, ...lines, ""].join("\n");
}

// A browser would rename a second download, and the setting would then name the older file.
const fileName = () => page.file.replace(".csv", state.saves > 1 ? `-${state.saves}.csv` : ".csv");

function save() {
  if (!places().some(isAnswered)) return;
  if (isUnsaved()) state.saves += 1;
  state.savedAs = JSON.stringify(state.steps);
  download(fileName(), answersFile());
  keep();
  showProgress();
  const unfinished = places().filter((at) => at in state.drafts || (at === state.at && typed())).map((at) => at + 1);
  const without = `, without what you began on row${unfinished.length > 1 ? "s" : ""} ${unfinished.join(", ")}`;
  tell(`Saved ${fileName()}${unfinished.length ? without : ""}`, unfinished.length > 0);
  $("saved").scrollIntoView({ block: "nearest" });
}

function showCounts() {
  const done = places().filter(isAnswered).length;
  const skipped = answers.size - done;
  $("count").textContent = `${done} of ${questions.length} answered${skipped ? `, ${skipped} skipped` : ""}`;
  Object.assign($("progress"), { max: questions.length || 1, value: answers.size });
  $("save").disabled = $("end-save").disabled = !done;

  const tabs = Object.entries(REASONS).flatMap(([reason, { tab }]) => {
    const own = places().filter((at) => questions[at].reason === reason);
    const next = own.find((at) => !answers.has(at)) ?? own.find((at) => !isAnswered(at)) ?? own[0];
    const properties = { onclick: () => go(next), ariaCurrent: own.includes(state.at) };
    return own.length ? [make("button", properties, `${tab} ${own.filter(isAnswered).length}/${own.length}`)] : [];
  });
  $("reasons").replaceChildren(...(tabs.length > 1 ? tabs : []));
  showSaved();
}

function showEnd() {
  const skipped = places().filter((at) => !isAnswered(at));
  $("end-title").textContent = questions.length ? "That was the last row" : "There is nothing to review";
  $("end-text").textContent = questions.length
    ? `You answered ${counted(questions.length - skipped.length, "row")}. Save them, and give the file to the next run.`
    : "";
  $("end-save").hidden = !questions.length;
  Object.assign($("end-skipped"), { hidden: !skipped.length, onclick: () => go(skipped[0]) });
}

function showSaved() {
  const open = places().filter((at) => questions[at].reason === "audit" && !isAnswered(at)).length;
  const cut = page.setting.lastIndexOf(page.file);
  $("saved").hidden = !state.saves || !places().some(isAnswered) || isUnsaved();
  $("file").textContent = fileName();
  $("setting").textContent = page.setting.slice(0, cut) + fileName() + page.setting.slice(cut + page.file.length);
  $("open-audits").textContent = open
    ? `The file has no answer for ${counted(open, "audit row")}. The estimate of accuracy is soundest with all of them.`
    : "";
  $("unlisted").textContent = page.listed && newClasses.length
    ? `Not in the list: ${newClasses.join(", ")}. Add ${newClasses.length > 1 ? "them" : "it"} to data.classes, or the next run asks again.`
    : "";
}
