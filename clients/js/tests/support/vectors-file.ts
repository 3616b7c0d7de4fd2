import { readFileSync } from "node:fs";
import type { Vectors } from "./vectors.js";

export const VECTORS_FILE = new URL("../../../../docs/test-vectors.json", import.meta.url);

export const readVectors = (): Vectors => JSON.parse(readFileSync(VECTORS_FILE, "utf8"));
