exports.up = (queryInterface, Sequelize) =>
  queryInterface.createTable("plans", {
    id: { type: Sequelize.INTEGER, primaryKey: true, autoIncrement: true },
    name: { type: Sequelize.TEXT, allowNull: false },
    price: { type: Sequelize.INTEGER, allowNull: false },
  });
