import java.sql.DriverManager;
import java.sql.SQLException;

/** Connects through JDBC_DATABASE_URL, and has the server repeat the driver's name. */
class ByUrl {
    public static void main(String[] arguments) throws SQLException {
        try (var connection = DriverManager.getConnection(System.getenv("JDBC_DATABASE_URL"))) {
            var rows = connection.createStatement().executeQuery("select 'pgjdbc'");
            rows.next();
            System.out.println(rows.getString(1));
        }
    }
}
