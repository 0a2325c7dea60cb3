// For the daemon's live page, which runs in a browser.
const js = require("@eslint/js");

const GLOBALS = `AbortSignal Blob URL addEventListener clearTimeout document fetch
  getComputedStyle history location sessionStorage setTimeout`;
const PARSE_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"];

module.exports = [
  js.configs.recommended,
  {
    languageOptions: {
      globals: Object.fromEntries(GLOBALS.split(/\s+/).map((name) => [name, "readonly"])),
    },
    rules: {
      "no-restricted-properties": ["error", ...PARSE_MARKUP.map((property) => ({ property }))],
    },
  },
];
