// Opens a connection for each of three calls, as a serverless function does. With --mended, it
// repeats a login that failed.
import pg from "pg";

async function connect(retries) {
  const client = new pg.Client();
  try {
    await client.connect();
    return client;
  } catch (error) {
    console.log(`the login died after ${client.saslSession?.message}`);
    if (retries === 0) throw error;
    return connect(retries - 1);
  }
}

for (const number of [1, 2, 3]) {
  const client = await connect(process.argv.includes("--mended") ? 2 : 0);
  await client.query("insert into calls values ($1)", [number]);
  await client.end();
}
