// Keeps the photographer's page up to date. Without an answer it takes the patient off the screen.
const PAUSE_MS = 250;
const PATIENCE_MS = 5000;

async function update() {
  const main = document.querySelector("main");
  try {
    const reply = await fetch(`?shown=${main.dataset.version}`, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (reply.redirected) return location.reload(); // The login has ended.
    if (!reply.ok) throw new Error(reply.statusText);
    if (reply.status === 200) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      // Pictures are never cached, so those that are drawn already are kept.
      const drawn = [...main.querySelectorAll("img")].filter((image) => image.naturalWidth);
      for (const image of page.querySelectorAll("img")) {
        const at = drawn.findIndex((old) => old.getAttribute("src") === image.getAttribute("src"));
        if (at >= 0) image.replaceWith(...drawn.splice(at, 1));
      }
      main.replaceWith(page.querySelector("main"));
    }
  } catch {
    main.dataset.version = "";
    main.replaceChildren(document.querySelector("#lost").content.cloneNode(true));
  }
  setTimeout(update, PAUSE_MS);
}

update();
