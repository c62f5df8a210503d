//! A schema in a form that is quick to walk.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use parking_lot::RwLock;
use schemars::JsonSchema;
use serde_json::Value;

use crate::model::{Bytes, Cpu, Duration, Revision, Timestamp};

/// What may stand at one place in an object.
#[derive(Debug)]
pub(crate) enum Shape {
    Any,
    Boolean,
    Integer {
        min: i128,
        max: i128,
    },
    Text,
    /// One of these words.
    Choice(Vec<String>),
    /// Text or a number with a syntax of its own, such as a duration.
    Formatted(fn(&str) -> Result<(), String>),
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(Vec<Field>),
}

/// A field of an object.
#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
}

impl Shape {
    /// The shape of `T`, worked out once.
    pub fn of<T: JsonSchema>() -> &'static Self {
        static SHAPES: RwLock<BTreeMap<Cow<'static, str>, &'static Shape>> = RwLock::new(BTreeMap::new());
        let id = T::schema_id();
        if let Some(shape) = SHAPES.read().get(&id) {
            return shape;
        }
        SHAPES.write().entry(id).or_insert_with(|| Box::leak(Box::new(Self::new(&super::structural_schema::<T>()))))
    }

    /// The shape of what an object or map holds under `key`.
    pub fn field(&self, key: &str) -> &Self {
        match self {
            Self::Map(value) => value,
            Self::Object(fields) => fields.iter().find(|f| f.name == key).map_or(&Self::Any, |f| &f.shape),
            _ => &Self::Any,
        }
    }

    /// The shape of a list's items.
    pub fn item(&self) -> &Self {
        if let Self::List(item) = self { item } else { &Self::Any }
    }

    fn new(schema: &Value) -> Self {
        let words = |key: &str| schema[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let format = schema["format"].as_str().unwrap_or_default();
        match (schema["type"].as_str().unwrap_or_default(), format) {
            (_, "orch-bytes") => Self::Formatted(parses::<Bytes>),
            (_, "orch-cpu") => Self::Formatted(parses::<Cpu>),
            (_, "orch-duration") => Self::Formatted(parses::<Duration>),
            (_, "orch-revision") => Self::Formatted(parses::<Revision>),
            (_, "date-time") => Self::Formatted(parses::<Timestamp>),
            ("boolean", _) => Self::Boolean,
            ("integer", _) => {
                let (min, max) = match format {
                    "uint32" => (0, u32::MAX.into()),
                    "uint64" | "uint" => (0, u64::MAX.into()),
                    "int32" => (i32::MIN.into(), i32::MAX.into()),
                    _ => (i64::MIN.into(), i64::MAX.into()),
                };
                let bound = |key: &str, widest| schema[key].as_i64().map_or(widest, i128::from);
                Self::Integer { min: bound("minimum", min), max: bound("maximum", max) }
            }
            ("string", _) if schema["enum"].is_array() => Self::Choice(words("enum").map(String::from).collect()),
            ("string", _) => Self::Text,
            ("array", _) => Self::List(Box::new(Self::new(&schema["items"]))),
            ("object", _) if schema["additionalProperties"].is_object() => {
                Self::Map(Box::new(Self::new(&schema["additionalProperties"])))
            }
            ("object", _) => {
                let field = |(name, schema): (&String, &Value)| Field {
                    name: name.clone(),
                    shape: Self::new(schema),
                    required: words("required").any(|required| required == name),
                };
                Self::Object(schema["properties"].as_object().into_iter().flatten().map(field).collect())
            }
            _ => Self::Any,
        }
    }
}

fn parses<T: FromStr<Err: Display>>(text: &str) -> Result<(), String> {
    text.parse::<T>().map(drop).map_err(|error| error.to_string())
}
