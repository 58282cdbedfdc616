// What a row holds, and its nearest labelled rows. `columns` come the most telling first.

const MOST_CELLS = 24; // further columns are folded away, so that the choices stay in reach
let isUnfolded = false;

// A row's pictures and texts.
function media(row) {
  const values = shown().rows[row];
  const seen = [...ofKind("image"), ...ofKind("text")];
  return (values ? seen : []).flatMap((column) => {
    const { name, kind } = columns[column];
    const value = values[column];
    const caption = seen.length > 1 ? [make("small", {}, name)] : [];
    if (value === null) return [...caption, hint(kind === "image" ? "No picture could be read." : "No text.")];
    if (kind === "text") return [...caption, userText("div", value, value.length > 400 ? "text long" : "text")];
    return [...caption, make("img", { src: `data:image/jpeg;base64,${shown().pictures[value]}`, alt: name })];
  });
}

function rowContent(row) {
  const values = shown().rows[row];
  if (!values) return [hint("This row has nothing that can be shown here. Look it up by its id.")];
  const cells = ofKind("plain").map((column) => {
    const value = values[column] ?? "–";
    const className = value.length > 60 ? "long" : "";
    return make("div", { className }, make("dt", {}, columns[column].name), userText("dd", value, "text"));
  });
  const parts = media(row);
  if (cells.length) parts.push(make("dl", {}, ...cells.slice(0, MOST_CELLS)));
  if (cells.length > MOST_CELLS) {
    const rest = cells.slice(MOST_CELLS);
    const properties = { open: isUnfolded, ontoggle: ({ target }) => (isUnfolded = target.open) };
    parts.push(make("details", properties, make("summary", {}, counted(rest.length, "more column")), make("dl", {}, ...rest)));
  }
  return [...parts, hint(page.leftOut ? `Not on this page: ${counted(page.leftOut, "more column")}.` : "")];
}

function labelButton(label, note) {
  const properties = { className: "label", dir: "auto", disabled: hasTags && !tagsOf(label).length, onclick: () => borrow(label) };
  return make("button", properties, ...breakable(spelt(label)), note);
}

const exampleLabel = ([row, label]) => labelButton(label, unknownOf(row) && make("small", {}, ` (not known: ${unknownOf(row)})`));

// Each thing that was said of the row, with all who said it. The commonest comes first.
function showSaid({ said = [] }) {
  const groups = new Map();
  for (const [who, text, label] of said) groups.set(text, { text, label, all: [...(groups.get(text)?.all ?? []), who] });
  const lines = [...groups.values()].sort((one, other) => other.all.length - one.all.length).map(({ text, label, all }) =>
    make("li", {}, label === null ? userText("b", text) : labelButton(label), " ", userText("small", all.join(", "))),
  );
  $("said").replaceChildren(...(lines.length ? [make("h3", {}, "What was said of it"), make("ul", {}, ...lines)] : []));
}

function showExamples({ row, examples }) {
  $("near").hidden = !examples.length;
  const plain = ofKind("plain");
  const parts = [];
  if (plain.length < columns.length || !plain.length) {
    const cards = examples.map((example) => make("div", {}, exampleLabel(example), ...media(example[0])));
    parts.push(make("div", { className: ofKind("image").length ? "cards pictures" : "cards" }, ...cards));
  }
  if (plain.length) {
    const heads = [page.label, "This row", ...examples.map(exampleLabel)];
    const lines = plain.map((column) => {
      const values = [row, ...examples.map(([other]) => other)].map((one) => shown().rows[one][column] ?? "–");
      const cells = values.map((value) =>
        userText("td", value.length > 80 ? `${value.slice(0, 79)}…` : value, value === values[0] ? "same" : ""),
      );
      return make("tr", {}, make("th", { scope: "row" }, columns[column].name), ...cells);
    });
    const head = make("tr", {}, ...heads.map((one) => make("th", { scope: "col" }, one)));
    parts.push(make("table", {}, make("thead", {}, head), ...lines));
  }
  $("examples").replaceChildren(...(examples.length ? parts : []));
}
