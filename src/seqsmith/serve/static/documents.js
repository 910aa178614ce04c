// Sending a document, and offering its translation for download.

import { counted, element, isolated, say } from "./dom.js";
import { inBase64 } from "./inputs.js";
import { askForLines, plainly } from "./server.js";

const addresses = new Map(); // of each model's last download, which the next one frees

function downloadLink(model, file, content) {
  const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
  URL.revokeObjectURL(addresses.get(model));
  // As plain bytes, a translated HTML page is saved, and never opened as a page of this server.
  addresses.set(model, URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" })));
  const download = file.name.replace(/\.[^.]*$/, (extension) => `.${model.name}${extension}`);
  return element("a", { className: "primary download", href: addresses.get(model), download }, "Download ", isolated(download));
}

export async function translateDocument(card, model, file, language, signal) {
  const bar = element("progress", { ariaLabel: "Share translated" });
  const working = element("p", {}, "Translating ", isolated(file.name), bar);
  card.append(working);
  const request = { model: model.name, name: file.name, language };
  const last = await inBase64(file)
    .then((content) => askForLines("document", { ...request, content }, signal, ({ done }) => { if (done) bar.value = done; }))
    .finally(() => working.remove());
  if (last?.content === undefined) throw new Error(last?.detail ?? "The server stopped before the end.");
  const left = last.untranslated ? `, and ${last.untranslated.toLocaleString("en")} left in the source language` : "";
  const link = downloadLink(model, file, last.content);
  card.append(
    element("p", {}, link),
    say("note", `${counted(last.translated, "segment")} translated${left}.`),
    ...last.warnings.map((warning) => say("warning", plainly(warning))),
  );
}
