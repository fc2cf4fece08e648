// Zoom and pan of a figure, and the selection of a finding. Coordinates are figure pixels unless named otherwise.

import { isShortcut, selectAll } from "./page.js";

const MAX_SCALE = 64; // screen pixels per figure pixel
const PIXELATED_SCALE = 4;
const ZOOM_STEP = 1.5;
const WHEEL_PIXELS_PER_DOUBLING = 300;
const PAN_STEP_SCREEN_PIXELS = 60;
const CLICK_TOLERANCE_SCREEN_PIXELS = 5;
const FINDING_MARGIN_FACTOR = 2.2;
const MIN_FINDING_VIEW_PIXELS = 24;
const DETAIL_DELAY_MS = 150;
const DETAIL_GRID_PIXELS = 256; // detail requests are aligned to it, so that the browser's cache serves small pans

export const svg = document.getElementById("canvas");
const detailImage = document.getElementById("detail");
const [width, height] = [Number(svg.dataset.width), Number(svg.dataset.height)];
const view = { x: width / 2, y: height / 2, scale: 0 }; // the centre, and screen pixels per figure pixel

const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
const computeFitScale = () => Math.min(svg.clientWidth / width, svg.clientHeight / height);
const isZoomed = () => view.scale > computeFitScale() * 1.001;
export const getScale = () => view.scale;

/** Return the figure coordinates, from the top left corner of the first pixel, of a pointer event. */
function locateEvent({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
  return [x, y];
}

let detailTimer;
let isFitted = true;
function setView(x, y, scale) {
  const fitScale = computeFitScale();
  view.scale = clamp(scale, fitScale, Math.max(MAX_SCALE, fitScale));
  const [viewWidth, viewHeight] = [svg.clientWidth / view.scale, svg.clientHeight / view.scale];
  view.x = viewWidth >= width ? width / 2 : clamp(x, viewWidth / 2, width - viewWidth / 2);
  view.y = viewHeight >= height ? height / 2 : clamp(y, viewHeight / 2, height - viewHeight / 2);
  isFitted = !isZoomed();
  svg.setAttribute("viewBox", `${view.x - viewWidth / 2} ${view.y - viewHeight / 2} ${viewWidth} ${viewHeight}`);
  svg.style.setProperty("--screen-pixel", `${1 / view.scale}px`);
  svg.classList.toggle("zoomed", !isFitted);
  svg.classList.toggle("pixelated", !isFitted && view.scale >= PIXELATED_SCALE);
  document.getElementById("zoom-level").textContent = `${Math.round(100 * view.scale)}%`;
  clearTimeout(detailTimer);
  detailTimer = setTimeout(loadDetail, DETAIL_DELAY_MS);
}

/** Cover the visible area with lossless pixels, once the JPEG overview would be enlarged. */
let requestedDetailUrl;
async function loadDetail() {
  const overviewScale = Math.min(1, Number(svg.dataset.overviewSide) / Math.max(width, height));
  if (isFitted || view.scale < overviewScale) return;
  const visible = svg.viewBox.baseVal;
  const align = (value, round, limit) => clamp(round(value / DETAIL_GRID_PIXELS) * DETAIL_GRID_PIXELS, 0, limit);
  const [left, top] = [align(visible.x, Math.floor, width), align(visible.y, Math.floor, height)];
  const right = align(visible.x + visible.width, Math.ceil, width);
  const bottom = align(visible.y + visible.height, Math.ceil, height);
  const url = new URL(svg.dataset.detailUrl, location.href);
  url.searchParams.set("box", [left, top, right, bottom].join(","));
  if (url.href === requestedDetailUrl) return;
  requestedDetailUrl = url.href;
  const image = Object.assign(new Image(), { src: url.href });
  const isLoaded = await image.decode().then(() => true, () => false);
  if (url.href !== requestedDetailUrl) return;
  if (!isLoaded) return void (requestedDetailUrl = undefined);
  const attributes = { href: url.href, x: left, y: top, width: right - left, height: bottom - top };
  for (const [name, value] of Object.entries(attributes)) detailImage.setAttribute(name, value);
}

/** Multiply the scale by `factor`, keeping the point at (`x`, `y`) where it is on the screen. */
function zoomAround([x, y], factor) {
  const scale = clamp(view.scale * factor, computeFitScale(), MAX_SCALE);
  setView(x + ((view.x - x) * view.scale) / scale, y + ((view.y - y) * view.scale) / scale, scale);
}
const panBy = (screenX, screenY) => setView(view.x + screenX / view.scale, view.y + screenY / view.scale, view.scale);
const zoomCommands = {
  in: () => zoomAround([view.x, view.y], ZOOM_STEP),
  out: () => zoomAround([view.x, view.y], 1 / ZOOM_STEP),
  fit: () => setView(view.x, view.y, 0),
};

function zoomToBox([left, top, right, bottom]) {
  const addMargin = (size) => Math.max(size * FINDING_MARGIN_FACTOR, MIN_FINDING_VIEW_PIXELS);
  const scale = Math.min(svg.clientWidth / addMargin(right - left), svg.clientHeight / addMargin(bottom - top));
  setView((left + right) / 2, (top + bottom) / 2, scale);
}

// Elements whose `data-link` holds the same finding id are highlighted together: for as long as the pointer or the
// focus is on one, and until another is selected.
let selectedId = "";
const getLinkedIds = (element) => element?.closest?.("[data-link]")?.dataset.link.trim().split(" ") ?? [];
export const getSelectedItem = () => document.getElementById(`finding-${selectedId}`);

function highlightFindings(className, ids) {
  for (const element of selectAll("[data-link]")) {
    element.classList.toggle(className, getLinkedIds(element).some((id) => ids.includes(id)));
  }
}

/** Scroll `container`, and not the page, until `element` is in view. */
function scrollWithin(container, element) {
  if (!container || !element) return;
  const [outer, inner] = [container.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    container.scrollTop += inner.top - outer.top - Math.max(0, (outer.height - inner.height) / 2);
  }
}

/** Select the finding `id`, or none for "", and scroll its phrase and its list item into view. */
export function selectFinding(id) {
  selectedId = id;
  highlightFindings("selected", [id]);
  const item = getSelectedItem();
  if (item) zoomToBox(item.dataset.box.split(" ").map(Number));
  scrollWithin(document.getElementById("caption"), document.querySelector("mark.selected"));
  scrollWithin(document.getElementById("findings"), item);
  const url = new URL(location.href);
  for (const name of ["arrow", "marker", "finding"]) url.searchParams.delete(name);
  if (item) url.searchParams.set("finding", id);
  history.replaceState(null, "", url);
  document.dispatchEvent(new Event("findingselected"));
}

/** Select the finding of a clicked element. Where several share it, each click selects the next. */
function selectLinkedFinding(element) {
  const ids = getLinkedIds(element).filter((id) => document.getElementById(`finding-${id}`));
  if (ids.length) selectFinding(ids[(ids.indexOf(selectedId) + 1) % ids.length]);
  return ids.length > 0;
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, (event) => highlightFindings("hovered", getLinkedIds(event.target)));
}
document.addEventListener("fragmentsreplaced", () => highlightFindings("selected", [selectedId]));
document.addEventListener("click", ({ target }) => {
  zoomCommands[target.closest("[data-zoom]")?.dataset.zoom]?.();
  const isSelectingWords = target.closest("#caption") && !getSelection().isCollapsed;
  if (svg.contains(target) || target.closest("a") || isSelectingWords) return;
  if (selectLinkedFinding(target)) svg.parentElement.scrollIntoView({ block: "nearest" });
});

