//! JSON as people and their tools save it. A complaint never quotes a value, which may be a stranger's or a secret.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use ascender_actors::model::Time;
use bytesize::ByteSize;
use serde_json::Value;

/// Differences and ratios of values should stay finite.
const LARGEST_VALUE: f64 = 1e150;

/// Its complaint completes the file's name.
pub fn read(path: &Path, limit: ByteSize) -> Result<Value, String> {
    let mut bytes = Vec::new();
    // Opening a pipe would wait for ever.
    match path.metadata() {
        Ok(found) if !found.is_file() => return Err("is not a plain file".into()),
        found => found.and_then(|_| File::open(path)?.take(limit.0.saturating_add(1)).read_to_end(&mut bytes)),
    }
    .map_err(|error| format!("cannot be read: {error}"))?;
    parse(&bytes, limit)
}

pub fn parse(bytes: &[u8], limit: ByteSize) -> Result<Value, String> {
    if bytes.len() as u64 > limit.0 {
        return Err(too_large(limit));
    }
    serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0).map_err(|why| format!("is not JSON: {why}"))
}

pub fn too_large(limit: ByteSize) -> String {
    format!("is larger than {limit} (limits.source_reply)")
}

/// In any letter case, unless that leaves it in doubt. A null counts as missing.
pub fn field<'a>(object: &'a Value, name: &str) -> Result<Option<&'a Value>, String> {
    let found = match object {
        Value::Array(items) => name.parse().ok().and_then(|index: usize| items.get(index)),
        Value::Object(fields) if !fields.contains_key(name) => {
            let mut alike = fields.iter().filter(|(key, _)| key.trim().to_lowercase() == name.to_lowercase());
            match (alike.next(), alike.next()) {
                (Some(_), Some(_)) => return Err(format!("more than one key is `{name}` but for letter case")),
                (only, _) => only.map(|(_, value)| value),
            }
        }
        object => object.get(name),
    };
    Ok(found.filter(|value| !value.is_null()))
}

/// At a dotted path, or at a JSON Pointer where keys have dots in them.
pub fn number(document: &Value, path: &str) -> Result<f64, String> {
    let found = match path.starts_with('/') {
        true => document.pointer(path),
        false => path.split('.').try_fold(Some(document), |at, name| at.map_or(Ok(None), |at| field(at, name)))?,
    };
    as_number(found.ok_or_else(|| format!("there is nothing at `{path}`"))?)
        .ok_or_else(|| format!("`{path}` is not a plain number"))
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.abs() <= LARGEST_VALUE)
}

/// A date or a time. Without a zone it is in UTC.
pub fn instant(text: &str) -> Option<Time> {
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    let time = SystemTime::from(text.parse::<jiff::Timestamp>().ok().or_else(in_utc)?);
    (time >= UNIX_EPOCH).then_some(Time(time))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_is_found_or_its_absence_is_explained() {
        let document = json!({ "Totals": { "n": " 12.5", "none": null, "yes": true, "big": "1,234" }, "a.b": [1, 2], "xy": 1, "XY": 2, "nan": "NaN" });
        let found = ["totals.N", "/a.b/1", "XY"].map(|path| number(&document, path));
        assert_eq!(found, [Ok(12.5), Ok(2.0), Ok(2.0)]);
        for path in ["totals.none", "totals.yes", "totals.big", "totals", "totals.n.x", "Xy", "nan", ""] {
            assert!(number(&document, path).is_err(), "{path}");
        }
    }
}
