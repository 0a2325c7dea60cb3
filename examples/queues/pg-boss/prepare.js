// Installs pg-boss's schema in an empty database, and enqueues the tasks.

import { PgBoss } from "pg-boss";

const TASKS = 100;

const boss = new PgBoss(process.env.DATABASE_URL);
await boss.start();
await boss.getDb().executeSql("create table effects (task_id uuid not null)");
await boss.createQueue("work");
await boss.insert("work", Array.from({ length: TASKS }, () => ({})));
await boss.stop();
