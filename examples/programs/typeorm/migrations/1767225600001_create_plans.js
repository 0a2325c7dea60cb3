export class CreatePlans1767225600001 {
  async up(runner) {
    await runner.query(
      "create table plans (id serial primary key, name text not null, price int not null)",
    );
  }

  async down(runner) {
    await runner.query("drop table plans");
  }
}
