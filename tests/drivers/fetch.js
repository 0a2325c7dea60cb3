// Posts bodies of these sizes with Node's fetch, and prints each status and error message.
async function main([url, ...sizes]) {
  for (const size of sizes) {
    const response = await fetch(url, { method: "POST", body: "x".repeat(Number(size)) });
    console.log(response.status, (await response.json()).error?.message ?? "served");
  }
}

main(process.argv.slice(2));
