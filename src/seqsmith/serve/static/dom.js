// Making elements. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const div = (className, ...children) => element("div", { className }, ...children);
export const isolated = (text) => element("bdi", {}, text);
export const say = (className, text) => element("p", { className }, text);
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const unseen = (text) => element("span", { className: "unseen" }, text); // for screen readers

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const decimal = (value) => value.toFixed(2).replace("-0.00", "0.00");

// Rounding never claims certainty. `percent` in pages/document.py writes the same.
export function percent(share) {
  if (share < 0.0005) return "<0.1%";
  if (share >= 0.9995) return ">99.9%";
  return `${(100 * share).toFixed(share < 0.095 || share >= 0.99 ? 1 : 0)}%`;
}

export function copyButton(label, text) {
  const made = button(label, async () => {
    // The Clipboard API is missing on plain HTTP, which is how a colleague reaches the server.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!isCopied) await navigator.clipboard.writeText(text());
    made.textContent = "Copied";
    setTimeout(() => { made.textContent = label; }, 1500);
  });
  made.ariaLive = "polite";
  return made;
}

// What survives a reload, until the tab is closed. A browser may refuse to store it.
export const kept = {
  get(name) {
    try { return JSON.parse(sessionStorage.getItem(`seqsmith.${name}`)); } catch { return null; }
  },
  set(name, value) {
    try { sessionStorage.setItem(`seqsmith.${name}`, JSON.stringify(value)); } catch { /* not kept */ }
  },
};
