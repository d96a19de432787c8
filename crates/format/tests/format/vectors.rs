//! Runs the data files in `spec/vectors`.

use growler_format::{ErrorKind, PrimitiveType, Transform, Value, ValueRef};
use serde_json::Value as Json;

use crate::support::ty;

struct Case(Json);

impl Case {
    fn ty(&self) -> PrimitiveType {
        ty(self.0["type"].as_str().unwrap())
    }

    fn transform(&self) -> Transform {
        Transform::named(self.0["transform"].as_str().unwrap())
    }

    fn get(&self, key: &str, ty: &PrimitiveType) -> Option<Value> {
        self.0.get(key).unwrap().as_str().map(|text| Value::parse(ty, text).unwrap())
    }

    fn value(&self) -> Value {
        self.get("value", &self.ty()).unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        let hex = self.0["bytes"].as_str().unwrap();
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect()
    }
}

fn cases(file: &str, group: &str) -> Vec<Case> {
    let path = format!("{}/../../spec/vectors/{file}.json", env!("CARGO_MANIFEST_DIR"));
    let json: Json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases: Vec<_> = json[group].as_array().unwrap().iter().cloned().map(Case).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn hashes_are_the_specs() {
    for case in cases("transforms", "hashes") {
        assert_eq!(
            Transform::hash(&case.ty(), case.value().as_ref()),
            case.0["hash"],
            "{}",
            case.0
        );
    }
}

#[test]
fn transforms_give_the_listed_results() {
    for case in cases("transforms", "results") {
        let expected = case.get("result", &case.transform().result_type(&case.ty()).unwrap());
        assert_eq!(
            case.transform().apply(&case.ty(), case.value().as_ref()).unwrap(),
            expected,
            "{}",
            case.0
        );
    }
}

#[test]
fn a_result_outside_its_type_is_refused() {
    for case in cases("transforms", "refused") {
        let error = case.transform().apply(&case.ty(), case.value().as_ref()).unwrap_err();
        assert_eq!(
            (error.kind(), error.value()),
            (ErrorKind::InvalidInput, case.0["value"].as_str())
        );
    }
}

#[test]
fn bounds_have_the_specs_binary_form() {
    for case in cases("bounds", "binary") {
        assert_eq!(case.value().as_ref().to_bytes(&case.ty()), case.bytes(), "{}", case.0);
        assert_eq!(
            ValueRef::from_bytes(&case.ty(), &case.bytes()),
            Some(case.value().as_ref()),
            "{}",
            case.0
        );
    }
}

#[test]
fn bounds_written_before_a_promotion_keep_their_value() {
    for case in cases("bounds", "promoted") {
        assert_eq!(
            ValueRef::from_bytes(&case.ty(), &case.bytes()),
            Some(case.value().as_ref()),
            "{}",
            case.0
        );
    }
}

#[test]
fn bytes_that_fit_no_value_are_no_bound() {
    for case in cases("bounds", "unreadable") {
        assert_eq!(ValueRef::from_bytes(&case.ty(), &case.bytes()), None, "{}", case.0);
    }
}

#[test]
fn shortened_bounds_are_the_listed_ones() {
    for case in cases("bounds", "shortened") {
        let ty = case.ty();
        let value = case.value();
        let width = case.0["width"].as_u64().unwrap() as usize;
        assert_eq!(
            Some(value.as_ref().shortened_lower_bound(&ty, width)),
            case.get("lower", &ty),
            "{}",
            case.0
        );
        assert_eq!(
            value.as_ref().shortened_upper_bound(&ty, width),
            case.get("upper", &ty),
            "{}",
            case.0
        );
    }
}

#[test]
fn every_value_reads_back_from_its_text_and_json() {
    for case in cases("bounds", "binary") {
        let ty = case.ty();
        let value = case.value();
        assert_eq!(Value::parse(&ty, &value.as_ref().to_text(&ty)).unwrap(), value);
        assert_eq!(Value::from_json(&ty, &value.as_ref().to_json(&ty)).unwrap(), value);
    }
}
