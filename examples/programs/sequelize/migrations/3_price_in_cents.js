exports.up = (queryInterface, Sequelize) =>
  queryInterface.bulkUpdate("plans", { price: Sequelize.literal("price * 100") }, {});
