// Keeps drafts, handles keys, and refreshes the parts of a page that have `data-live`.

const POLL_MS = 1000;
const GONE = "Tenure's server does not answer, so this page is out of date. What you typed is kept.";
const UNSENT = "You have typed comments, which only Revise sends. Accept the result as it is?";
const RESTARTED = "The server was started again. Open the address that it printed.";

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));
/** @type {(selector: string) => HTMLElement | null} */
const one = (selector) => document.querySelector(selector);

// Drafts. A key is the project and the entry, and for a comment also the commit, the place and the line.

function restoreDrafts() {
  for (const { dataset } of all("[data-sent]")) {
    const mark = `sent ${dataset.sent}`;
    // The notice is still there after a reload, and must not drop what was typed since.
    if (sessionStorage.getItem(mark) === location.href) continue;
    sessionStorage.setItem(mark, location.href);
    dropDrafts(dataset.sent ?? "");
  }
  for (const box of document.querySelectorAll("textarea")) {
    box.value ||= localStorage.getItem(box.dataset.draft ?? "") ?? "";
  }
}

/** @param {string} entry */
function dropDrafts(entry) {
  const own = Object.keys(localStorage).filter((key) => key === entry || key.startsWith(`${entry}\n`));
  own.forEach((key) => localStorage.removeItem(key));
}

/** @param {HTMLTextAreaElement} box */
function saveDraft(box) {
  const key = box.dataset.draft ?? "";
  if (box.value) localStorage.setItem(key, box.value);
  else localStorage.removeItem(key);
}

// Comments on lines.

const decide = document.querySelector("form[data-comments]");
const message = decide?.querySelector("textarea");
const commentPrefix = `${message?.dataset.draft}\n${decide?.getAttribute("data-commit")}\n`;

/** @param {HTMLElement} row */
function commentKey(row) {
  const [old, now, code] = Array.from(row.children, (cell) => cell.textContent ?? "");
  const path = row.closest("details")?.dataset.path?.replaceAll("\n", " ");
  return `${commentPrefix}${path}:${now || `${old} (removed)`}\n${code}`;
}

/** @param {HTMLElement} row */
function commentBox(row) {
  const existing = row.nextElementSibling?.querySelector("textarea");
  if (existing) return existing;
  const [line, box] = [document.createElement("tr"), document.createElement("textarea")];
  box.placeholder = box.ariaLabel = "Your comment on this line";
  box.dataset.draft = commentKey(row);
  Object.assign(line.insertCell(), { colSpan: 3 }).append(box);
  row.after(line);
  return box;
}

/** The keys of this commit's comments, also of those on lines that this page does not show. */
const commentKeys = () => Object.keys(localStorage).filter((key) => key.startsWith(commentPrefix)).sort();

function restoreComments() {
  if (!message) return;
  // The lines of an earlier commit are gone, so its comments move into the message.
  for (const key of Object.keys(localStorage).sort()) {
    if (!key.startsWith(`${message.dataset.draft}\n`) || key.startsWith(commentPrefix)) continue;
    message.value = `${message.value}\n\n${key.split("\n").at(-2)}: ${localStorage.getItem(key)}`.trim();
    saveDraft(message);
    localStorage.removeItem(key);
  }
  for (const row of commentKeys().length ? all("tr[tabindex]") : []) {
    const text = localStorage.getItem(commentKey(row));
    if (text) commentBox(row).value = text;
  }
  countComments();
}

function countComments() {
  const count = commentKeys().length;
  one("#comments")?.replaceChildren(count ? `(${count})` : "");
}

// Refreshing.

/**
 * Makes `old` look like `fresh`. Elements that stay keep their focus and their text.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  /** @type {(node: Node) => string} */
  const key = (node) => `${node.nodeName} ${node instanceof Element ? `${node.id} ${node.className}` : ""}`;
  const left = Array.from(old.childNodes);
  const wanted = Array.from(fresh.childNodes, (child) => {
    const at = left.findIndex((node) => key(node) === key(child));
    if (at < 0) return child;
    const [kept] = left.splice(at, 1);
    update(kept, child);
    return kept;
  });
  left.forEach((node) => node.remove());
  const focused = document.activeElement;
  wanted.forEach((node, at) => old.childNodes[at] === node || old.insertBefore(node, old.childNodes[at] ?? null));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Response} response */
