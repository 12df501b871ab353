"use strict";

const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  { languageOptions: { sourceType: "commonjs" } },
  // tsc knows the browser's globals, and finds the names that are undefined.
  { files: ["console/*.js"], languageOptions: { sourceType: "module" }, rules: { "no-undef": "off" } },
];
