//! Writes YAML. The only module that uses `serde_yaml`, which is no longer maintained.
//!
//! `serde_yaml` leaves `yes`, `1_000` and `12:30` unquoted, which a YAML 1.1 reader does not take for
//! text, and it cannot be told to quote. So it is given a token in place of each such scalar.

use std::fmt::Write;

use serde_json::Value;

const TOKEN: &str = "OrchScalar";

/// One YAML document that reads back as `value`, under YAML 1.1 and 1.2.
pub(crate) fn to_yaml(value: &Value) -> String {
    let mut scalars = Vec::new();
    let Ok(yaml) = serde_yaml::to_string(&with_tokens(value, &mut scalars)) else {
        // JSON is YAML too.
        return format!("{value:#}\n");
    };
    let mut parts = yaml.split(TOKEN);
    let mut output = parts.next().unwrap_or_default().to_owned();
    for (part, scalar) in parts.zip(scalars) {
        output += &scalar;
        output += part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
    }
    output
}

/// Replaces each scalar that needs care by a token, and adds its YAML to `scalars`, in order.
fn with_tokens(value: &Value, scalars: &mut Vec<String>) -> Value {
    match value {
        Value::String(text) => text_or_token(text, scalars).into(),
        // A number in `env` means its JSON text, so that text must not change.
        Value::Number(number) if number.is_f64() => token(number.to_string(), scalars).into(),
        Value::Array(items) => items.iter().map(|item| with_tokens(item, scalars)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (text_or_token(key, scalars), with_tokens(value, scalars))).collect()
        }
        _ => value.clone(),
    }
}

fn text_or_token(text: &str, scalars: &mut Vec<String>) -> String {
    if needs_quotes(text) { token(double_quoted(text), scalars) } else { text.to_owned() }
}

/// Unique, and about as long as the scalar, because a long key is laid out differently.
fn token(scalar: String, scalars: &mut Vec<String>) -> String {
    let token = format!("{TOKEN}{}{}", scalars.len(), "_".repeat(scalar.len().min(128)));
    scalars.push(scalar);
    token
}

fn needs_quotes(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "null", "=", "<<"];
    let is_word = WORDS.iter().chain(&["true", "false"]).any(|word| text.eq_ignore_ascii_case(word));
    let like_number_or_date = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        && text.contains(|c: char| c.is_ascii_digit() || c == '.')
        && text.chars().all(|c| c.is_ascii_hexdigit() || "xXoO_,:.+- tTZ".contains(c));
    // Readers disagree about the edges of a block of text.
    let is_odd_block = text.contains('\n') && (text.starts_with([' ', '\n']) || text.ends_with("\n\n"));
    let has_escapes = text.contains(|c| c != '\n' && needs_escape(c));
    is_word || like_number_or_date || is_odd_block || has_escapes || text.contains(TOKEN)
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn double_quoted(text: &str) -> String {
    let mut quoted = String::new();
    // JSON's escapes are YAML's too, but it leaves some characters raw that YAML does not allow.
    for character in Value::from(text).to_string().chars() {
        if needs_escape(character) {
            let _ = write!(quoted, "\\u{:04x}", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted
}
