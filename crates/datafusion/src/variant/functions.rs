//! The SQL functions that make variants and look into them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use growler::variant::{Contents, Variant, from_json};
use growler::{Field, PrimitiveType, Schema, Variants, arrow_field};

use crate::error::External;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    /// `parse_json(text)`
    Parse,
    /// `to_json(variant)`
    Format,
    /// `variant_get(variant, 'user.id')`, which gives a variant.
    Get,
    /// `variant_text(variant, 'user.id')`, which gives a scalar as unquoted text, an object or
    /// array as JSON, and a variant null as SQL's null.
    Text,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kind: Kind,
    signature: Signature,
}

pub(crate) fn variant_functions() -> [Arc<ScalarUDF>; 4] {
    [(Kind::Parse, 1), (Kind::Format, 1), (Kind::Get, 2), (Kind::Text, 2)].map(
        |(kind, arguments)| {
            Arc::new(
                Function { kind, signature: Signature::any(arguments, Volatility::Immutable) }
                    .into(),
            )
        },
    )
}

impl Function {
    fn result(&self) -> Result<FieldRef> {
        let ty = if matches!(self.kind, Kind::Parse | Kind::Get) {
            PrimitiveType::Variant
        } else {
            PrimitiveType::String
        };
        let mut field = arrow_field(&Field::new(0, self.name(), ty, false)).external()?;
        field.metadata_mut().retain(|key, _| key.starts_with("ARROW:"));
        Ok(field.into())
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Parse => "parse_json",
            Kind::Format => "to_json",
            Kind::Get => "variant_get",
            Kind::Text => "variant_text",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result()?.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.result()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments =
            call.args.iter().map(|it| it.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let result = match self.kind {
            Kind::Parse => {
                let [texts] = take_function_args(self.name(), arguments)?;
                let texts = cast(&texts, &DataType::Utf8)?;
                let parsed =
                    texts.as_string::<i32>().iter().map(|text| text.map(from_json).transpose());
                Variants::from_joined(parsed).map(Variants::into_array)
            }
            Kind::Format => {
                let [variants] = take_function_args(self.name(), arguments)?;
                Variants::new(&variants)
                    .and_then(|it| it.to_json())
                    .map(|it| Arc::new(it) as ArrayRef)
            }
            Kind::Get | Kind::Text => {
                let [variants, paths] = take_function_args(self.name(), arguments)?;
                at_paths(&variants, &cast(&paths, &DataType::Utf8)?, self.kind)
            }
        };
        result.external().map(ColumnarValue::Array)
    }
}

fn at_paths(variants: &ArrayRef, paths: &ArrayRef, kind: Kind) -> growler::Result<ArrayRef> {
    let variants = Variants::new(variants)?;
    let found = variants.iter().zip(paths.as_string::<i32>()).map(|(variant, path)| {
        let Some((variant, path)) = variant?.zip(path) else { return Ok(None) };
        variant.at(&Schema::path_of(path.strip_prefix("$.").unwrap_or(path)))
    });
    if kind == Kind::Get {
        let joined = found.map(|found| Ok(found?.map(|it| [it.metadata(), it.value()].concat())));
        return Variants::from_joined(joined).map(Variants::into_array);
    }
    let text = |variant: Variant<'_>| match variant.contents()? {
        Contents::Null => Ok(None),
        Contents::Scalar(ty, value) => Ok(Some(value.to_text(&ty))),
        _ => variant.to_json().map(Some),
    };
    let texts = found.map(|found| found?.map_or(Ok(None), text));
    Ok(Arc::new(texts.collect::<growler::Result<datafusion::arrow::array::StringArray>>()?))
}
