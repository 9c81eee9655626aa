// Choosing an answer to a prediction opens the folds between it and the next prediction.
addEventListener("DOMContentLoaded", () => {
  let question;
  for (const node of document.querySelectorAll(".prediction, details.explanation")) {
    if (node.matches(".prediction")) question = node;
    // "toggle" does not bubble, so it is caught on its way down.
    else question.addEventListener("toggle", () => (node.open = true), { capture: true });
  }
});
