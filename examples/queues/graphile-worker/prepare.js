// Installs graphile-worker's schema in an empty database, and enqueues the tasks.

import { makeWorkerUtils } from "graphile-worker";

const TASKS = 300;

const utils = await makeWorkerUtils({ connectionString: process.env.DATABASE_URL });
await utils.migrate();
await utils.withPgClient((client) => client.query("create table effects (task_id bigint not null)"));
await utils.addJobs(Array.from({ length: TASKS }, () => ({ identifier: "work", payload: {} })));
await utils.release();