// One pointer pans, or draws if a tool is set. Two pointers pinch.
const activePointers = new Map();
let tool = null;
let gesture = null;

/** Set `{start(point), move(point), end(point), cancel()}` to receive drags in place of panning, or null to pan. */
export function setTool(newTool) {
  tool?.cancel();
  tool = newTool;
  gesture = null;
  svg.classList.toggle("drawing", Boolean(tool));
}

function measurePointers() {
  const [first, second = first] = activePointers.values();
  return {
    clientX: (first.clientX + second.clientX) / 2,
    clientY: (first.clientY + second.clientY) / 2,
    distance: Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY),
  };
}

svg.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  activePointers.set(event.pointerId, event);
  svg.setPointerCapture(event.pointerId);
  tool?.cancel();
  gesture = activePointers.size === 1 ? { start: event, target: event.target, isClick: true } : null;
  if (gesture) tool?.start(locateEvent(event));
});
svg.addEventListener("pointermove", (event) => {
  if (!activePointers.has(event.pointerId)) return;
  const before = measurePointers();
  activePointers.set(event.pointerId, event);
  const after = measurePointers();
  if (gesture) {
    const distance = Math.hypot(event.clientX - gesture.start.clientX, event.clientY - gesture.start.clientY);
    gesture.isClick &&= distance < CLICK_TOLERANCE_SCREEN_PIXELS;
    if (tool) return tool.move(locateEvent(event));
  }
  panBy(before.clientX - after.clientX, before.clientY - after.clientY);
  if (before.distance) zoomAround(locateEvent(after), after.distance / before.distance);
});
for (const type of ["pointerup", "pointercancel"]) {
  svg.addEventListener(type, (event) => {
    activePointers.delete(event.pointerId);
    const finished = type === "pointerup" ? gesture : null;
    gesture = null;
    if (tool && finished && !finished.isClick) tool.end(locateEvent(event));
    else if (tool) tool.cancel();
    else if (finished?.isClick) selectLinkedFinding(finished.target);
  });
}
svg.addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && !isZoomed()) return; // the page scrolls instead
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // a touchpad's pinch sets ctrlKey
  zoomAround(locateEvent(event), 2 ** (-pixels / WHEEL_PIXELS_PER_DOUBLING));
}, { passive: false });

const PAN_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": "in", "=": "in", "-": "out", 0: "fit" };
document.addEventListener("keydown", (event) => {
  if (!isShortcut(event)) return;
  const isInViewer = svg.contains(event.target);
  if (event.key in ZOOM_KEYS) zoomCommands[ZOOM_KEYS[event.key]]();
  else if (isInViewer && event.key === "Enter") selectLinkedFinding(event.target);
  else if (isInViewer && event.key in PAN_DIRECTIONS && isZoomed()) {
    panBy(...PAN_DIRECTIONS[event.key].map((sign) => sign * PAN_STEP_SCREEN_PIXELS));
  } else return;
  event.preventDefault();
});

zoomCommands.fit();
new ResizeObserver(() => setView(view.x, view.y, isFitted ? 0 : view.scale)).observe(svg);
if (svg.dataset.selected) {
  selectFinding(svg.dataset.selected);
  svg.parentElement.scrollIntoView({ block: "nearest" });
}
