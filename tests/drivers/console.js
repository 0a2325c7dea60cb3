// Takes one step for each line, with node-postgres. README.md has the steps.

const readline = require("node:readline");
const { Client } = require("pg");

const ssl = process.env.PGSSLMODE === "require" && { rejectUnauthorized: false };
let client;
let unheard;

async function step(line) {
  const [word, size] = line.split(" ");
  if (word === "connect") {
    client = new Client({ ssl });
    unheard = undefined;
    // An error between two queries is told at the next one, as the other drivers do.
    client.on("error", (error) => (unheard ??= error));
    await client.connect();
    return undefined;
  }
  if (unheard) throw unheard;
  const upload = ["insert into notes select length($1::text)", ["x".repeat(Number(size) || 0)]];
  const [text, values] = word === "upload" ? upload : [line, []];
  const { rows } = await client.query({ name: text.slice(0, 60), text, values, rowMode: "array" });
  return rows[0];
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    try {
      const row = await step(line);
      console.log(row ? `ok ${row[0]}` : "ok");
    } catch (error) {
      console.log(`${error.severity ? error.code : "lost"} ${error.message}`);
    }
  }
  process.exit(0);
}

main();
