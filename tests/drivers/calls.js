// Posts a small, a large and a streamed body with Node's fetch: calls.js URL.
async function* chunks() {
  for (let count = 0; count < 50; count++) yield "secret".repeat(5000);
}

async function main(url) {
  const bodies = { small: "secret", large: "secret".repeat(5 << 20), chunked: chunks() };
  for (const [name, body] of Object.entries(bodies)) {
    await (await fetch(`${url}/node/${name}`, { method: "POST", body, duplex: "half" })).text();
  }
}

main(process.argv[2]);
