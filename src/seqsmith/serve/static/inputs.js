// Dividing what a person types into a model's inputs, and those into requests.

const FIRST_BATCH = 8; // small, so that something shows soon

// Each input has its `text`, the number of its first `line`, and the blank lines `before` it.
export function inputsOf(text, unit, model) {
  if (unit === "whole" || model.input !== "text") return [{ text: text.trim(), line: 1, before: 0 }];
  const inputs = [];
  let blanks = 0;
  text.split("\n").forEach((line, at) => {
    if (!line.trim()) {
      blanks += 1;
      return;
    }
    if (unit === "paragraph" && inputs.length && !blanks) inputs.at(-1).text += ` ${line.trim()}`;
    else inputs.push({ text: line, line: at + 1, before: inputs.length ? blanks : 0 });
    blanks = 0;
  });
  return inputs;
}

// Why the server would refuse these inputs, or "". It counts code points, and `length` counts UTF-16 units.
export function lengthProblem(inputs, most) {
  const long = inputs.find(({ text }) => [...text].length > most);
  if (!long) return "";
  const [length, limit] = [[...long.text].length, most].map((count) => count.toLocaleString("en"));
  const what = inputs.length > 1 ? `The text at line ${long.line}` : "The text";
  return `${what} has ${length} characters, and this server takes ${limit} in one piece. Divide it, or shorten it.`;
}

export function* inBatches(inputs, limits) {
  const longest = 6 * limits.characters + 3; // bytes of JSON
  const most = Math.max(1, Math.min(limits.inputs, limits.queue, Math.floor(limits.body_bytes / longest) - 1));
  for (let at = 0, size = Math.min(FIRST_BATCH, most); at < inputs.length; at += size, size = most) {
    yield inputs.slice(at, at + size);
  }
}

// The outputs in the lines and paragraphs of their inputs.
export const inLines = (inputs, outputs) => outputs.map((output, at) => "\n".repeat(inputs[at].before) + output).join("\n");

export function inBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error("The file cannot be read."));
    reader.onload = () => resolve(reader.result.split(";base64,")[1] ?? "");
    reader.readAsDataURL(file);
  });
}
