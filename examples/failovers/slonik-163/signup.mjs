// Two requests each create the first user unless there is one. The argument names the package.
const { createPool, sql } = (await import(process.argv[2])).default;

const pool = createPool(process.env.DATABASE_URL);
let runs = 0;

async function createFirstUser(transaction) {
  runs += 1;
  await transaction.query(sql`set transaction isolation level serializable`);
  // The lock and the pause put the requests in a fixed order, so that they never conflict unaided.
  await transaction.query(sql`lock table users`);
  await transaction.query(sql`select pg_sleep(0.3)`);
  if ((await transaction.oneFirst(sql`select count(*)::int from users`)) === 0) {
    await transaction.query(sql`insert into users default values`);
  }
}

await Promise.all([pool.transaction(createFirstUser), pool.transaction(createFirstUser)]);
const users = await pool.oneFirst(sql`select count(*)::int from users`);
console.log(`handler runs: ${runs}, users: ${users}`);
await pool.end();
