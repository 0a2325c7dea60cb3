// Connects through DATABASE_URL, and has the server repeat the driver's name.

const { Client } = require("pg");

async function main() {
  const client = new Client({ connectionString: process.env.DATABASE_URL });
  await client.connect();
  const { rows } = await client.query("select 'node-postgres' as name");
  console.log(rows[0].name);
  await client.end();
}

main();
