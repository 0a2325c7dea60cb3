exports.up = (knex) => knex("plans").update({ price: knex.raw("price * 100") });

exports.down = (knex) => knex("plans").update({ price: knex.raw("price / 100") });
