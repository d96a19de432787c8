"""A plain model of Iceberg values, transforms and filters: the source of expected results."""
