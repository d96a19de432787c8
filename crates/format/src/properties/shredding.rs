//! Which paths of a variant column are stored as columns of their own.

use std::str::FromStr;

use crate::schema::parse_primitive;
use crate::syntax::Scanner;
use crate::types::PrimitiveType;
use crate::{Error, Result};

const MAX_STEPS: usize = 16;

/// How a variant, or a field in one, is shredded. It parses from text such as
/// `user.id long, kind string`.
#[derive(Clone, Debug, PartialEq)]
pub enum Shredding {
    /// Values of this type are stored in a typed column of their own.
    Scalar(PrimitiveType),
    /// These fields of an object are shredded.
    Object(Vec<(String, Shredding)>),
}

impl FromStr for Shredding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let example = |error: Error| {
            error.map_message(|it| format!("{it}; write `user.id long, kind string`"))
        };
        let paths =
            Scanner::parse_list(text, |scanner| Ok((scanner.path()?, parse_primitive(scanner)?)));
        let mut root = Self::Object(Vec::new());
        for (path, ty) in paths.map_err(example)? {
            let fault = match ty {
                _ if path.len() > MAX_STEPS => format!("has over {MAX_STEPS} steps"),
                PrimitiveType::Fixed(_) | PrimitiveType::Unknown => {
                    format!("cannot be shredded as {ty}")
                }
                _ if !ty.is_ordered() => format!("cannot be shredded as {ty}"),
                _ if root.insert(&path, ty) => continue,
                _ => "overlaps another path".to_owned(),
            };
            return Err(Error::invalid(format!("`{}` {fault}", path.join("."))));
        }
        if root == Self::Object(Vec::new()) {
            Err(example(Error::invalid("it names no path")))
        } else {
            Ok(root)
        }
    }
}

impl Shredding {
    /// Adds `path` with the type `ty`. Returns false if that path, or one above or below it, is
    /// already present.
    fn insert(&mut self, path: &[String], ty: PrimitiveType) -> bool {
        let (Self::Object(fields), [key, rest @ ..]) = (self, path) else { return false };
        if let Some((_, known)) = fields.iter_mut().find(|(known, _)| known == key) {
            return known.insert(rest, ty);
        }
        let nest = |inner, key: &String| Self::Object(vec![(key.clone(), inner)]);
        fields.push((key.clone(), rest.iter().rfold(Self::Scalar(ty), nest)));
        true
    }
}
