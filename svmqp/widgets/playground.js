// The playground's page. It edits the points and options, and draws what Python sends back in `_drawn`.

const SIDE = 440; // of the plane, in SVG units
const MAX_POINTS = 300;
const MAX_UNDO = 200;
const SHAPE_RADIUS = 8; // in SVG units
// In screen pixels: how near a press must be to take a point, and how far it may slip and still be a click.
const MOUSE = { reach: 15, slip: 3 };
const FINGER = { reach: 22, slip: 8 };
// What to say once Python has been silent for so many milliseconds. A hard solve gives up before the last.
const SILENCES = [
  [400, "Waiting for Python…"],
  [4000, "Not connected to Python, or it is busy with another cell. If the kernel was restarted, run this cell again."],
];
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
const STAR = "M0-15L4-5L14-4L6 2L9 12L0 7L-9 12L-6 2L-14-4L-4-5Z";
// Each entry of the key: its class, its path and its meaning.
const KEY = {
  boundary: ["boundary", "M-16 0H16", "f = 0"],
  margin: ["margin", "M-16 0H16", "f = ±1"],
  support: ["outline", OUTLINES.free, "support vector, α > 0"],
  free: ["outline", OUTLINES.free, "free, 0 &lt; α &lt; C"],
  bounded: ["outline", OUTLINES.bounded, "bounded, α = C"],
  witness: ["outline", OUTLINES.witness, "marked: has weight in its class's mean"],
  shared: ["star", STAR, "both means"],
};

const keyEntry = ([name, path, text]) =>
  `<span><svg viewBox="-16 -16 32 32" aria-hidden="true"><path class="${name}" d="${path}"/></svg>${text}</span>`;

const slider = (name, label, min, max, step) => `
  <label data-option="${name}"><span>${label}</span>
    <input name="${name}" aria-label="${label}" type="range" min="${min}" max="${max}" step="${step}"><output></output>
  </label>`;

