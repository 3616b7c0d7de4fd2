import js from "@eslint/js";
import globals from "globals";

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" } },
  {
    files: ["src/**"],
    languageOptions: { globals: { ...globals.browser, COMMENTS_CSS: "readonly" } },
    rules: {
      "no-restricted-properties": [
        "error",
        ...parsesMarkup.map((property) => ({ property, message: "Text must stay text: use h()." })),
      ],
    },
  },
  {
    files: ["tests/**", "build.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