async function parse(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function refresh() {
  const notice = new URLSearchParams(location.search).get("notice");
  const source = one("[data-source]")?.dataset.source;
  const response = await fetch(source ? `${source}&notice=${notice}` : location.href);
  if (one("[data-reloads]") && response.ok) return location.reload();
  const page = await parse(response);
  const isAtEnd = scrollY + innerHeight >= document.body.scrollHeight - 40;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    if (part.dataset.source) fresh.dataset.source = part.dataset.source;
    update(part, fresh);
  }
  document.body.dataset.version = page.body.dataset.version;
  document.title = page.title;
  if (isAtEnd && one("[data-follows]")) scrollTo(0, document.body.scrollHeight);
  restoreDrafts();
}

/** @param {string} text Empty hides it. */
function showTrouble(text) {
  Object.assign(one("#offline") ?? {}, { textContent: text, hidden: !text });
}

async function poll() {
  try {
    if (!document.hidden) {
      const response = await fetch("/version");
      showTrouble(response.ok ? "" : RESTARTED);
      const isNew = (await response.text()) !== document.body.dataset.version;
      if (response.ok && (isNew || one("[data-always]"))) await refresh();
    }
  } catch {
    showTrouble(GONE);
  }
  setTimeout(poll, POLL_MS);
}

// Forms and keys.

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const body = new URLSearchParams(Array.from(new FormData(form), ([name, value]) => [name, String(value)]));
  for (const key of form === decide ? commentKeys() : []) {
    const [place, code] = key.split("\n").slice(-2);
    body.append("place", place);
    body.append("code", code);
    body.append("comment", localStorage.getItem(key) ?? "");
  }
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const isUnsent = form === decide && action === "/accept" && (body.has("comment") || message?.value.trim());
  if (isUnsent && !confirm(UNSENT)) return;
  const response = await fetch(action, { method: "POST", body });
  if (!response.redirected) return showTrouble(await response.text());
  if (!("inPlace" in form.dataset)) return location.assign(response.url);
  const here = new URL(location.href);
  here.searchParams.set("notice", new URL(response.url).searchParams.get("notice") ?? "");
  history.replaceState(null, "", here);
  await refresh();
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (!(form instanceof HTMLFormElement) || form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form, event.submitter).catch(() => showTrouble(GONE));
  form.ariaBusy = null;
});

addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement) saveDraft(target);
  countComments();
});

addEventListener("click", ({ target }) => {
  const row = target instanceof HTMLElement ? target.closest("tr[tabindex] th")?.parentElement : null;
  if (row && decide) commentBox(row).focus();
});

/**
 * Moves the focus to the next or the previous of these elements.
 * @param {string} selector
 * @param {boolean} forward
 */
function step(selector, forward) {
  const from = document.activeElement ?? document.body;
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const those = all(selector).filter((it) => from.compareDocumentPosition(it) & side);
  those.at(forward ? 0 : -1)?.focus();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target instanceof HTMLTextAreaElement) {
    const form = target.form ?? decide;
    if (key === "Escape") {
      const line = target.closest("tr")?.previousElementSibling;
      if (line instanceof HTMLElement) line.focus();
      else target.blur();
    } else if (key === "Enter" && (event.ctrlKey || event.metaKey) && form) {
      all(form.id === "decide" ? "[data-sends]" : "button", form).at(0)?.click();
    }
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const own = all("[data-key]").find((it) => it.dataset.key === key);
  if (key === "j" || key === "k") step("[data-step], [open] tr[tabindex]", key === "j");
  else if (key === "n" || key === "p") step("summary", key === "n");
  else if (key === "c" && decide && target instanceof HTMLTableRowElement) commentBox(target).focus();
  else if (own instanceof HTMLTextAreaElement) own.focus();
  // A key that is held down must not decide on the next result too.
  else if (own && !event.repeat) own.click();
  else return;
  event.preventDefault();
});

restoreDrafts();
restoreComments();
if (one("[data-follows]")) scrollTo(0, document.body.scrollHeight);
document.body.dataset.ready = "";
setTimeout(poll, POLL_MS);
