package growler;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.iceberg.Schema;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expression.Operation;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.UnboundTerm;
import org.apache.iceberg.types.Type;

/** Builds Iceberg expressions from the JSON form of tests/model/filters.py. */
final class Filters {
  private Filters() {}

  static Expression parse(Schema schema, JsonNode json) {
    if (json == null || json.isNull()) {
      return Expressions.alwaysTrue();
    }
    Operation op = Operation.valueOf(json.get("op").textValue());
    List<Expression> parts = new ArrayList<>();
    json.path("parts").forEach(part -> parts.add(parse(schema, part)));
    return switch (op) {
      case AND -> parts.stream().reduce(Expressions.alwaysTrue(), Expressions::and);
      case OR -> parts.stream().reduce(Expressions.alwaysFalse(), Expressions::or);
      case NOT -> Expressions.not(parts.get(0));
      default -> predicate(op, schema, json);
    };
  }

  private static Expression predicate(Operation op, Schema schema, JsonNode json) {
    String column = json.get("column").textValue();
    int width = json.get("truncated_to").asInt();
    UnboundTerm<Object> term =
        width > 0 ? Expressions.truncate(column, width) : Expressions.ref(column);
    List<Object> values = new ArrayList<>();
    json.get("values").forEach(value -> values.add(literal(schema.findType(column), value)));
    return values.isEmpty()
        ? Expressions.predicate(op, term)
        : Expressions.predicate(op, term, values);
  }

  private static Object literal(Type type, JsonNode json) {
    return switch (type.typeId()) {
      // A literal may lie outside the range of its int column.
      case INTEGER -> json.longValue();
      // A bare long would be taken for microseconds.
      case TIMESTAMP_NANO -> Expressions.nanos(json.longValue());
      default -> Values.primitive(type, json);
    };
  }
}
