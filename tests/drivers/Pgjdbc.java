import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** pgjdbc, whose COMMIT is a named statement, and whose TLS is Java's own. */
class Pgjdbc {
    static void store(Connection connection, String table, int number) throws SQLException {
        String sql = "insert into " + table + " values (?)";
        try (PreparedStatement insert = connection.prepareStatement(sql)) {
            insert.setInt(1, number);
            insert.executeUpdate();
        }
        if (!connection.getAutoCommit()) {
            connection.commit();
        }
    }

    public static void main(String[] arguments) throws SQLException {
        var variables = System.getenv();
        for (int number = 0; number < Integer.parseInt(arguments[1]); number++) {
            String url = String.format(
                    "jdbc:postgresql://%s:%s/postgres?user=postgres&sslmode=%s&prepareThreshold=%d",
                    variables.get("PGHOST"),
                    variables.get("PGPORT"),
                    variables.get("PGSSLMODE"),
                    number % 2 == 1 ? 1 : 5);
            try (Connection connection = DriverManager.getConnection(url)) {
                connection.setAutoCommit(arguments[0].equals("autocommit"));
                for (int warmup = 0; warmup < 7; warmup++) {
                    store(connection, "warmups", number);
                }
                try {
                    store(connection, "notes", number);
                    System.out.println("ok");
                } catch (SQLException error) {
                    // Class 08 is "connection exception".
                    if (!error.getSQLState().startsWith("08")) {
                        throw error;
                    }
                    System.out.println("error");
                }
            }
        }
    }
}
