// Keys, clicks and taps, and the start of the page. Every letter starts a search, so none is a command.

// For how many milliseconds a row that has just appeared takes no answer from a key. Two digits may
// be hit at once, and Enter follows anything by habit.
const DIGIT_DELAY = 250;
const ENTER_DELAY = 700;
const DOUBLE_CLICK = { milliseconds: 500, pixels: 32 };

function onceRead(delay, action) {
  if (performance.now() - unreadSince >= delay) return action;
  return () => tell("That key came too soon after the last one, so this row is still open.", true);
}

function searchAction({ key, shiftKey }) {
  if (key === "Escape") return leaveSearch;
  if (key === "ArrowDown" && matches.length) return () => select((selected + 1) % matches.length);
  if (key === "ArrowUp" && matches.length) return () => select((selected > 0 ? selected : matches.length) - 1);
  if (key === "Enter" && (typed() || selected >= 0)) return shiftKey ? confirmTyped : takeSelected;
}

function enterAction({ shiftKey }) {
  const ready = readyAnswer(questions[state.at]);
  if (!ready) return;
  if (ready.key === (shiftKey ? "Shift+Enter" : "Enter")) return onceRead(ENTER_DELAY, () => finish(ready));
  if (!shiftKey) return () => tell("Nothing is ticked. If no label applies, press Shift+Enter.", true);
}

function pageAction(event) {
  const { key, target } = event;
  if (key === "ArrowLeft") return undo;
  if (!questions[state.at]) return;
  if (key === "Enter") return target.closest("button, summary") ? undefined : enterAction(event);
  if (key === "ArrowRight") return () => answer(null);
  if (key === "/") return () => $("search").focus();
  if (keyed.has(key)) return onceRead(hasTags ? 0 : DIGIT_DELAY, () => pick(keyed.get(key)));
  if (KEYS.includes(key) && keyed.size && !allLabels().some((label) => numberIn(nameOf(label)))) {
    return () => tell(`No ${NOUN} has the key ${key}.`, true);
  }
  if (/^\S$/u.test(key) || key === "Dead" || key === "Process") $("search").focus(); // and it is typed there
}

function commandAction({ key, shiftKey }) {
  return shiftKey ? undefined : { s: keeper.save, z: undo }[key.toLowerCase()];
}

addEventListener("keydown", (event) => {
  // Safari ends a composition before it sends the Enter that did so, which only its code shows.
  if (event.isComposing || (event.key === "Enter" && event.keyCode === 229) || event.altKey) return;
  if (event.target.closest("form")) return; // a name or a token is being typed
  const inSearch = event.target === $("search");
  const isCommand = event.ctrlKey || event.metaKey;
  // A key that is held down must not answer row after row, nor press a button again and again.
  const isHeld = event.repeat && !(inSearch && event.key.startsWith("Arrow"));
  if (isHeld && !inSearch && (event.key === "Enter" || KEYS.includes(event.key))) return event.preventDefault();
  const action = (isCommand ? commandAction : inSearch ? searchAction : pageAction)(event);
  if (!action) return;
  event.preventDefault();
  if (!isHeld) action();
});

// The second click of two lands on whatever the first has put under the pointer. A mouse's `detail`
// counts its clicks, and a key's is 0. Not every browser counts taps, so they go by time and place.
let lastClick = { time: -Infinity, x: 0, y: 0 };

function dropSecondClick(event) {
  if (!event.detail || !event.target.closest("button")) return;
  const click = { time: performance.now(), x: event.clientX, y: event.clientY };
  const isNear = Math.hypot(click.x - lastClick.x, click.y - lastClick.y) < DOUBLE_CLICK.pixels;
  const isCounted = event.detail > 1 && event.pointerType !== "touch";
  if (isCounted || (isNear && click.time - lastClick.time < DOUBLE_CLICK.milliseconds)) {
    event.stopPropagation();
    if (typed()) $("search").focus();
    else focusRow(); // or the next Enter would press the button
  } else lastClick = click;
}

addEventListener("click", dropSecondClick, true);
$("search").oninput = showMatches;
$("history").ontoggle = showHistory;
$("undo").onclick = undo;
$("skip").onclick = () => answer(null);
$("save").onclick = $("end-save").onclick = keeper.save;

showKind();
keeper.start();
