export class AddPlans1767225600002 {
  async up(runner) {
    await runner.query("insert into plans (name, price) values ('basic', 5), ('team', 20)");
  }

  async down(runner) {
    await runner.query("delete from plans");
  }
}
