package growler;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.data.GenericDataUtil;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.variants.Variant;

/** Converts between Iceberg's Java values and the JSON form of tests/model/values.py. */
final class Values {
  private Values() {}

  /** A primitive as expressions and partition tuples hold it. */
  static Object primitive(Type type, JsonNode json) {
    return switch (type.typeId()) {
      case BOOLEAN -> json.booleanValue();
      case INTEGER, DATE -> json.intValue();
      case LONG, TIME, TIMESTAMP, TIMESTAMP_NANO -> json.longValue();
      case FLOAT -> json.floatValue();
      case DOUBLE -> json.doubleValue();
      case STRING -> json.textValue();
      case UUID -> UUID.fromString(json.textValue());
      case DECIMAL -> new BigDecimal(json.get("$decimal").textValue());
      case FIXED, BINARY, GEOMETRY, GEOGRAPHY ->
          ByteBuffer.wrap(HexFormat.of().parseHex(json.get("$hex").textValue()));
      default -> throw new IllegalArgumentException("Not a primitive: " + type);
    };
  }

  static Record record(Types.StructType type, JsonNode json) {
    Record record = GenericRecord.create(type);
    for (Types.NestedField field : type.fields()) {
      record.setField(field.name(), generic(field.type(), json.get(field.name())));
    }
    return record;
  }

  private static Object generic(Type type, JsonNode json) {
    if (json == null || json.isNull()) {
      return null;
    } else if (type.isVariantType()) {
      return JsonVariants.of(json);
    } else if (type instanceof Types.StructType struct) {
      return record(struct, json);
    } else if (type instanceof Types.ListType list) {
      List<Object> items = new ArrayList<>();
      json.forEach(item -> items.add(generic(list.elementType(), item)));
      return items;
    } else if (type instanceof Types.MapType map) {
      Map<Object, Object> entries = new LinkedHashMap<>();
      for (JsonNode pair : json) {
        entries.put(generic(map.keyType(), pair.get(0)), generic(map.valueType(), pair.get(1)));
      }
      return entries;
    }
    return GenericDataUtil.internalToGeneric(type, primitive(type, json));
  }

  /** Takes the values of generic records and those of partition tuples alike. */
  static Object toJson(Type type, Object value) {
    if (value instanceof StructLike row) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (Types.NestedField field : type.asStructType().fields()) {
        fields.put(field.name(), toJson(field.type(), row.get(fields.size(), Object.class)));
      }
      return fields;
    } else if (value instanceof Variant variant) {
      return JsonVariants.toJson(variant.value());
    } else if (value instanceof List<?> items) {
      return items.stream().map(item -> toJson(type.asListType().elementType(), item)).toList();
    } else if (value instanceof Map<?, ?> entries) {
      Types.MapType map = type.asMapType();
      List<Object[]> pairs = new ArrayList<>();
      entries.forEach(
          (k, v) -> pairs.add(new Object[] {toJson(map.keyType(), k), toJson(map.valueType(), v)}));
      return Map.of("$pairs", pairs);
    } else if (value instanceof LocalDate date) {
      return date.toEpochDay();
    } else if (value instanceof LocalTime time) {
      return DateTimeUtil.microsFromTime(time);
    } else if (value instanceof LocalDateTime local) {
      return toJson(type, local.atOffset(ZoneOffset.UTC));
    } else if (value instanceof OffsetDateTime instant) {
      return type.typeId() == Type.TypeID.TIMESTAMP_NANO
          ? DateTimeUtil.nanosFromTimestamptz(instant)
          : DateTimeUtil.microsFromTimestamptz(instant);
    } else if (value instanceof Float single) {
      return single.doubleValue();
    } else if (value instanceof BigDecimal decimal) {
      return Map.of("$decimal", decimal.toPlainString());
    } else if (value instanceof ByteBuffer buffer) {
      return toJson(type, ByteBuffers.toByteArray(buffer));
    } else if (value instanceof byte[] bytes) {
      return Map.of("$hex", HexFormat.of().formatHex(bytes));
    } else if (value instanceof UUID || value instanceof CharSequence) {
      return value.toString();
    }
    return value;
  }
}
