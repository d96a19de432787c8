package growler;

import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.File;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.Table;
import org.apache.iceberg.hadoop.HadoopTables;

/** Iceberg Java on folder tables, as tests/peers/java.py calls it: JSON in, JSON out. */
public final class Peer {
  static final HadoopTables TABLES = new HadoopTables(new Configuration());

  /** Reads and writes NaN and Infinity bare, as Python does. */
  static final JsonMapper JSON =
      JsonMapper.builder()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
          .build();

  private Peer() {}

  public static Table load(String location) {
    return TABLES.load(location);
  }

  /** Replaces the request in a file with the reply: Py4J stalls for 40 ms on a long string. */
  public static void call(String command, String location, String mailbox) throws IOException {
    JsonNode request = JSON.readTree(new File(mailbox));
    Object reply = null;
    switch (command) {
      case "create" -> Writes.create(location, request);
      case "append" -> Writes.append(load(location), request);
      case "delete-equal" -> Writes.deleteEqual(load(location), request);
      case "rows" -> reply = Reads.rows(load(location), request);
      case "plan" -> reply = Reads.plan(load(location), request);
      case "statistics" -> reply = Reads.statistics(load(location));
      default -> throw new IllegalArgumentException("Unknown command: " + command);
    }
    JSON.writeValue(new File(mailbox), reply);
  }
}
