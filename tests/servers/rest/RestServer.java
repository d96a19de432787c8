import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg Java's REST adapter on loopback. Arguments: port, JDBC URI and S3 endpoint. */
public class RestServer {
  public static void main(String[] arguments) throws Exception {
    var catalog = new JdbcCatalog();
    catalog.initialize(
        "rest",
        Map.of(
            "uri", arguments[1],
            "jdbc.strict-mode", "true",
            "jdbc.schema-version", "V1",
            "warehouse", "s3://warehouse/rest",
            "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
            "s3.endpoint", arguments[2],
            "s3.path-style-access", "true"));

    var routes = new ServletContextHandler();
    routes.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(catalog)), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(routes);

    // Names can hold escaped slashes and dots, which Jetty refuses by default.
    routes.getServletHandler().setDecodeAmbiguousURIs(true);
    var http = server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class);
    http.getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
    server.start();
  }
}
