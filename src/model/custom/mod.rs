//! Kinds that are defined at run time, and their objects.

mod definition;
mod json_path;
mod object;
mod schema;

pub(crate) use definition::*;
pub(crate) use json_path::json_path;
pub(crate) use object::*;
