package growler;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.iceberg.variants.ShreddedObject;
import org.apache.iceberg.variants.ValueArray;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.VariantMetadata;
import org.apache.iceberg.variants.VariantValue;
import org.apache.iceberg.variants.Variants;

/** Converts between JSON and Iceberg's variants. */
final class JsonVariants {
  private JsonVariants() {}

  static Variant of(JsonNode json) {
    TreeSet<String> keys = new TreeSet<>();
    collectKeys(json, keys);
    VariantMetadata metadata = Variants.metadata(keys);
    return Variant.of(metadata, value(json, metadata));
  }

  private static void collectKeys(JsonNode json, TreeSet<String> keys) {
    json.fieldNames().forEachRemaining(keys::add);
    json.forEach(child -> collectKeys(child, keys));
  }

  private static VariantValue value(JsonNode json, VariantMetadata metadata) {
    if (json.isObject()) {
      ShreddedObject object = Variants.object(metadata);
      json.properties().forEach(it -> object.put(it.getKey(), value(it.getValue(), metadata)));
      return object;
    } else if (json.isArray()) {
      ValueArray array = Variants.array();
      json.forEach(element -> array.add(value(element, metadata)));
      return array;
    } else if (json.isNumber()) {
      return json.isIntegralNumber() ? Variants.of(json.longValue()) : Variants.of(json.doubleValue());
    } else if (json.isBoolean()) {
      return Variants.of(json.booleanValue());
    }
    return json.isNull() ? Variants.ofNull() : Variants.of(json.textValue());
  }

  static Object toJson(VariantValue value) {
    switch (value.type()) {
      case OBJECT:
        Map<String, Object> fields = new TreeMap<>();
        value.asObject().fieldNames().forEach(it -> fields.put(it, toJson(value.asObject().get(it))));
        return fields;
      case ARRAY:
        List<Object> elements = new ArrayList<>();
        for (int at = 0; at < value.asArray().numElements(); at++) {
          elements.add(toJson(value.asArray().get(at)));
        }
        return elements;
      default:
        Object plain = value.asPrimitive().get();
        return plain instanceof BigDecimal decimal ? decimal.doubleValue() : plain;
    }
  }
}
