const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: {
      ecmaVersion: 2019,
      sourceType: "commonjs",
      globals: { __dirname: "readonly", __filename: "readonly", process: "readonly" },
    },
  },
];
