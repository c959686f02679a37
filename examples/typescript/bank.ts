// A tool whose effect is a transaction in ./bank.db, with a guard.
import Database from "libsql";
import { SqliteGuard, tool } from "oncelog";
import { z } from "zod";

const db = new Database("bank.db");
db.exec("PRAGMA busy_timeout = 10000");
db.exec("CREATE TABLE IF NOT EXISTS payments (payee TEXT NOT NULL, cents INTEGER NOT NULL)");
const guard = new SqliteGuard(db);
guard.createTable();

interface Receipt {
  receipt: number;
}

export const pay = tool({
  name: "pay",
  description: "Pays a supplier, and returns the receipt's number.",
  input: z.object({ payee: z.string(), cents: z.int().positive() }),
  run({ payee, cents }) {
    const insert = db.prepare("INSERT INTO payments VALUES (?, ?)");
    const effect = (): Receipt => ({ receipt: Number(insert.run(payee, cents).lastInsertRowid) });
    return db.transaction(() => guard.once(effect)).immediate();
  },
  probe: () => guard.probe(),
});
