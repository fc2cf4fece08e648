// Helpers that every page's script shares.

export const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Return whether a key press is a shortcut, and not typing or a browser command. */
export function isShortcut(event) {
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select");
  return !(isTyping || event.ctrlKey || event.metaKey || event.altKey);
}

const REQUEST_TIMEOUT_MS = 15000;
const renderedHtml = new Map(selectAll("[data-fragment]").map((element) => [element.id, element.outerHTML]));

/**
 * Fetch the page again, and replace the `data-fragment` elements that match `selector` and have changed.
 * The focus, the scroll positions, the checked boxes and the open details are kept.
 */
export async function refreshFragments(selector = "[data-fragment]") {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const focusedId = document.activeElement.id;
  for (const element of selectAll(selector)) {
    const replacement = page.getElementById(element.id);
    if (replacement.outerHTML === renderedHtml.get(element.id)) continue;
    renderedHtml.set(element.id, replacement.outerHTML);
    const { scrollTop } = element;
    const statefulElements = selectAll("input[id]:checked, details[id][open]", element);
    element.replaceWith(replacement);
    replacement.scrollTop = scrollTop;
    for (const { id, tagName } of statefulElements) {
      document.getElementById(id)?.toggleAttribute(tagName === "DETAILS" ? "open" : "checked", true);
    }
  }
  if (document.activeElement === document.body) document.getElementById(focusedId)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("fragmentsreplaced"));
}
