// Sends statements in each way that a line must be found for. A column by_… names each.
const { Client, Pool } = require("pg");

async function withClient() {
  const client = new Client();
  await client.connect();
  await Promise.all([
    client.query("select $1::int as by_queued", [1]),
    client.query("select $1::int as by_queued", [2]),
  ]);
  await client.end();
}

async function withPool() {
  const pool = new Pool({ max: 1 });
  await pool.query({ text: "select 1 as by_pool" });
  await pool.end();
}

const app = { post: (path, handler) => handler() };

app.post("/orders", async () => {
  const pool = new Pool();
  await pool.query("select 1 as by_a_handler");
  await pool.end();
  await withClient().then(withPool);
});
