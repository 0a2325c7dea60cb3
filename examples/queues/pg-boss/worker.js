// A pg-boss worker. Its one task leaves a row in `effects` each time it runs.

import { setTimeout } from "node:timers/promises";
import { PgBoss } from "pg-boss";

const boss = new PgBoss(process.env.DATABASE_URL);
// As with any EventEmitter, an error that nobody listens for would end the process.
boss.on("error", console.error);
await boss.start();

await boss.work("work", { pollingIntervalSeconds: 0.5, localConcurrency: 2 }, async ([job]) => {
  await setTimeout(50);
  await boss.getDb().executeSql("insert into effects (task_id) values ($1)", [job.id]);
});
