// The buttons that look inside a model, and the panels that they open.

import { button, div, say } from "./dom.js";
import { ask, plainly } from "./server.js";
import { showView } from "./views.js";

const OPEN_VIEWS = 2;
const SHORT_TEXT = 300; // characters

export class Inspector {
  #offered = [];

  constructor(model, pictureUrl) {
    Object.assign(this, { model, pictureUrl });
  }

  // A list with the button for one input, or an empty one. Its panel follows `answer`, without the views `shown`.
  button(input, answer, shown = []) {
    if (!this.model.inspectable) return [];
    let panel;
    const toggle = async (signal) => {
      const opens = made.ariaExpanded === "false";
      made.ariaExpanded = String(opens);
      if (!opens) return panel.remove();
      panel = div("inside", say("note working", "Looking inside…"));
      answer.after(panel);
      return this.#fill(panel, input, shown, signal);
    };
    const made = Object.assign(button("Inspect", () => toggle()), { className: "inspect", ariaExpanded: "false" });
    if (!input.isFile) made.ariaLabel = `Inspect: ${[...input.text].slice(0, 40).join("")}`;
    this.#offered.push({ input, toggle });
    return [made];
  }

  // One short input is somebody trying the model, who wants to see inside.
  async openIfAlone(signal) {
    const [{ input, toggle } = {}, other] = this.#offered;
    if (input && !other && (input.isFile || input.text.length <= SHORT_TEXT)) await toggle(signal);
  }

  async #fill(panel, input, shown, signal) {
    try {
      const { views } = await ask("inspect", { model: this.model.name, input: input.text }, signal);
      const others = Object.entries(views).filter(([name]) => !shown.includes(name));
      panel.replaceChildren(...others.map(([, view], at) => showView(view, at < OPEN_VIEWS, this.pictureUrl)));
    } catch (error) { // the answer stands, so this is no alarm
      panel.replaceChildren(say("note", signal?.aborted ? "Stopped." : plainly(error.message)));
    }
  }
}
