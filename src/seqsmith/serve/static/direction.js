// Setting words with labels in the order in which their text is read.
//
// A browser orders boxes as it does punctuation, so Arabic words in an English line would run backwards.
// Each box therefore gets a wrapper whose style puts an invisible mark of its direction on both sides.

import { element } from "./dom.js";

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

// That of the first letter, or "" if there is none.
export function directionOf(text) {
  const letter = text.match(/\p{L}/u);
  return letter ? (RIGHT_TO_LEFT.test(letter[0]) ? "rtl" : "ltr") : "";
}

export const inDirection = (direction, box) => element("span", { className: direction }, box);

// A line with a box for each word. A number goes with the word before it.
export function wordLine(words, boxes) {
  const dir = words.map(directionOf).find(Boolean) ?? "ltr";
  let last = dir;
  const wrapped = words.map((word, at) => {
    const own = directionOf(word) || (/\p{N}/u.test(word) ? last : "");
    last = own || last;
    return inDirection(own, boxes[at]);
  });
  return element("div", { className: "tokens", dir }, ...wrapped.flatMap((one) => [one, " "]));
}
