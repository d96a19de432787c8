//! The encoding of variants, against bytes that follow from Parquet's specification.

use growler_format::variant::{Builder, Variant, from_json, normalized_path};
use growler_format::{Decimal, PrimitiveType};

const NO_KEYS: [u8; 3] = [1, 0, 0];

#[test]
fn json_takes_the_smallest_encoding() {
    let cases: [(&str, &[u8]); 9] = [
        ("null", &[0]),
        ("false", &[2 << 2]),
        ("-128", &[3 << 2, 0x80]),
        ("128", &[4 << 2, 0x80, 0]),
        ("32768", &[5 << 2, 0, 0x80, 0, 0]),
        ("1.50", &[8 << 2, 2, 150, 0, 0, 0]),
        ("1e0", &[7 << 2, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f]),
        (r#""hi""#, &[2 << 2 | 1, b'h', b'i']),
        ("[true,7]", &[3, 2, 0, 1, 3, 1 << 2, 3 << 2, 7]),
    ];
    for (json, value) in cases {
        assert_eq!(from_json(json).unwrap(), [&NO_KEYS, value].concat(), "{json}");
    }
    // The keys are listed as they came, and the fields in the order of their keys.
    let object = [1, 2, 0, 1, 2, b'b', b'a', 2, 2, 1, 0, 1, 0, 2, 0, 1 << 2];
    assert_eq!(from_json(r#"{"b":null,"a":true}"#).unwrap(), object);
}

#[test]
fn damaged_bytes_give_an_error_and_never_a_panic() {
    let sound =
        from_json(r#"{"a":[1,2.5,"text",{"b":1e9}],"c":{"a":null,"d":123456789012}}"#).unwrap();
    let read = |bytes: &[u8]| {
        let variant = Variant::from_joined(bytes)?;
        variant.check()?;
        variant.to_json()
    };
    for position in 0..sound.len() {
        assert!(read(&sound[..position]).is_err());
        for byte in 0..=255 {
            let mut bytes = sound.clone();
            bytes[position] = byte;
            if let Ok(json) = read(&bytes) {
                assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
            }
        }
    }
}

#[test]
fn elements_that_share_their_bytes_are_refused() {
    let value =
        (0..40).fold(vec![0], |inner, _| [&[3, 2, 0, 0, inner.len() as u8], &inner[..]].concat());
    assert!(Variant::new(&NO_KEYS, &value).unwrap().check().is_err());
}

#[test]
fn copies_of_equal_variants_have_equal_bytes() {
    let [a, b, other] =
        [r#"{"x":1.50,"y":[2]}"#, r#"{"y":[2.0],"x":1.5}"#, r#"{"y":["2"],"x":1.5}"#].map(|json| {
            let mut builder = Builder::default();
            builder.copy(Variant::from_joined(&from_json(json).unwrap()).unwrap()).unwrap();
            builder.finish().unwrap()
        });
    assert!(a == b && a != other);
}

#[test]
fn paths_are_normalized_as_in_rfc_9535() {
    assert_eq!(
        normalized_path(&["user.name", "it's\\\n\u{b}\"é"]),
        r#"$['user.name']['it\'s\\\n\u000b"é']"#
    );
}

#[test]
fn decimals_are_ordered_by_their_values() {
    let ascending = ["-1e3", "-20", "-1.5", "-0.01", "0", "1e-9", "0.1", "1", "1.01", "9", "10"];
    assert!(ascending.map(|it| it.parse::<Decimal>().unwrap()).is_sorted_by(|a, b| a < b));
}

#[test]
fn geospatial_types_keep_their_parameters() {
    for (text, shown) in [
        ("geometry", "geometry(OGC:CRS84)"),
        ("GEOMETRY( srid:4326 )", "geometry(srid:4326)"),
        ("geography(EPSG:4269)", "geography(EPSG:4269, spherical)"),
        ("geography(projjson:Own,Karney)", "geography(projjson:Own, karney)"),
    ] {
        assert_eq!(text.parse::<PrimitiveType>().unwrap().to_string(), shown);
    }
}
