// On a narrow screen the list of models and a model's view take turns. Each turn is an entry in
// the browser's history, so that Back undoes it, as Escape does.

import { $ } from "./dom.js";

const isOpen = () => Boolean(history.state?.drawer);

function paint() {
  const was = $("models").classList.contains("open");
  $("drawer").ariaExpanded = String(isOpen());
  $("models").classList.toggle("open", isOpen());
  if (was !== isOpen()) $(isOpen() ? "drawer" : "name").focus({ preventScroll: true });
}

function toggle() {
  if (isOpen()) return history.back();
  history.pushState({ drawer: true }, "");
  paint();
}

export function startDrawer() {
  $("drawer").addEventListener("click", toggle);
  $("model-list").addEventListener("click", (event) => {
    if (!isOpen() || event.target.closest("a")?.hash !== location.hash) return;
    event.preventDefault();
    history.back();
  });
  addEventListener("keydown", ({ key, target }) => {
    // In a field, Escape belongs to the field: it closes its suggestions, or empties the filter.
    const typing = target.matches("main :is(input, textarea, select)") || target.value;
    if (key === "Escape" && !typing && $("drawer").checkVisibility()) toggle();
  });
  addEventListener("popstate", paint);
  paint();
}
