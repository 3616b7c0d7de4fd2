import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

export async function until(holds: () => unknown): Promise<void> {
  const patience = AbortSignal.timeout(60_000);
  while (!(await holds())) {
    if (patience.aborted) throw new Error(`waited in vain for ${holds}`);
    await setTimeout(20);
  }
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

/** A signal that aborts when the test ends. */
export function endOf(t: TestContext): AbortSignal {
  const ending = new AbortController();
  t.after(() => ending.abort());
  return ending.signal;
}

/** A list that grows as `items` come. */
export function watch<T>(items: AsyncIterable<T>): T[] {
  const found: T[] = [];
  void (async () => {
    for await (const item of items) found.push(item);
  })();
  return found;
}

export const bodiesOf = (records: { content: Record<string, unknown> }[]) =>
  records.map(({ content }) => content.body);
