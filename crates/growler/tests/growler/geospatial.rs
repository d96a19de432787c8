//! Geometry and geography: their bounds, and the box filter.

use growler::geometry::{from_wkt, to_wkt};
use growler::{ErrorKind, Table, TryStreamExt, col};
use serde_json::{Value as Json, json};

use crate::support::*;

/// A table with a file for each shape.
async fn table_of(warehouse: &Warehouse, ty: &str, shapes: &[&str]) -> Table {
    let table =
        warehouse.create(&*format!("id long, g {ty}")).property("format-version", 3).await.unwrap();
    for (id, shape) in shapes.iter().enumerate() {
        table.append_rows([json!({"id": id, "g": shape})]).await.unwrap();
    }
    table
}

fn point(coordinates: &[f64]) -> Option<Vec<u8>> {
    Some(coordinates.iter().flat_map(|it| it.to_le_bytes()).collect())
}

#[tokio::test]
async fn shapes_keep_their_text_and_get_the_specs_bounds() {
    let cases = [
        ("POINT(1 2)", point(&[1.0, 2.0]), point(&[1.0, 2.0])),
        ("LINESTRING Z(3 0 5,1 2 -5)", point(&[1.0, 0.0, -5.0]), point(&[3.0, 2.0, 5.0])),
        (
            "MULTIPOINT M((0 1 7),(1 0 8))",
            point(&[0.0, 0.0, f64::NAN, 7.0]),
            point(&[1.0, 1.0, f64::NAN, 8.0]),
        ),
        (
            "GEOMETRYCOLLECTION(POINT EMPTY,POLYGON((0 0,4 0,0 3,0 0)))",
            point(&[0.0, 0.0]),
            point(&[4.0, 3.0]),
        ),
        ("POINT EMPTY", None, None),
    ];
    for (text, lower, upper) in cases {
        let warehouse = Warehouse::new();
        let table = table_of(&warehouse, "geometry(EPSG:3857)", &[text]).await;
        let entry = warehouse.entries(&table, &manifests(&table).await[0]).await.remove(0);
        let metrics = &entry.file.columns[1];
        assert_eq!((&metrics.lower_bound, &metrics.upper_bound), (&lower, &upper), "{text}");
        let rows: Vec<Json> = table.scan().rows().try_collect().await.unwrap();
        assert_eq!(rows[0]["g"], text);
        let schema = table.scan().arrow_schema().unwrap();
        assert_eq!(schema.field(1).extension_type_name(), Some("geoarrow.wkb"));
        assert_eq!(schema.field(1).extension_type_metadata(), Some(r#"{"crs":"EPSG:3857"}"#));
    }
}

#[tokio::test]
async fn a_box_finds_the_shapes_that_have_a_point_in_it() {
    let shapes = [
        "POINT(5 5)",
        "LINESTRING(0 0,10 10)",
        "POLYGON((0 0,10 0,10 10,0 10,0 0),(2 6,4 6,4 8,2 8,2 6))",
        "MULTIPOINT((0 0),(20 20))",
    ];
    let table = table_of(&Warehouse::new(), "geometry", &shapes).await;
    for (corners, expected, files) in [
        ([5.0, 5.0, 6.0, 6.0], &[0, 1, 2][..], 4),
        ([7.0, 1.0, 8.0, 2.0], &[2], 3),
        ([2.5, 6.5, 3.5, 7.5], &[], 3),
        ([20.0, 20.0, 30.0, 30.0], &[3], 1),
        ([-9.0, -9.0, -1.0, 9.0], &[], 0),
    ] {
        let filter = col("g").intersects_box(corners);
        assert_eq!(ids(table.scan().filter(filter.clone())).await, expected, "{corners:?}");
        assert_eq!(table.scan().filter(filter.clone()).plan().await.unwrap().tasks().len(), files);
        assert_eq!(ids(table.scan().filter(!filter)).await.len(), 4 - expected.len());
    }
}

#[tokio::test]
async fn a_box_on_the_globe_follows_great_circles_across_the_antimeridian() {
    let shapes = [
        "POINT(179 0)",
        "POINT(-180 0)",
        "LINESTRING(170 10,-170 10)",
        // Its middle is at 63.4 degrees north.
        "LINESTRING(-60 45,60 45)",
        "POLYGON((0 80,120 80,-120 80,0 80))",
        "POLYGON((170 -30,-170 -30,-170 -20,170 -20,170 -30))",
    ];
    let table = table_of(&Warehouse::new(), "geography", &shapes).await;
    for (corners, expected) in [
        ("178, -1, -178, 1", &[0, 1][..]),
        ("179.5, -1, 180, 1", &[1]),
        ("-176, 9, -175, 11", &[2]),
        ("-1, -40, 1, 50", &[]),
        ("-1, 63, 1, 64", &[3]),
        ("50, 88, 51, 89", &[4]),
        ("-178, -26, -177, -25", &[5]),
        ("178, -26, 179, -25", &[5]),
    ] {
        assert_eq!(
            ids(table.scan().filter(format!("intersects_box(g, {corners})"))).await,
            expected,
            "{corners}"
        );
    }
}

#[tokio::test]
async fn another_writers_box_can_cross_the_antimeridian() {
    let warehouse = Warehouse::new();
    let source = table_of(&warehouse, "geography", &["POINT(175 0)"]).await;
    let mut file = warehouse.entries(&source, &manifests(&source).await[0]).await.remove(0).file;
    source.delete("true").await.unwrap();
    file.columns[1].lower_bound = point(&[170.0, -5.0]);
    file.columns[1].upper_bound = point(&[-170.0, 5.0]);
    let table = warehouse.commit([file]).await;
    for (corners, files) in [
        ("174, -1, 176, 1", 1),
        ("-175, 0, -174, 1", 1),
        ("160, 0, -160, 1", 1),
        ("-169, 0, 169, 1", 0),
        ("174, 6, 176, 7", 0),
    ] {
        let plan =
            table.scan().filter(format!("intersects_box(g, {corners})")).plan().await.unwrap();
        assert_eq!(plan.tasks().len(), files, "{corners}");
    }
}

#[tokio::test]
async fn bytes_that_are_no_geometry_and_another_reference_system_are_refused() {
    let table = table_of(&Warehouse::new(), "geometry", &[]).await;
    let wkb = from_wkt("MULTIPOLYGON(((0 0,1 0,0 1,0 0)))").unwrap();
    for length in 0..wkb.len() {
        assert!(to_wkt(&wkb[..length]).is_err());
    }
    let bytes = arrow::array::BinaryArray::from_vec(vec![&wkb, &wkb[1..]]);
    assert_fails(
        table.append(columns([("g", &bytes)])).await,
        ErrorKind::InvalidInput,
        &["WKB", "row 2"],
    );
    for text in ["POINT(1)", "POINT(1 2) POINT(3 4)", &"GEOMETRYCOLLECTION(".repeat(100_000)] {
        assert!(table.append_rows([json!({"g": text})]).await.is_err());
    }
    let projected = table_of(&Warehouse::new(), "geometry(EPSG:3857)", &["POINT(1 2)"]).await;
    assert_fails(
        table.append(projected.scan().read()).await,
        ErrorKind::InvalidInput,
        &["OGC:CRS84", "EPSG:3857"],
    );
}

#[tokio::test]
async fn shapes_in_a_list_or_map_must_have_the_tables_reference_system() {
    for (nested, value) in
        [("list<$>", json!(["POINT(1 2)"])), ("map<string, $>", json!({"a": "POINT(1 2)"}))]
    {
        let create = async |ty| {
            let columns = format!("g {}", nested.replace('$', ty));
            Warehouse::new().create(&*columns).property("format-version", 3).await.unwrap()
        };
        let projected = create("geometry(EPSG:3857)").await;
        projected.append_rows([json!({"g": value})]).await.unwrap();
        let appended = create("geometry").await.append(projected.scan().read()).await;
        assert_fails(appended, ErrorKind::InvalidInput, &["OGC:CRS84", "EPSG:3857"]);
    }
}
