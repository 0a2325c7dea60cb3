module.exports = [
  ...require("../queues/eslint.config.cjs"),
  { files: ["knex/**", "sequelize/**"], languageOptions: { sourceType: "commonjs" } },
];
