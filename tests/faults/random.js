// Seeded choices. Each name has a stream of its own, so that one's pace does not change another's choices.

import { createHash } from "node:crypto";

export class Random {
  #name;
  #drawn = 0;

  constructor(...name) {
    this.#name = name.join("/");
  }

  below(bound) {
    return createHash("sha256").update(`${this.#name}/${this.#drawn++}`).digest().readUInt32BE() % bound;
  }

  oneIn(count) {
    return this.below(count) === 0;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** Each item once in a random order, over and over, so that even a short run meets them all. */
  *rounds(items) {
    for (;;) for (const left = [...items]; left.length;) yield left.splice(this.below(left.length), 1)[0];
  }
}
