// Reads a stream as fast as it comes, however slowly its consumer does.

type Link<T> = Promise<{ value: T; next: Link<T> } | undefined>;

/** `hear` gets each value at once, and `undefined` at the end. The result keeps order and errors. */
export function readAhead<T>(
  source: AsyncIterator<T>,
  hear: (value?: T) => void,
): AsyncIterable<T> {
  function pull(): Link<T> {
    const link = source.next().then((step) => {
      if (step.done) return void hear();
      hear(step.value);
      return { value: step.value, next: pull() };
    });
    link.catch(() => hear());
    return link;
  }
  let next = pull();
  return {
    async *[Symbol.asyncIterator]() {
      for (let link = await next; link; link = await next) {
        next = link.next;
        yield link.value;
      }
    },
  };
}
