//! Single values in their binary form and as text, read as each type and then put to use.

#![no_main]

use std::sync::LazyLock;

use growler_format::{PrimitiveType, Transform, Value, ValueRef};
use growler_fuzz::{TABLE, seed, values};

static VALUES: LazyLock<Vec<(PrimitiveType, Value)>> = LazyLock::new(values);

libfuzzer_sys::fuzz_target!(init: seed(seeds()), |input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let (ty, other) = &VALUES[usize::from(*choice) % VALUES.len()];
    if let Some(value) = ValueRef::from_bytes(ty, bytes) {
        exercise(ty, value, other.as_ref());
    }
    if let Ok(Ok(value)) = str::from_utf8(bytes).map(|text| Value::parse(ty, text)) {
        exercise(ty, value.as_ref(), other.as_ref());
        let stored = value.as_ref().to_bytes(ty);
        assert_eq!(ValueRef::from_bytes(ty, &stored), Some(value.as_ref()));
        assert_eq!(Value::parse(ty, &value.as_ref().to_text(ty)).unwrap(), value);
    }
});

fn exercise(ty: &PrimitiveType, value: ValueRef<'_>, other: ValueRef<'_>) {
    let _ = (value.to_text(ty), Value::from_json(ty, &value.to_json(ty)), value.to_bytes(ty));
    let _ = (value.place_between(other, value), other.place_between(value, other));
    assert_eq!(value.compare(other), other.compare(value).map(|order| order.reverse()));
    for width in [1, 3] {
        assert!(value.shortened_lower_bound(ty, width).as_ref() <= value);
        assert!(value.shortened_upper_bound(ty, width).is_none_or(|it| it.as_ref() >= value));
    }
    for field in &TABLE.spec().fields {
        field.display(ty, Some(value));
    }
    let widest = [Transform::Bucket(i32::MAX as u32), Transform::Truncate(i32::MAX as u32)];
    for transform in TABLE.spec().fields.iter().map(|field| &field.transform).chain(&widest) {
        if transform.result_type(ty).is_ok() {
            let _ = transform.apply(ty, value);
        }
    }
}

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    VALUES.iter().zip(0..).flat_map(|((ty, value), choice)| {
        let forms = [value.as_ref().to_bytes(ty), value.as_ref().to_text(ty).into_bytes()];
        forms.map(|form| [vec![choice], form].concat())
    })
}
