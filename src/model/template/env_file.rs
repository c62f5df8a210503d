//! The `NAME=value` lines that an `env` template gives.

use std::collections::BTreeMap;

const BLANK: [char; 3] = [' ', '\t', '\r'];

/// An error names the line, and never what is on it.
pub(crate) fn parse_env_file(bytes: &[u8]) -> Result<BTreeMap<String, String>, String> {
    let fault_at = |offset: usize, why: &str| {
        format!("line {} of its result {why}", bytes[..offset].iter().filter(|byte| **byte == b'\n').count() + 1)
    };
    let text = str::from_utf8(bytes).map_err(|error| fault_at(error.valid_up_to(), "is not UTF-8"))?;
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = first_line(rest).1;
        } else {
            let (name, value, after) = assignment(rest).map_err(|why| fault_at(text.len() - rest.len(), why))?;
            variables.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.trim_start();
    }
    Ok(variables)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name, the value, and the lines after them.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let text = text.strip_prefix("export ").unwrap_or(text);
    let equals = first_line(text).0.find('=').ok_or("is not NAME=value")?;
    let (name, written) = (text[..equals].trim_matches(BLANK), &text[equals + 1..]);
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Err("does not begin with a variable's name");
    }
    let start = written.trim_start_matches(BLANK);
    let (value, after) = if let Some(inside) = start.strip_prefix('"') {
        double_quoted(inside)?
    } else if let Some(inside) = start.strip_prefix('\'') {
        inside.split_once('\'').map(|(value, after)| (value.into(), after)).ok_or(UNCLOSED)?
    } else {
        // A `#` within a word is part of it, as it may be of a password.
        let line = first_line(written).0;
        let end = line.match_indices('#').map(|(at, _)| at).find(|at| line[..*at].ends_with(BLANK));
        let end = end.unwrap_or(line.len());
        (line[..end].trim_matches(BLANK).into(), &written[end..])
    };
    let (trailing, after) = first_line(after.trim_start_matches(BLANK));
    if !trailing.is_empty() && !trailing.starts_with('#') {
        return Err("goes on after its closing quote");
    }
    if value.contains('\0') { Err("has a NUL character, which no variable can") } else { Ok((name, value, after)) }
}

const UNCLOSED: &str = "opens a quote that is never closed";

/// With JSON's escapes, so that `toJSON` quotes any value.
fn double_quoted(text: &str) -> Result<(String, &str), &'static str> {
    let (mut json, mut rest) = (String::from('"'), text.chars());
    loop {
        match rest.next().ok_or(UNCLOSED)? {
            '"' => break,
            '\\' => json.extend(['\\', rest.next().ok_or(UNCLOSED)?]),
            control @ ..' ' => json += &format!("\\u{:04x}", u32::from(control)),
            other => json.push(other),
        }
    }
    let value = serde_json::from_str(&(json + "\"")).map_err(|_| "has an escape that JSON does not know")?;
    Ok((value, rest.as_str()))
}
