// The playground's page. It edits the points and options, and draws what Python sends back in `_drawn`.

const SIDE = 440; // of the plane, in SVG units
const MAX_POINTS = 300;
const LAYERS = ["negative", "negative-band", "positive-band", "positive", "margin", "boundary", "spokes"];
const FACTS = {
  primal: "Primal value",
  dual: "Dual value",
  gap: "Relative gap",
  margin: "Margin 1/‖w‖",
  support: "Support vectors",
  errors: "Training errors",
};
const TOOLS = { negative: "Add ●", positive: "Add ▲", relabel: "Relabel", remove: "Remove" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const SHAPES = { "-1": "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0", 1: "M0-7.5L7 5H-7Z" };
const OUTLINES = {
  free: "M-12 0a12 12 0 1 0 24 0a12 12 0 1 0-24 0",
  bounded: "M-10-10h20v20h-20Z",
  witness: "M0-15L15 0L0 15L-15 0Z",
};

const slider = (name, label, min, max, step) => `
  <label data-option="${name}"><span>${label}</span>
    <input name="${name}" aria-label="${label}" type="range" min="${min}" max="${max}" step="${step}"><output></output>
  </label>`;

const PAGE = `
  <div class="stage">
    <div class="tools" role="group" aria-label="What a click or tap does">
      ${Object.entries(TOOLS).map(([tool, text]) => `<button data-tool="${tool}">${text}</button>`).join("")}
      <button class="clear">Clear</button>
    </div>
    <svg class="plane" viewBox="0 0 ${SIDE} ${SIDE}" tabindex="0" role="application"
         aria-label="The plane. Enter adds a point, and Tab moves to the points.">
      <g class="levels">${LAYERS.map((name) => `<path class="${name}"/>`).join("")}</g>
      <g class="points"></g>
      <path class="shared" d="M0-11L3-4L10-3L5 2L6 9L0 5L-6 9L-5 2L-10-3L-3-4Z"/>
    </svg>
    <p class="key">━ f = 0 &ensp; ┅ f = ±1 &ensp; ◯ free, 0 &lt; α &lt; C &ensp; ☐ bounded, α = C</p>
  </div>
  <div class="panel">
    <label><span>Margin</span>
      <select name="hard"><option value="false">soft</option><option value="true">hard</option></select>
    </label>
    ${slider("C", "C", -2, 3, 0.05)}
    <label><span>Kernel</span>
      <select name="kernel">
        <option value="linear">linear</option><option value="polynomial">polynomial</option><option value="rbf">RBF</option>
      </select>
    </label>
    ${slider("degree", "degree", 1, 6, 1)}
    ${slider("gamma", "gamma", -2, 2, 0.05)}
    <p class="message" role="status"></p>
    <dl>${Object.entries(FACTS).map(([name, text]) => `<dt>${text}</dt><dd data-fact="${name}"></dd>`).join("")}</dl>
    <p class="caption"></p>
    <svg class="bars" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="α of each point"></svg>
    <p class="help">Drag a point, or Tab to it: arrows move it, L relabels, Delete removes.
      Enter on the plane adds one.</p>
  </div>`;

// How each option is read from its control, and written to it.
const LOGARITHMIC = { read: (text) => Number((10 ** text).toPrecision(3)), write: Math.log10 };
const OPTIONS = {
  C: LOGARITHMIC,
  gamma: LOGARITHMIC,
  degree: { read: Number, write: String },
  kernel: { read: String, write: String },
  hard: { read: (text) => text === "true", write: String },
};

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "svmqp-playground";
  root.innerHTML = PAGE;
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes the arrow keys for itself
  el.append(root);

  const find = (selector) => root.querySelector(selector);
  const plane = find(".plane");
  const marks = find(".points");
  let tool = "negative";
  let dragged = null; // the row under the pointer

  function send(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  function toScreen([x, y]) {
    const [left, bottom, side] = model.get("_frame");
    return [((x - left) / side) * SIDE, SIDE - ((y - bottom) / side) * SIDE];
  }

  function toData(position) {
    const [left, bottom, side] = model.get("_frame");
    const [x, y] = position.map((value) => Math.min(Math.max(value / SIDE, 0.01), 0.99));
    return [left + x * side, bottom + (1 - y) * side];
  }

  function pointerPosition(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    return [x, y];
  }

  const point = (row) => model.get("points")[row];
  const replace = (row, ...points) => send("points", model.get("points").toSpliced(row, 1, ...points));
  const move = (row, position) => replace(row, [...toData(position), point(row)[2]]);
  const relabel = (row) => replace(row, [point(row)[0], point(row)[1], -point(row)[2]]);
  const rowOf = (event) => [...marks.children].indexOf(event.target.closest(".point"));

  function add(position) {
    const row = model.get("points").length;
    if (row >= MAX_POINTS) {
      find(".message").textContent = `The playground takes at most ${MAX_POINTS} points.`;
      return null;
    }
    replace(row, [...toData(position), tool === "positive" ? 1 : -1]);
    marks.children[row].focus({ preventScroll: true });
    return row;
  }

  function choose(name) {
    tool = name;
    for (const button of root.querySelectorAll("[data-tool]")) {
      button.setAttribute("aria-pressed", button.dataset.tool === tool);
    }
  }

  // The elements are kept between updates, so that a point keeps the keyboard's focus.
  function drawPoints() {
    const points = model.get("points");
    const drawn = model.get("_drawn");
    const isCurrent = drawn.roles?.length === points.length;
    while (marks.children.length > points.length) marks.lastChild.remove();
    while (marks.children.length < points.length) {
      marks.insertAdjacentHTML(
        "beforeend",
        '<g class="point" tabindex="0" role="button"><title></title><circle r="15"/><path class="outline"/><path class="shape"/></g>',
      );
    }
    points.forEach((each, row) => {
      const mark = marks.children[row];
      const role = isCurrent ? drawn.roles[row] : "";
      const alpha = isCurrent && drawn.alpha ? `, α = ${Number(drawn.alpha[row].toPrecision(4))}` : "";
      mark.setAttribute("transform", `translate(${toScreen(each)})`);
      Object.assign(mark.dataset, { label: each[2], role });
      mark.querySelector("title").textContent = `Row ${row}, y = ${each[2]}, ${role}${alpha}`;
      mark.querySelector(".outline").setAttribute("d", OUTLINES[role] ?? "");
      mark.querySelector(".shape").setAttribute("d", SHAPES[each[2]]);
    });
  }

  function drawBars(alpha) {
    const points = model.get("points");
    const top = Math.max(...alpha, 0);
    const width = 100 / alpha.length;
    const order = [...alpha.keys()].sort((a, b) => (points[a]?.[2] ?? 0) - (points[b]?.[2] ?? 0));
    const bar = (row, place) => {
      const height = top ? (100 * alpha[row]) / top : 0;
      return `<rect data-label="${points[row]?.[2]}" x="${place * width}" y="${100 - height}" width="${0.85 * width}" height="${height}"/>`;
    };
    find(".bars").innerHTML = order.map(bar).join("");
    find(".caption").textContent = `α of each point, ● then ▲${top ? `; the tallest is ${Number(top.toPrecision(3))}` : ""}`;
  }

  function drawSolution() {
    const { paths = {}, facts = {}, alpha = [], shared, message } = model.get("_drawn");
    const scale = SIDE / model.get("_frame")[2];
    find(".levels").setAttribute("transform", `translate(${toScreen([0, 0])}) scale(${scale} ${-scale})`);
    for (const name of LAYERS) find(`.levels .${name}`).setAttribute("d", paths[name] ?? "");
    for (const name in FACTS) find(`[data-fact=${name}]`).textContent = facts[name] ?? "–";
    find(".shared").style.display = shared ? "" : "none";
    if (shared) find(".shared").setAttribute("transform", `translate(${toScreen(shared)})`);
    find(".message").textContent = message;
    drawBars(alpha);
    drawPoints();
  }

  function drawOptions() {
    for (const [name, { write }] of Object.entries(OPTIONS)) {
      find(`[name=${name}]`).value = write(model.get(name));
      const output = find(`[data-option=${name}] output`);
      if (output) output.textContent = model.get(name);
    }
    find("[name=C]").disabled = model.get("hard");
    if (model.get("hard")) find("[data-option=C] output").textContent = "∞";
    find("[data-option=degree]").hidden = model.get("kernel") !== "polynomial";
    find("[data-option=gamma]").hidden = model.get("kernel") !== "rbf";
  }

  plane.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const row = rowOf(event);
    if (tool === "remove" || tool === "relabel") {
      if (row >= 0) tool === "remove" ? replace(row) : relabel(row);
      return;
    }
    dragged = row >= 0 ? row : add(pointerPosition(event));
    plane.setPointerCapture(event.pointerId);
  });
  plane.addEventListener("pointermove", (event) => {
    if (dragged !== null && event.isPrimary && point(dragged)) move(dragged, pointerPosition(event));
  });
  plane.addEventListener("lostpointercapture", () => (dragged = null));

  plane.addEventListener("keydown", (event) => {
    const row = rowOf(event);
    if (row < 0 && event.key === "Enter") {
      add([SIDE / 2, SIDE / 2]);
    } else if (row >= 0 && event.key in ARROWS) {
      const [x, y] = toScreen(point(row));
      const [right, up] = ARROWS[event.key].map((unit) => unit * (event.shiftKey ? 25 : 5));
      move(row, [x + right, y - up]);
    } else if (row >= 0 && event.key.toLowerCase() === "l") {
      relabel(row);
    } else if (row >= 0 && ["Delete", "Backspace"].includes(event.key)) {
      plane.focus({ preventScroll: true });
      replace(row);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  });

  for (const [name, { read }] of Object.entries(OPTIONS)) {
    find(`[name=${name}]`).addEventListener("input", (event) => send(name, read(event.target.value)));
    model.on(`change:${name}`, drawOptions);
  }
  for (const button of root.querySelectorAll("[data-tool]")) {
    button.addEventListener("click", () => choose(button.dataset.tool));
  }
  find(".clear").addEventListener("click", () => send("points", []));
  model.on("change:points", drawPoints);
  model.on("change:_drawn", drawSolution);
  model.on("change:_frame", drawSolution);

  choose(tool);
  drawOptions();
  drawSolution();
}

export default { render };
