// The review controls of a figure's page. Each edit is sent to /v1/reviews, and the server renders the outcome.

import { isShortcut, refreshFragments, selectAll } from "./page.js";
import { getScale, getSelectedItem, selectFinding, setTool, svg } from "./viewer.js";

const EDGE_TOLERANCE_SCREEN_PIXELS = 12;
const DRAG_RADIUS_SCREEN_PIXELS = 45; // the standard deviation of the falloff along a dragged edge
const MIN_STEP_SCREEN_PIXELS = 3;
const WORD_CHARACTER = /[\p{L}\p{N}]/u;

const toolbar = document.getElementById("review");
const message = document.getElementById("review-message");
const preview = document.getElementById("preview");
const queue = document.getElementById("queue");

const computeDistance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);
const toPixelCentre = (point) => point.map((value) => Math.round((value - 0.5) * 10) / 10);
const drawPreview = (points) => preview.setAttribute("points", points.join(" "));

function showMessage(text, isError = false) {
  message.textContent = text;
  message.classList.toggle("failed", isError);
}

let isSaving = false;

/** Send `edit` for the finding of `item`, refresh the page's fragments, and return the saved finding or null. */
async function saveEdit(edit, item) {
  if (isSaving) return null;
  isSaving = true;
  toolbar.ariaBusy = "true";
  const target = item ? { finding: item.dataset.link, version: Number(item.dataset.version) } : {};
  let finding = null;
  try {
    const response = await fetch(toolbar.dataset.url, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...edit, ...target }),
    });
    const body = await response.json();
    if (response.status === 401) {
      showMessage("Not saved: you are signed out. Reload the page to sign in.", true);
    } else {
      finding = response.ok ? body.finding : null;
      await refreshFragments();
      showMessage(finding ? `Saved: ${finding.status}.` : `Not saved. ${body.detail}`, !finding);
    }
  } catch {
    showMessage("figpoint did not answer, so the change may not be saved. Reload the page to check.", true);
  }
  isSaving = false;
  toolbar.ariaBusy = "false";
  updateControls();
  return finding;
}

/** Return the caption's selected words as offsets in code points, extended to whole words, or null. */
function getSelectedWords() {
  const [caption, selection] = [document.getElementById("caption"), getSelection()];
  if (selection.isCollapsed || !caption.contains(selection.anchorNode) || !caption.dataset.selectable) return null;
  const range = selection.getRangeAt(0);
  const characters = [...caption.textContent];
  const computeOffset = (node, offset) => {
    const prefix = new Range();
    prefix.selectNodeContents(caption);
    prefix.setEnd(node, offset);
    return Math.min([...prefix.toString()].length, characters.length);
  };
  let start = computeOffset(range.startContainer, range.startOffset);
  let end = computeOffset(range.endContainer, range.endOffset);
  const isInsideWord = (offset) => [offset - 1, offset].every((index) => WORD_CHARACTER.test(characters[index] ?? ""));
  while (start < end && !characters[start].trim()) start++;
  while (start < end && !characters[end - 1].trim()) end--;
  if (start === end) return null;
  while (isInsideWord(start)) start--;
  while (isInsideWord(end)) end++;
  return { phrase_span: [start, end], phrase: characters.slice(start, end).join("") };
}

/** Return the selected finding's outline, with points inserted so that no edge is longer than `maxLength`. */
function getSelectedOutline(maxLength) {
  const points = [...svg.querySelector(".region.selected").points].map(({ x, y }) => [x, y]);
  return points.flatMap((point, index) => {
    const next = points[(index + 1) % points.length];
    const count = Math.max(1, Math.ceil(computeDistance(point, next) / maxLength));
    return Array.from({ length: count }, (_, step) => point.map((value, axis) => value + ((next[axis] - value) * step) / count));
  });
}

let activeToolName = null;
function activateTool(name) {
  activeToolName = name === activeToolName ? null : name;
  const tool = TOOLS[activeToolName];
  setTool(tool ? { ...tool.create(), cancel: () => drawPreview([]) } : null);
  if (tool) svg.scrollIntoView({ block: "nearest" });
  showMessage(tool ? `${tool.hint} Escape cancels.` : "");
  updateControls();
}

function saveOutline(points) {
  const item = getSelectedItem();
  activateTool(null);
  return saveEdit({ action: "correct", polygon: points.map(toPixelCentre) }, item);
}

