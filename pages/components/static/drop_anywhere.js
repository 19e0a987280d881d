// @ts-check
// A file that is dropped beside a page's drop zone goes into it. The browser would otherwise leave the page for the file.

/** @param {DragEvent} event */
function zoneFor({ dataTransfer, target }) {
  const isOwnZone = target instanceof Element && target.closest("[data-testid=stFileUploaderDropzone]");
  const input = document.querySelector(".st-key-drop-zone input[type=file]");
  return dataTransfer?.types.includes("Files") && !isOwnZone && input instanceof HTMLInputElement ? input : null;
}

export function takeDropsAnywhere() {
  addEventListener("dragover", (event) => zoneFor(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    const input = zoneFor(event);
    if (!input || !event.dataTransfer) return;
    event.preventDefault();
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });
}
