import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.TableScan;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.util.ThreadPools;

/** Plans the planning workload with Iceberg Java, for each request on standard input. */
public final class Plan {
  private Plan() {}

  public static void main(String[] arguments) throws IOException {
    ObjectMapper json = new ObjectMapper();
    HadoopTables tables = new HadoopTables(new Configuration());
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonNode request = json.readTree(line);
      long start = System.nanoTime();
      TableScan scan =
          tables
              .load(request.get("metadata").textValue())
              .newScan()
              .filter(filter(request.get("query").textValue()))
              .planWith(ThreadPools.getWorkerPool());
      List<FileScanTask> tasks = new ArrayList<>();
      try (CloseableIterable<FileScanTask> planned = scan.planFiles()) {
        planned.forEach(tasks::add);
      }
      double seconds = (System.nanoTime() - start) / 1e9;

      long rows = tasks.stream().mapToLong(task -> task.file().recordCount()).sum();
      Map<String, Number> answer = Map.of("files", tasks.size(), "rows", rows);
      System.out.println(json.writeValueAsString(Map.of("seconds", seconds, "answer", answer)));
    }
  }

  /** Iceberg parses no filter text, so the workload's filters are repeated here. */
  private static Expression filter(String query) {
    return switch (query) {
      case "all" -> Expressions.alwaysTrue();
      case "day" ->
          Expressions.and(
              Expressions.greaterThanOrEqual("ts", "2024-03-01T00:00:00+00:00"),
              Expressions.lessThan("ts", "2024-03-02T00:00:00+00:00"));
      case "bucket" -> Expressions.equal("customer_id", 4242L);
      case "bounds" -> Expressions.equal("order_id", 123456789L);
      case "scattered" -> Expressions.equal("cart_id", 555555555555L);
      default -> throw new IllegalArgumentException("unknown query " + query);
    };
  }
}
