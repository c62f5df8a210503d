//! Kinds that are defined at run time, and their objects.

mod admission;
mod definition;
mod json_path;
mod object;
mod schema;
mod standard;

pub(crate) use admission::admit_definition;
pub(crate) use definition::*;
pub(crate) use json_path::json_path;
pub(crate) use object::*;
