export class PriceInCents1767225600003 {
  async up(runner) {
    await runner.query("update plans set price = price * 100");
  }

  async down(runner) {
    await runner.query("update plans set price = price / 100");
  }
}
