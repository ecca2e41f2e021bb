// A small tmpfs that can really be filled. Mounting one takes a user namespace.

import { execFileSync } from "node:child_process";
import { appendFileSync, renameSync, rmSync, statfsSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";

const PAGE = 4096;
const ROOM = 32 << 20;

export class Disk {
  isFull = false;
  #folder;
  #filler;

  constructor(folder) {
    [this.#folder, this.#filler] = [folder, join(folder, "filler")];
    execFileSync("mount", ["-t", "tmpfs", "-o", `size=${ROOM},mode=700`, "tmpfs", folder]);
  }

  /** The pages that are left decide which write is the first to fail. */
  fill(pagesLeft) {
    this.isFull = true;
    try {
      for (const zeros = Buffer.alloc(1 << 20); ;) appendFileSync(this.#filler, zeros);
    } catch (error) {
      if (error.code !== "ENOSPC") throw error;
    }
    truncateSync(this.#filler, Math.max(0, statSync(this.#filler).size - pagesLeft * PAGE));
  }

  /** It grows with what is stored, so that it is full only when it is meant to be. */
  makeRoom() {
    rmSync(this.#filler, { force: true });
    const { blocks, bfree, bsize } = statfsSync(this.#folder);
    execFileSync("mount", ["-o", `remount,size=${(blocks - bfree) * bsize + ROOM}`, this.#folder]);
    this.isFull = false;
  }

  /** Leaves its files in its place, where they outlast the namespace. */
  unmount() {
    rmSync(this.#filler, { force: true });
    execFileSync("cp", ["-a", this.#folder, `${this.#folder}.copy`]);
    execFileSync("umount", ["--lazy", this.#folder]);
    renameSync(`${this.#folder}.copy`, this.#folder);
  }
}
