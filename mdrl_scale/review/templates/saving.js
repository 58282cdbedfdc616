// The file of answers.

const isUnsaved = () => places.some(isAnswered) && state.savedAs !== JSON.stringify(state.steps);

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
  const unfinished = places.filter((at) => at in state.drafts || (at === state.at && typed())).map((at) => at + 1);
  const without = `, without what you began on row${unfinished.length > 1 ? "s" : ""} ${unfinished.join(", ")}`;
  tell(`Saved ${fileName()}${unfinished.length ? without : ""}`, unfinished.length > 0);
  $("saved").scrollIntoView({ block: "nearest" });
}

function showSaved() {
  const open = places.filter((at) => questions[at].reason === "audit" && !isAnswered(at)).length;
  const cut = page.setting.lastIndexOf(page.file);
  $("saved").hidden = !state.saves || !places.some(isAnswered) || isUnsaved();
  $("file").textContent = fileName();
  $("setting").textContent = page.setting.slice(0, cut) + fileName() + page.setting.slice(cut + page.file.length);
  $("open-audits").textContent = open
    ? `The file has no answer for ${counted(open, "audit row")}. The estimate of accuracy is soundest with all of them.`
    : "";
  $("unlisted").textContent = page.listed && newClasses.length
    ? `Not in the list: ${newClasses.join(", ")}. Add ${newClasses.length > 1 ? "them" : "it"} to data.classes, or the next run asks again.`
    : "";
}
