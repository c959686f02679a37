// Who is signed in, and what the server has. A view offers only what would be admitted.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Caller } from "./types";

export const SignedIn = createContext<Caller>({
  name: null,
  scopes: [],
  prefix: "",
  search: false,
});

export const useCaller = (): Caller => useContext(SignedIn);

export const useMay = (scope: Caller["scopes"][number]): boolean =>
  useCaller().scopes.includes(scope);
