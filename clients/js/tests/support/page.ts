// What the browser's tests find in `window.agora`.

export * from "agora-relay";
export * from "agora-relay/router";
export { failuresIn, verdictOn } from "./vectors.js";
