exports.up = (queryInterface) =>
  queryInterface.bulkInsert("plans", [
    { name: "basic", price: 5 },
    { name: "team", price: 20 },
  ]);
