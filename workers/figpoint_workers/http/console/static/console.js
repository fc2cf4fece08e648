// Live updates, form conveniences and the drop zone. These pages also work without JavaScript.

import { isShortcut, refreshFragments, selectAll } from "./page.js";

const POLL_INTERVAL_MS = 2000;
const PENDING_POLL_INTERVAL_MS = 700;

// `data-live` fragments are polled. With the value "pending", the page is reloaded once the server omits it.
async function pollLiveFragments() {
  const notice = document.getElementById("offline");
  const isPending = Boolean(document.querySelector("[data-live=pending]"));
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, isPending ? PENDING_POLL_INTERVAL_MS : POLL_INTERVAL_MS));
    if (!document.hidden) notice.hidden = await refreshFragments("[data-live]").then(() => true, () => false);
  }
  if (isPending) location.reload();
}
pollLiveFragments();

document.querySelector(".top [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });

document.addEventListener("keydown", (event) => {
  const searchInput = document.querySelector("input[type=search]");
  if (event.key === "/" && searchInput && isShortcut(event)) {
    event.preventDefault();
    searchInput.focus();
    searchInput.select();
  }
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

function updateFailureSelection(event) {
  const [selectAllBox, button] = ["select-all", "replay-selected"].map((id) => document.getElementById(id));
  if (!selectAllBox) return;
  const boxes = selectAll("[name=selected]");
  if (event.target === selectAllBox) for (const box of boxes) box.checked = selectAllBox.checked;
  const count = boxes.filter((box) => box.checked).length;
  selectAllBox.checked = count > 0 && count === boxes.length;
  selectAllBox.indeterminate = count > 0 && count < boxes.length;
  button.disabled = !count;
  button.textContent = count ? `Replay ${count} selected` : "Replay selected";
}
document.addEventListener("change", updateFailureSelection);
document.addEventListener("fragmentsreplaced", updateFailureSelection);
addEventListener("pageshow", updateFailureSelection);

const dropZone = document.getElementById("drop");
if (dropZone) {
  const [input, canvas, title, hint] = dropZone.children;
  const showPreview = async () => {
    const [file] = input.files;
    if (!file) return;
    input.setCustomValidity(file.size < Number(input.dataset.maxBytes) ? "" : `Too large. ${hint.textContent}.`);
    title.textContent = file.name;
    const bitmap = await createImageBitmap(file, { resizeHeight: 520, resizeQuality: "high" }).catch(() => null);
    canvas.hidden = !bitmap; // browsers cannot decode a TIFF or a PDF, which the server can
    if (bitmap) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      canvas.dispatchEvent(new CustomEvent("previewshown", { detail: { file, bitmap } }));
    }
  };
  const acceptFile = (event, [file]) => {
    dropZone.classList.remove("over");
    if (!file) return;
    event.preventDefault();
    const transfer = new DataTransfer();
    transfer.items.add(file);
    input.files = transfer.files;
    showPreview();
  };
  input.addEventListener("change", showPreview);
  document.addEventListener("paste", (event) => acceptFile(event, event.clipboardData.files));
  document.addEventListener("drop", (event) => acceptFile(event, event.dataTransfer.files));
  document.addEventListener("dragleave", () => dropZone.classList.remove("over"));
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropZone.classList.add("over");
  });
}
