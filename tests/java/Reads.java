package growler;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.Scan;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.metrics.InMemoryMetricsReporter;
import org.apache.iceberg.metrics.ScanReportParser;
import org.apache.iceberg.relocated.com.google.common.util.concurrent.MoreExecutors;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;

/** Plans and reads tables. */
final class Reads {
  /** With a thread pool, planning spends most of its time asleep between polls. */
  private static final ExecutorService SAME_THREAD = MoreExecutors.newDirectExecutorService();

  private Reads() {}

  static List<Object> rows(Table table, JsonNode request) throws IOException {
    Schema schema =
        request.path("with_file").asBoolean()
            ? TypeUtil.join(table.schema(), new Schema(MetadataColumns.FILE_PATH))
            : table.schema();
    List<Object> rows = new ArrayList<>();
    try (CloseableIterable<Record> records =
        IcebergGenerics.read(table)
            .project(schema)
            .where(Filters.parse(schema, request.get("where")))
            .build()) {
      records.forEach(record -> rows.add(Values.toJson(schema.asStruct(), record)));
    }
    return rows;
  }

  static Map<String, Object> plan(Table table, JsonNode request) throws IOException {
    Scan<? extends Scan<?, FileScanTask, ?>, FileScanTask, ?> scan;
    InMemoryMetricsReporter reporter = new InMemoryMetricsReporter();
    var filter = Filters.parse(table.schema(), request.get("where"));
    if (request.hasNonNull("since")) {
      long since = request.get("since").longValue();
      scan = table.newIncrementalAppendScan().fromSnapshotExclusive(since).filter(filter);
    } else if (request.hasNonNull("snapshot")) {
      long snapshot = request.get("snapshot").longValue();
      scan = table.newScan().useSnapshot(snapshot).filter(filter).metricsReporter(reporter);
    } else {
      scan = table.newScan().filter(filter).metricsReporter(reporter);
    }

    List<Object> files = new ArrayList<>();
    try (CloseableIterable<FileScanTask> tasks = scan.planWith(SAME_THREAD).planFiles()) {
      tasks.forEach(task -> files.add(describe(task)));
    }
    Map<String, Long> counters = new HashMap<>();
    // Incremental scans make no report.
    if (reporter.scanReport() != null) {
      JsonNode report = Peer.JSON.readTree(ScanReportParser.toJson(reporter.scanReport()));
      for (Map.Entry<String, JsonNode> metric : report.get("metrics").properties()) {
        if (metric.getValue().has("value")) {
          counters.put(metric.getKey(), metric.getValue().get("value").longValue());
        }
      }
    }
    return Map.of("files", files, "metrics", counters);
  }

  private static Map<String, Object> describe(FileScanTask task) {
    DataFile file = task.file();
    return Map.of(
        "path", file.location(),
        "spec-id", file.specId(),
        "partition", Values.toJson(task.spec().partitionType(), file.partition()),
        "record-count", file.recordCount(),
        "file-size-in-bytes", file.fileSizeInBytes(),
        "deletes", task.deletes().stream().map(DeleteFile::location).toList());
  }

  /** The counts and bounds that each data file has for the table's top-level columns. */
  static List<Object> statistics(Table table) throws IOException {
    List<Object> files = new ArrayList<>();
    try (CloseableIterable<FileScanTask> tasks = table.newScan().includeColumnStats().planFiles()) {
      for (FileScanTask task : tasks) {
        Map<String, Object> columns = new HashMap<>();
        for (Types.NestedField field : table.schema().columns()) {
          Map<String, Object> column = new HashMap<>();
          column.put("values", entry(task.file().valueCounts(), field));
          column.put("nulls", entry(task.file().nullValueCounts(), field));
          column.put("nans", entry(task.file().nanValueCounts(), field));
          column.put("lower", entry(task.file().lowerBounds(), field));
          column.put("upper", entry(task.file().upperBounds(), field));
          columns.put(field.name(), column);
        }
        files.add(columns);
      }
    }
    return files;
  }

  private static Object entry(Map<Integer, ?> statistic, Types.NestedField field) {
    Object value = statistic == null ? null : statistic.get(field.fieldId());
    return value instanceof ByteBuffer bound
        ? Values.toJson(field.type(), Conversions.fromByteBuffer(field.type(), bound))
        : value;
  }
}
