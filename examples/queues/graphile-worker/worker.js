// A graphile-worker worker. Its one task leaves a row in `effects` each time it runs.

import { setTimeout } from "node:timers/promises";
import { run } from "graphile-worker";

async function work(_payload, { job, query }) {
  await setTimeout(50);
  await query("insert into effects (task_id) values ($1)", [job.id]);
}

const runner = await run({
  connectionString: process.env.DATABASE_URL,
  pollInterval: 500,
  taskList: { work },
});
await runner.promise;
