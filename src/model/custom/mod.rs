//! Kinds that are defined at run time, and their objects.

mod definition;
mod object;
mod schema;

pub(crate) use definition::*;
pub(crate) use object::*;
