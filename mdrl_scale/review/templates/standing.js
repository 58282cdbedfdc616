// What the live page says of the server, and of how the result has moved.

function showTrouble(text) {
  const waiting = outbox.length ? " What is not saved yet is kept in this browser, and will be sent." : "";
  $("trouble").textContent = text ? text + waiting : "";
}

function showUnsent() {
  $("unsent").textContent = outbox.length ? `${outbox.length} not saved yet` : "";
}

// Draw one figure. `points` are [answers, value, interval], oldest first.
function showFigure(id, name, points, spell) {
  const [title, value, change] = $(id).querySelectorAll("small, b");
  const isKnown = (points.at(-1)?.[1] ?? null) !== null;
  $(id).hidden = !points.length;
  $(id).classList.toggle("unknown", !isKnown);
  [title.textContent, value.textContent, change.textContent] = [name, "Not known yet", "Audit rows can tell."];
  if (!isKnown) return;
  const known = points.filter(([, one]) => one !== null);
  const [[start, first], [end, last]] = [known[0], known.at(-1)];
  const inFull = ([, one, interval]) => spell(one) + (interval ? ` (${interval.map(spell).join(" to ")})` : "");
  const way = spell(last) === spell(first) ? "the same as" : `${last > first ? "up" : "down"} from ${inFull(known[0])},`;
  value.textContent = inFull(known.at(-1));
  change.textContent = end > start ? `${way} ${counted(end - start, "answer")} ago` : "";
  const values = known.map(([, one]) => one);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const span = Math.max(high - low, 0.02); // so that a small wobble looks small
  const corners = known.map(([count, one]) => [(100 * (count - start)) / (end - start || 1), 15 - (30 * (one - (low + high) / 2)) / span]);
  $(id).querySelector("polyline").setAttribute("points", corners.join(" "));
}

function showServer({ status, run, progress, course = [], measure, answers, own }) {
  const share = (value) => `${(100 * value).toFixed(1)}%`;
  const spell = measure?.isShare ? share : (value) => value.toFixed(3);
  showFigure("estimate", `Estimated ${measure?.name}`, course.map(([count, value, , interval]) => [count, value, interval]), spell);
  showFigure("accepted", "Rows accepted", course.map(([count, , value]) => [count, value]), share);
  $("standing").hidden = status !== "ready" && !run.offered && !run.running && !run.error;
  $("enough").hidden = progress?.worth_it !== false;
  $("run").disabled = run.running || !run.offered;
  $("run-note").textContent = run.running ? "A full run is under way." : (run.refusal ?? `This runs task=label${status === "ready" ? ", so that the served model learns from all answers" : ""}.`);
  $("run-error").textContent = run.error ? `The last run failed, so the model before it is still served. ${run.error}` : "";
  if (status !== "ready") return;
  $("count").textContent = `${counted(answers, "answer")} saved${own === answers ? "" : `, ${own.toLocaleString("en")} of them yours`}`;
  $("save").disabled = $("end-save").disabled = !answers;
}
