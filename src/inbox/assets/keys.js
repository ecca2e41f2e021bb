// The keyboard. No single key votes: a letter moves to a button, and Enter presses it.

import { byId } from "./dom.js";

const ENDS_PROSE = ["Enter", "Escape", "Tab"];

/** @param {Record<string, () => void>} actions By key, for when no text is being typed. */
export function listenToKeys(actions) {
  /** @type {Record<string, () => void>} */
  const keys = {
    ...actions,
    a: () => byId("approve").focus(),
    r: () => byId("reject").focus(),
    "/": () => byId("reason").focus(),
  };
  const voteButtons = ["approve", "reject", "abstain"].map(byId);
  // Set by a character that is no shortcut: the letters after it are words, until Enter or Esc.
  let isProse = false;
  addEventListener("pointerdown", () => (isProse = false));

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (target === byId("reason")) {
      isProse = false;
      if (key === "Escape" || key === "Enter") byId("sheet").focus();
      return;
    }
    // A held key would press each button that the focus moves to.
    if (event.repeat && (key === "Enter" || key === " ") && target instanceof HTMLButtonElement) {
      event.preventDefault();
    }
    // Words typed outside the reason's box must not vote, so any character leaves the button.
    const isOnVote = voteButtons.some((button) => button === target);
    if (isOnVote && key.length === 1) byId("sheet").focus();
    const isCharacter = key.length === 1;
    isProse = isCharacter ? isProse || isOnVote || !keys[key] : isProse && !ENDS_PROSE.includes(key);
    const action = isCharacter && isProse && key !== "/" ? undefined : keys[key];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
