exports.up = (knex) =>
  knex("plans").insert([
    { name: "basic", price: 5 },
    { name: "team", price: 20 },
  ]);

exports.down = (knex) => knex("plans").delete();