const TOOLS = {
  redraw: {
    hint: "Draw around the target.",
    create() {
      let points = [];
      return {
        start: (point) => (points = [point]),
        move(point) {
          if (computeDistance(point, points.at(-1)) * getScale() >= MIN_STEP_SCREEN_PIXELS) points.push(point);
          drawPreview(points);
        },
        end: () => (points.length >= 3 ? saveOutline(points) : drawPreview([])),
      };
    },
  },
  drag: {
    hint: "Drag the outline's edge to reshape it, or elsewhere to move it.",
    create() {
      let origin, points, weights;
      const displace = ([x, y]) =>
        points.map(([x0, y0], index) => [x0 + weights[index] * (x - origin[0]), y0 + weights[index] * (y - origin[1])]);
      return {
        start(point) {
          origin = point;
          points = getSelectedOutline(EDGE_TOLERANCE_SCREEN_PIXELS / getScale());
          const distances = points.map((vertex) => computeDistance(vertex, point) * getScale());
          const isOnEdge = distances.some((distance) => distance <= EDGE_TOLERANCE_SCREEN_PIXELS);
          if (!isOnEdge) points = getSelectedOutline(Infinity);
          weights = distances.map((distance) => (isOnEdge ? Math.exp(-((distance / DRAG_RADIUS_SCREEN_PIXELS) ** 2) / 2) : 1));
        },
        move: (point) => drawPreview(displace(point)),
        end: (point) => saveOutline(displace(point)),
      };
    },
  },
  add: {
    hint: "Drag from the arrow's tail to its tip.",
    create() {
      let tail;
      return {
        start: (point) => (tail = point),
        move: (point) => drawPreview([tail, point]),
        async end(tip) {
          const [kind, colour] = ["arrow-kind", "arrow-colour"].map((id) => document.getElementById(id).value);
          activateTool(null);
          const finding = await saveEdit({ action: "add", tail: toPixelCentre(tail), tip: toPixelCentre(tip), kind, colour });
          if (finding) selectFinding(finding.id);
        },
      };
    },
  },
};

/** Open the queue's next finding. One that was reviewed has left the queue, so only a skip advances the offset. */
function openNextFinding() {
  const isSkipped = document.getElementById(`finding-${queue.dataset.finding}`)?.dataset.status === "unreviewed";
  location.assign(isSkipped ? queue.dataset.skipUrl : queue.dataset.nextUrl);
}

function selectAdjacentFinding(step) {
  const items = selectAll("#findings [data-version]");
  const index = items.indexOf(getSelectedItem());
  if (items.length) selectFinding(items.at(index < 0 ? Math.min(step, 0) : (index + step) % items.length).dataset.link);
}

async function saveVerdict(action) {
  const finding = await saveEdit({ action }, getSelectedItem());
  if (finding && finding.id === queue?.dataset.finding) openNextFinding();
}

const COMMANDS = {
  accept: () => saveVerdict("accept"),
  reject: () => saveVerdict("reject"),
  undo: (button) => saveEdit({ action: "undo" }, button.closest("[data-version]") ?? getSelectedItem()),
  phrase() {
    const words = getSelectedWords();
    if (words) saveEdit({ action: "correct", ...words }, getSelectedItem());
    else showMessage("Select words in the caption first.", true);
  },
  "clear-phrase": () => saveEdit({ action: "correct", phrase: null }, getSelectedItem()),
  redraw: () => activateTool("redraw"),
  drag: () => activateTool("drag"),
  add: () => activateTool("add"),
  next: () => (queue ? openNextFinding() : selectAdjacentFinding(1)),
  previous: () => (queue ? history.back() : selectAdjacentFinding(-1)),
};

function updateControls() {
  const item = getSelectedItem();
  for (const button of selectAll("[data-command]", toolbar)) {
    const { command, requires } = button.dataset;
    button.disabled = Boolean(requires) && !item?.dataset.has.split(" ").includes(requires);
    if (command in TOOLS) button.ariaPressed = String(command === activeToolName);
  }
  document.getElementById("arrow-options").hidden = activeToolName !== "add";
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-command]");
  if (button) COMMANDS[button.dataset.command](button);
});
// Pressing a button would otherwise clear the selection in the caption.
toolbar.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
document.addEventListener("change", ({ target }) => {
  if (target.name === "modality") saveEdit({ action: "correct", modality: target.value }, target.closest("[data-version]"));
});
document.addEventListener("keydown", (event) => {
  if (!isShortcut(event) || event.repeat) return;
  if (event.key === "Escape") return activeToolName ? activateTool(null) : selectFinding("");
  selectAll("[data-command]").find((button) => button.ariaKeyShortcuts === event.key)?.click();
});
document.addEventListener("findingselected", () => activateTool(null));
updateControls();
