//! The tables as CSV files, and as one workbook. Text stays text in both.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Write};

use ascender_actors::model::text::{excerpt, printable};
use ascender_actors::model::{Doing, Fault, Result, to_json};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use serde_json::Value;
use serde_json::value::RawValue;

use super::bundle::Draft;
use super::tables::{RUNS, TABLES, Table};
use crate::client::{Client, parse};

/// What a sheet and a cell can hold. The CSV files have the rest.
const MOST_ROWS: u32 = 1_048_576;
const LONGEST_CELL: usize = 32_000;
const WIDE: [&str; 10] =
    ["text", "message", "cure", "reason", "basis", "meaning", "subject", "location", "claim", "caveats"];

/// `known` are replies that need not be asked for again.
pub fn write(client: &Client, known: &BTreeMap<String, Value>, draft: &Draft, xlsx: bool) -> Result<()> {
    let mut workbook = xlsx.then(Workbook::new);
    for table in &TABLES {
        let (file, columns) = (format!("{}.csv", table.name), table.columns.split(' ').collect::<Vec<_>>());
        let header: Vec<_> = columns.iter().map(|path| title(path)).collect();
        // Without the mark, Excel takes it for a local code page.
        let csv =
            File::create(draft.path(&file)).and_then(|mut file| file.write_all("\u{feff}".as_bytes()).map(|()| file));
        let mut csv = csv::Writer::from_writer(csv.doing(format_args!("write {file}"))?);
        csv.write_record(&header).doing(format_args!("write {file}"))?;
        let mut sheet =
            workbook.as_mut().map(|workbook| begin(workbook, table.name, &header)).transpose().map_err(unwritten)?;
        let pointers: Vec<_> = columns.iter().map(|path| format!("/{}", path.replace('.', "/"))).collect();
        let (mut next, mut number) = (Some(table.command.to_owned()), 0);
        while let Some(line) = next.take() {
            let reply = known.get(&line).map_or_else(|| client.json(&line), |reply| Ok(to_json(reply)))?;
            for (name, row) in rows(table, &reply)? {
                let row: Value = parse(row.get())?;
                let cell = |pointer: &String| match (pointer.as_str(), name) {
                    ("/period", Some(name)) => name.into(),
                    _ => plain(row.pointer(pointer).unwrap_or(&Value::Null)),
                };
                let cells: Vec<_> = pointers.iter().map(cell).collect();
                csv.write_record(cells.iter().map(for_csv)).doing(format_args!("write {file}"))?;
                number += 1;
                if let Some(sheet) = sheet.as_mut().filter(|_| number < MOST_ROWS) {
                    put(sheet, number, &cells).map_err(unwritten)?;
                }
                next = row["id"].as_str().filter(|_| table.command == RUNS).map(|id| format!("{RUNS} --before {id}"));
            }
        }
        csv.flush().doing(format_args!("write {file}"))?;
    }
    workbook.map_or(Ok(()), |mut workbook| workbook.save(draft.path("report.xlsx")).map_err(unwritten))
}

fn title(path: &str) -> String {
    path.replace("interval.0", "interval_low")
        .replace("interval.1", "interval_high")
        .replace("confirmation.", "")
        .replace('.', "_")
}

/// They are left unparsed, since there may be a great many.
fn rows<'a>(table: &Table, reply: &'a str) -> Result<Vec<(Option<&'static str>, &'a RawValue)>> {
    let find = |path: &str| {
        path.split('.').try_fold(parse(reply)?, |at: &'a RawValue, name| {
            parse::<HashMap<String, &RawValue>>(at.get())?
                .remove(name)
                .ok_or_else(|| Fault::internal(format!("a reply has no `{path}`")))
        })
    };
    match table.rows {
        [list] => Ok(parse::<Vec<_>>(find(list)?.get())?.into_iter().map(|row| (None, row)).collect()),
        each => each.iter().map(|name| Ok((Some(*name), find(name)?))).collect(),
    }
}

fn plain(value: &Value) -> Value {
    match value {
        Value::String(text) => printable(text).into(),
        Value::Array(items) => printable(&items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("; ")).into(),
        value => value.clone(),
    }
}

/// A spreadsheet takes a leading `=`, `+`, `-` or `@` for a formula, and may split a line at `;` or a tab as well.
fn for_csv(cell: &Value) -> String {
    let is_formula = |text: &str| {
        text.trim_start().trim_start_matches('"').starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    match cell {
        Value::Null => String::new(),
        Value::String(text) => {
            text.split_inclusive([';', '\t']).flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
        }
        other => other.to_string(),
    }
}

fn begin<'a>(workbook: &'a mut Workbook, name: &str, header: &[String]) -> Result<&'a mut Worksheet, XlsxError> {
    let sheet = workbook.add_worksheet_with_constant_memory()?.set_name(name)?.set_freeze_panes(1, 0)?;
    for (column, title) in (0..).zip(header) {
        sheet.set_column_width(column, if WIDE.contains(&&**title) { 60 } else { title.len().max(12) as u32 + 2 })?;
        sheet.write_string_with_format(0, column, title, &Format::new().set_bold())?;
    }
    Ok(sheet)
}

/// A cell's type is stated, so no text can pass for a formula.
fn put(sheet: &mut Worksheet, row: u32, cells: &[Value]) -> Result<(), XlsxError> {
    for (column, cell) in (0..).zip(cells) {
        match (cell, cell.as_f64()) {
            (Value::String(text), _) => sheet.write_string(row, column, excerpt(text, LONGEST_CELL))?,
            (Value::Bool(truth), _) => sheet.write_boolean(row, column, *truth)?,
            (_, Some(number)) => sheet.write_number(row, column, number)?,
            _ => sheet,
        };
    }
    Ok(())
}

fn unwritten(error: XlsxError) -> Fault {
    Fault::io(
        "write the workbook",
        &if let XlsxError::IoError(error) = error { error } else { io::Error::other(error) },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_text_is_a_formula_and_no_number_is_text() {
        let cells = [json!("=1"), json!(" +1"), json!("a;@b"), json!("\n-x"), json!("a=b"), json!(-1.5), json!(null)];
        assert_eq!(cells.each_ref().map(for_csv), ["'=1", "' +1", "a;'@b", "'\n-x", "a=b", "-1.5", ""]);
    }
}
