exports.up = (knex) =>
  knex.schema.createTable("plans", (table) => {
    table.increments();
    table.text("name").notNullable();
    table.integer("price").notNullable();
  });

exports.down = (knex) => knex.schema.dropTable("plans");
