package growler;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.ClusteredEqualityDeleteWriter;
import org.apache.iceberg.io.FanoutDataWriter;
import org.apache.iceberg.io.OutputFileFactory;

/** Creates tables and commits rows and equality deletes to them. */
final class Writes {
  private Writes() {}

  static void create(String location, JsonNode request) {
    Schema schema = SchemaParser.fromJson(request.get("schema").toString());
    PartitionSpec.Builder spec = PartitionSpec.builderFor(schema);
    for (JsonNode field : request.get("spec")) {
      String source = field.get("source").textValue();
      int width = field.get("width").asInt();
      switch (field.get("transform").textValue()) {
        case "identity" -> spec.identity(source);
        case "bucket" -> spec.bucket(source, width);
        case "truncate" -> spec.truncate(source, width);
        case "year" -> spec.year(source);
        case "month" -> spec.month(source);
        case "day" -> spec.day(source);
        case "hour" -> spec.hour(source);
        case "void" -> spec.alwaysNull(source);
        default -> throw new IllegalArgumentException("Unknown transform: " + field);
      }
    }
    @SuppressWarnings("unchecked")
    Map<String, String> properties = Peer.JSON.convertValue(request.get("properties"), Map.class);
    Peer.TABLES.create(schema, spec.build(), properties, location);
  }

  static void append(Table table, JsonNode request) throws IOException {
    var factory = new GenericFileWriterFactory.Builder(table).build();
    var writer = new FanoutDataWriter<>(factory, files(table), table.io(), Long.MAX_VALUE);
    try (writer) {
      for (JsonNode row : request.get("rows")) {
        Record record = Values.record(table.schema().asStruct(), row);
        writer.write(record, table.spec(), partition(table, table.spec(), record));
      }
    }
    AppendFiles append = table.newAppend();
    writer.result().dataFiles().forEach(append::appendFile);
    append.commit();
  }

  /** Rows of one partition must be adjacent. */
  static void deleteEqual(Table table, JsonNode request) throws IOException {
    PartitionSpec spec =
        request.hasNonNull("spec_id")
            ? table.specs().get(request.get("spec_id").intValue())
            : table.spec();
    Schema stored = table.schema().select(strings(request.get("stored")));
    int[] keys =
        strings(request.get("keys")).stream()
            .mapToInt(name -> table.schema().findField(name).fieldId())
            .toArray();
    var factory =
        new GenericFileWriterFactory.Builder(table)
            .equalityFieldIds(keys)
            .equalityDeleteRowSchema(stored)
            .build();
    var writer =
        new ClusteredEqualityDeleteWriter<>(factory, files(table), table.io(), Long.MAX_VALUE);
    try (writer) {
      for (JsonNode row : request.get("rows")) {
        Record whole = Values.record(table.schema().asStruct(), row);
        writer.write(Values.record(stored.asStruct(), row), spec, partition(table, spec, whole));
      }
    }
    RowDelta delta = table.newRowDelta();
    writer.result().deleteFiles().forEach(delta::addDeletes);
    delta.commit();
  }

  private static OutputFileFactory files(Table table) {
    return OutputFileFactory.builderFor(table, 0, 0).build();
  }

  private static PartitionKey partition(Table table, PartitionSpec spec, Record row) {
    PartitionKey key = new PartitionKey(spec, table.schema());
    key.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(row));
    return key;
  }

  private static List<String> strings(JsonNode array) {
    List<String> strings = new ArrayList<>();
    array.forEach(item -> strings.add(item.textValue()));
    return strings;
  }
}
