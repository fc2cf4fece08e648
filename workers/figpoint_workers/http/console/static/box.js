// Dragging on the drop zone's preview fills the form's `box`, in pixels of the image.

const canvas = document.querySelector("#drop canvas");
const boxInput = document.querySelector("[name=box]");
let preview = null;
let start = null;

function locatePointer(event) {
  const bounds = canvas.getBoundingClientRect();
  const scale = (offset, length, size) => Math.round(Math.min(Math.max(offset / length, 0), 1) * size);
  return [
    scale(event.clientX - bounds.left, bounds.width, preview.width),
    scale(event.clientY - bounds.top, bounds.height, preview.height),
  ];
}

function drawBox() {
  if (!preview) return;
  const context = canvas.getContext("2d");
  const [left, top, right, bottom] = boxInput.value.split(",").map((value) => (value * canvas.height) / preview.height);
  context.drawImage(preview.bitmap, 0, 0);
  Object.assign(context, { lineWidth: 3, strokeStyle: getComputedStyle(canvas).getPropertyValue("--region") });
  context.strokeRect(left, top, right - left, bottom - top);
}

canvas.addEventListener("previewshown", async ({ detail: { file, bitmap } }) => {
  preview = null;
  boxInput.value = "";
  const { width, height } = await createImageBitmap(file);
  preview = { bitmap, width, height };
  canvas.dataset.selectable = "";
});
canvas.addEventListener("click", (event) => event.preventDefault()); // the label would open the file chooser
canvas.addEventListener("pointerdown", (event) => {
  if (!preview) return;
  start = locatePointer(event);
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!start || !canvas.hasPointerCapture(event.pointerId)) return;
  const end = locatePointer(event);
  boxInput.value = [Math.min, Math.max].flatMap((select) => [0, 1].map((axis) => select(start[axis], end[axis]))).join();
  drawBox();
});
boxInput.addEventListener("input", drawBox);
