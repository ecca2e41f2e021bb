// From the repository's root: tests/node_modules/.bin/eslint --config tests/eslint.config.js .
import js from "@eslint/js";
import globals from "globals";

const PAGE = "src/inbox/assets/*.js";
const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  { ignores: ["**/target/", "dist/", "**/.venv/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: [PAGE], languageOptions: { globals: globals.node } },
  // These tests pass functions to the browser.
  { files: [PAGE, "tests/browser/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: [PAGE],
    rules: {
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "A call's text stays text." })),
      ],
    },
  },
];
