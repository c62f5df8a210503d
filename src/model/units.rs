//! Amounts of CPU and memory.

use std::fmt;
use std::str::FromStr;

/// Gives a type with `Display` and `FromStr` its JSON form and schema. Numbers are read as text.
macro_rules! text_scalar {
    ($type:ident, $schema:tt) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::model::units::TextVisitor(std::marker::PhantomData))
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use text_scalar;

pub(crate) struct TextVisitor<T>(pub std::marker::PhantomData<T>);

impl<T: FromStr<Err = String>> serde::de::Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// An amount of CPU, written in cores (`2`, `0.5`) or thousandths of a core (`250m`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu(u64);

impl Cpu {
    /// That many thousandths of a core.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// The amount in thousandths of a core.
    pub const fn as_millis(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            _ => write!(f, "{}m", self.0),
        }
    }
}

impl FromStr for Cpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scaled = match split_unit(text) {
            (number, "") => scale(number, 1000),
            (number, "m") => scale(number, 1),
            _ => None,
        };
        match scaled {
            Some((millis, true)) if millis <= 1_000_000_000 => Ok(Self(millis)),
            Some((_, true)) => Err(format!("{text} is more than a million cores")),
            Some((_, false)) => Err(format!("{text} is finer than 1m, a thousandth of a core")),
            None => Err(format!("{text:?} is not an amount of CPU such as 250m, 0.5 or 2 (cores)")),
        }
    }
}

text_scalar!(Cpu, { "x-kubernetes-int-or-string": true, "format": "orch-cpu" });

/// An amount of memory or disk, written like `64Mi`, `1.5Gi` or `512MB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(u64);

impl Bytes {
    /// That many bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// That many mebibytes.
    pub const fn from_mib(mib: u64) -> Self {
        Self(mib.saturating_mul(1 << 20))
    }

    /// The amount in bytes.
    pub const fn get(self) -> u64 {
        self.0
    }
}

/// Largest first, binary before decimal: the order in which they are tried for display.
const BYTE_UNITS: [(&str, u64); 8] = [
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("T", 1_000_000_000_000),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1000),
];

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match BYTE_UNITS.iter().find(|(_, size)| self.0 >= *size && self.0.is_multiple_of(*size)) {
            Some((unit, size)) => write!(f, "{}{unit}", self.0 / size),
            None => write!(f, "{}B", self.0),
        }
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let size = match unit {
            "" if number == "0" => Some(1),
            "" if scale(number, 1).is_some() => {
                return Err(format!("{number} has no unit: write {number}Mi, {number}Gi or {number}B"));
            }
            "m" => return Err(format!("{text} would be thousandths of a byte: write {number}Mi or {number}M")),
            "B" => Some(1),
            _ => {
                let prefix = unit.strip_suffix(['B', 'b']).unwrap_or(unit);
                BYTE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(prefix)).map(|(_, size)| *size)
            }
        };
        match size.and_then(|size| scale(number, size)) {
            Some((bytes, _)) if bytes <= 1 << 50 => Ok(Self(bytes)),
            Some(_) => Err(format!("{text} is more than 1024Ti")),
            None => Err(format!("{text:?} is not a size such as 64Mi, 1.5Gi or 512MB")),
        }
    }
}

text_scalar!(Bytes, { "x-kubernetes-int-or-string": true, "format": "orch-bytes" });

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// A decimal number times `size`, rounded up and saturating, and whether nothing was rounded.
fn scale(number: &str, size: u64) -> Option<(u64, bool)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    let product = digits.checked_mul(u128::from(size))?;
    Some((u64::try_from(product.div_ceil(divisor)).unwrap_or(u64::MAX), product % divisor == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_equal_however_they_are_spelt() {
        for text in ["0.5", "500m", ".5", "0.500"] {
            assert_eq!(text.parse::<Cpu>().unwrap().to_string(), "500m");
        }
        for text in ["1.5Gi", "1536Mi", "1536 MiB", "1610612736B"] {
            assert_eq!(text.parse::<Bytes>().unwrap().to_string(), "1536Mi");
        }
        assert_eq!("512MB".parse::<Bytes>().unwrap().to_string(), "512M");
    }

    #[test]
    fn a_bad_amount_says_why() {
        for (text, why) in [
            ("64", "no unit"),
            ("64m", "64Mi"),
            ("-1Mi", "not a size"),
            ("1.2.3Gi", "not a size"),
            ("99999Ti", "more than"),
        ] {
            assert!(text.parse::<Bytes>().unwrap_err().contains(why), "{text}");
        }
        for (text, why) in [("100MHz", "not an amount"), ("0.0001", "finer"), ("", "not an amount")] {
            assert!(text.parse::<Cpu>().unwrap_err().contains(why), "{text}");
        }
    }
}