const PAGE = `<div class="layout">
  <div class="tools">
    ${Object.entries(TOOLS).map(([tool, text]) => `<button data-tool="${tool}">${text}</button>`).join("")}
    <button class="undo">Undo</button>
    <button class="redo">Redo</button>
    <button class="clear">Clear</button>
  </div>
  <svg class="plane" viewBox="0 0 ${SIDE} ${SIDE}" tabindex="0" role="application"
       aria-label="The plane. Enter adds a point, and Tab moves to the points.">
    <g class="levels" transform="translate(0 ${SIDE}) scale(${SIDE} ${-SIDE})">
      ${LAYERS.map((name) => `<path class="${name}"/>`).join("")}
    </g>
    <path class="shared star" d="${STAR}"/>
    <g class="points"></g>
  </svg>
  <p class="key"></p>
  <div class="options">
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
  </div>
  <div class="readout">
    <p class="message" role="status"></p>
    <dl>${Object.entries(FACTS).map(([name, text]) => `<div><dt>${text}</dt><dd data-fact="${name}"></dd></div>`).join("")}</dl>
  </div>
  <div class="chart">
    <p class="caption"></p>
    <svg class="bars" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="α of each point"></svg>
  </div>
  <p class="help">Drag a point, or Tab to it: arrows move it, L relabels, Delete removes.
    Enter on the plane adds one. Ctrl+Z undoes, and Ctrl+Shift+Z redoes.</p>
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

// A cell that runs again makes a new playground. So the page keeps each one's latest state, by the points that it began with.
const latest = (globalThis.svmqpPlaygrounds ??= new Map());

// What all views of one playground share: the line to Python, and the history of the points.
class Editor extends EventTarget {
  silence = ""; // what to show in place of the answer, while that is overdue
  past = [];
  future = [];
  isRerun = false; // until the first edit, if Undo would bring back an earlier playground's points
  #model;
  #first;
  #current;
  #timers = [];

  constructor(model) {
    super();
    this.#model = model;
    this.#current = model.get("points");
    this.#first = JSON.stringify(this.#current);
    const earlier = latest.get(this.#first);
    this.isRerun = Boolean(earlier) && JSON.stringify(earlier.points) !== this.#first;
    if (this.isRerun) this.past = [earlier];
    model.on("change:_answered", () => {
      this.#timers.splice(0).forEach(clearTimeout);
      if (model.get("_answered") < model.get("_asked")) this.#wait();
      this.#say("");
    });
    model.on("change:points", () => {
      if (JSON.stringify(model.get("points")) === JSON.stringify(this.#current)) return;
      this.remember(); // Python assigned them, which can be undone too
      this.isRerun = false;
      this.#current = model.get("points");
    });
  }

  send(values) {
    this.#current = values.points ?? this.#current;
    for (const [name, value] of Object.entries(values)) this.#model.set(name, value);
    if (values.points) {
      this.isRerun = false;
      latest.set(this.#first, this.#state());
    }
    this.#model.set("_asked", this.#model.get("_asked") + 1);
    if (!this.#timers.length) this.#wait();
    this.#model.save_changes();
  }

  // Called once before each gesture, so that a whole drag is one step.
  remember() {
    this.past = [...this.past, this.#state()].slice(-MAX_UNDO);
    this.future = [];
  }

  undo = () => this.#travel(this.past, this.future);
  redo = () => this.#travel(this.future, this.past);

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.#state());
    this.send(from.pop());
    this.#say(this.silence);
  }

  #state() {
    return { _frame: this.#model.get("_frame"), points: this.#current };
  }

  #wait() {
    this.#timers = SILENCES.map(([delay, text]) => setTimeout(() => this.#say(text), delay));
  }

  #say(text) {
    this.silence = text;
    this.dispatchEvent(new Event("change"));
  }
}

function render(model, el, editor) {
  const root = document.createElement("div");
  root.className = "svmqp-playground";
  root.tabIndex = -1; // so that it gets the keys after a click on any part
  root.innerHTML = PAGE;
  el.append(root);

  const find = (selector) => root.querySelector(selector);
  const plane = find(".plane");
  const marks = find(".points");
  let tool = "negative";
  let label = -1; // of the next point
  let press = null; // the pointer that is down

  const scene = () => (editor.silence ? { message: editor.silence } : model.get("_drawn"));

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
  const replace = (row, ...points) => editor.send({ points: model.get("points").toSpliced(row, 1, ...points) });
  const move = (row, position) => replace(row, [...toData(position), point(row)[2]]);
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const focus = (row) => (marks.children[row] ?? plane).focus({ preventScroll: true });

  function add(position) {
    const row = model.get("points").length;
    if (row >= MAX_POINTS) {
      find(".message").textContent = `The playground takes at most ${MAX_POINTS} points.`;
      return -1;
    }
    editor.remember();
    replace(row, [...toData(position), label]);
    focus(row);
    return row;
  }

  // The tools that act on a point.
  const actions = {
    relabel(row) {
      editor.remember();
      replace(row, [point(row)[0], point(row)[1], -point(row)[2]]);
    },
    remove(row) {
      focus(-1);
      editor.remember();
      replace(row);
    },
  };

  function choose(name) {
    tool = name;
    label = { negative: -1, positive: 1 }[name] ?? label;
    plane.dataset.chosen = name;
    for (const button of root.querySelectorAll("[data-tool]")) {
      button.setAttribute("aria-pressed", button.dataset.tool === tool);
    }
  }

  // The elements are kept between updates, so that a point keeps the keyboard's focus.
  function drawPoints() {
    const points = model.get("points");
    const drawn = scene();
    const isCurrent = drawn.roles?.length === points.length;
    while (marks.children.length > points.length) {
      if (marks.lastChild === document.activeElement) focus(-1);
      marks.lastChild.remove();
    }
    find(".undo").setAttribute("aria-disabled", !editor.past.length); // not disabled, which would drop the focus
    find(".redo").setAttribute("aria-disabled", !editor.future.length);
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
      mark.querySelector("title").textContent = `Row ${row}, y = ${each[2]}${role && `, ${role}`}${alpha}`;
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
    const { paths = {}, facts = {}, alpha = [], key = [], shared, message = "" } = scene();
    root.classList.toggle("unsolved", !alpha.length);
    find(".key").innerHTML = key.map((name) => keyEntry(KEY[name])).join("");
    for (const name of LAYERS) find(`.levels .${name}`).setAttribute("d", paths[name] ?? "");
    for (const name in FACTS) find(`[data-fact=${name}]`).textContent = facts[name] ?? "–";
    find(".shared").style.display = shared ? "" : "none";
    if (shared) find(".shared").setAttribute("transform", `translate(${shared[0] * SIDE} ${(1 - shared[1]) * SIDE})`);
    find(".message").textContent = message || (editor.isRerun ? "The cell ran again. Undo brings back your points." : "");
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

  // A press near a point is undecided: if it moves it drags the point, and if not it is a click of the tool.
  plane.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const start = pointerPosition(event);
    const pixel = 1 / plane.getScreenCTM().a;
    const { reach, slip } = event.pointerType === "touch" ? FINGER : MOUSE;
    const distances = model.get("points").map((each) => distance(toScreen(each), start));
    const nearest = Math.min(...distances);
    const isNear = nearest <= reach * pixel;
    const row = isNear ? distances.lastIndexOf(nearest) : tool in actions ? -1 : add(start);
    if (row < 0) return;
    press = { row, start, from: toScreen(point(row)), slip: slip * pixel, isNew: !isNear, hasMoved: false };
    plane.setPointerCapture(event.pointerId);
    focus(row);
  });
  // Or the browser would move the focus to whatever is topmost under the pointer.
  plane.addEventListener("mousedown", (event) => plane.contains(document.activeElement) && event.preventDefault());
  // Or Chromium takes a quick drag for a fling, and spends the next tap on stopping it.
  plane.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
  plane.addEventListener("pointermove", (event) => {
    if (!press || !event.isPrimary || !point(press.row)) return;
    const position = pointerPosition(event);
    if (!press.hasMoved) {
      if (distance(position, press.start) <= press.slip) return;
      if (!press.isNew) editor.remember();
      press.hasMoved = true;
    }
    move(press.row, position.map((value, axis) => press.from[axis] + value - press.start[axis]));
  });
  plane.addEventListener("pointerup", (event) => {
    if (!press || !event.isPrimary || press.hasMoved || press.isNew || !point(press.row)) return;
    if (tool in actions) actions[tool](press.row);
    else if (distance(press.start, press.from) > SHAPE_RADIUS) add(press.start);
  });
  plane.addEventListener("lostpointercapture", (event) => event.isPrimary && (press = null));

  // What a key does here, if anything.
  function commandOf(event) {
    const key = event.key.toLowerCase();
    const row = [...marks.children].indexOf(event.target);
    if (event.altKey) return null;
    if (event.ctrlKey || event.metaKey) return key === "z" ? (event.shiftKey ? editor.redo : editor.undo) : null;
    if (key === "enter" && event.shiftKey) return null;
    if (event.target === plane && key === "enter") return () => add([SIDE / 2, SIDE / 2]);
    if (row < 0) return null;
    if (key === "l") return () => actions.relabel(row);
    if (key === "delete" || key === "backspace") return () => actions.remove(row);
    if (key === "enter" || key === " ") return () => actions[tool]?.(row);
    if (!(event.key in ARROWS)) return null;
    return () => {
      const [x, y] = toScreen(point(row));
      const [right, up] = ARROWS[event.key].map((unit) => unit * (event.shiftKey ? 25 : 5));
      if (!event.repeat) editor.remember();
      move(row, [x + right, y - up]);
    };
  }

  // JupyterLab gets its chords, such as Ctrl+S and Shift+Enter. It gets no plain key, since X would cut the cell.
  root.addEventListener("keydown", (event) => {
    const command = commandOf(event);
    const isChord = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
    if (command || !(isChord || event.key === "Escape")) event.stopPropagation();
    if (!command) return;
    event.preventDefault();
    press = null;
    command();
  });

  for (const [name, { read }] of Object.entries(OPTIONS)) {
    find(`[name=${name}]`).addEventListener("input", (event) => editor.send({ [name]: read(event.target.value) }));
    model.on(`change:${name}`, drawOptions);
  }
  for (const button of root.querySelectorAll("[data-tool]")) {
    button.addEventListener("click", () => choose(button.dataset.tool));
  }
  find(".undo").addEventListener("click", editor.undo);
  find(".redo").addEventListener("click", editor.redo);
  find(".clear").addEventListener("click", () => {
    if (!model.get("points").length) return;
    editor.remember();
    editor.send({ points: [] });
  });
  editor.addEventListener("change", drawSolution);
  model.on("change:points", drawPoints);
  model.on("change:_drawn", drawSolution);
  model.on("change:_frame", drawSolution);

  choose(tool);
  drawOptions();
  drawSolution();
  return () => editor.removeEventListener("change", drawSolution);
}

export default () => {
  let editor;
  return {
    initialize: ({ model }) => void (editor = new Editor(model)),
    render: ({ model, el }) => render(model, el, editor),
  };
};
