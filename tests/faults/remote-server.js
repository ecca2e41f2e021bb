// A remote server on the official SDK, in a process of its own so that it can be killed. It prints its URL.

import { Bank } from "../remote/bank.js";
import { journalling, TOOLS } from "./journal.js";

const bank = await Bank.open({ after() {} }, { style: process.argv[2] });
Object.assign(bank, { tools: TOOLS, run: journalling("remote") });
console.log(bank.url);
process.stdin.on("end", () => process.exit()).resume();
