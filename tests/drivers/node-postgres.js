// node-postgres, on the OpenSSL that is linked into Node.

const { Client } = require("pg");

async function store(client, mode, table, number) {
  const name = number % 2 === 1 ? table : undefined;
  if (mode === "explicit") await client.query("BEGIN");
  await client.query({ name, text: `insert into ${table} values ($1)`, values: [number] });
  if (mode === "explicit") await client.query("COMMIT");
}

async function main(mode, rounds) {
  const ssl = process.env.PGSSLMODE === "require" && { rejectUnauthorized: false };
  for (let number = 0; number < Number(rounds); number++) {
    const client = new Client({ ssl });
    // The query reports the same error; unheard, this one would end the process.
    client.on("error", () => {});
    await client.connect();
    for (let warmup = 0; warmup < 7; warmup++) await store(client, mode, "warmups", number);
    try {
      await store(client, mode, "notes", number);
      console.log("ok");
    } catch (error) {
      // A Unix socket has no reset, only an end of file.
      const isLocalEnd = process.env.PGHOST.startsWith("/") && /terminated unexpectedly/.test(error.message);
      if (error.code !== "ECONNRESET" && !isLocalEnd) throw error;
      console.log("error");
    }
    await client.end();
  }
}

main(...process.argv.slice(2));
