//! Encodes values and columns as protobuf messages. Making thousands of messages one by one in
//! Python would be most of an agent's work.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyList, PyString};

const VARINT: u64 = 0;
const WITH_LENGTH: u64 = 2;

/// Each value has the number of its field. It is a number, bytes, or a list of numbers, of texts
/// or of encoded messages.
#[pyfunction]
pub fn encode_message<'py>(
    py: Python<'py>,
    fields: BTreeMap<u64, Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut message = Vec::new();
    for (&field, value) in &fields {
        if value.is_instance_of::<PyInt>() {
            put_number(&mut message, field, value)?;
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            put_unless_empty(&mut message, field, bytes.as_bytes());
        } else {
            let mut packed = Vec::new();
            for item in value.cast::<PyList>()? {
                if let Ok(text) = item.cast::<PyString>() {
                    put_bytes(&mut message, field, text.to_str()?.as_bytes());
                } else if let Ok(encoded) = item.cast::<PyBytes>() {
                    put_bytes(&mut message, field, encoded.as_bytes());
                } else {
                    put_varint(&mut packed, item.extract()?);
                }
            }
            put_unless_empty(&mut message, field, &packed);
        }
    }
    Ok(PyBytes::new(py, &message))
}

/// Makes a message of each row of `columns`, as an item of the repeated field `field`. Gives the
/// items joined into runs of the given lengths.
///
/// A column has the number of its field. A value is a number, a list of numbers, or fields that
/// are encoded already. The numbers of the fields in `fixed` take eight bytes each.
#[pyfunction]
#[pyo3(signature = (*, field, columns, fixed, runs))]
pub fn encode_rows<'py>(
    py: Python<'py>,
    field: u64,
    columns: BTreeMap<u64, Bound<'py, PyList>>,
    fixed: Vec<u64>,
    runs: Vec<usize>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let (mut run, mut message, mut packed) = (Vec::new(), Vec::new(), Vec::new());
    let mut rows = 0..;
    let runs = runs.into_iter().map(|length| {
        run.clear();
        for row in rows.by_ref().take(length) {
            message.clear();
            for (&field, column) in &columns {
                let value = column.get_item(row)?;
                if value.is_exact_instance_of::<PyInt>() {
                    put_number(&mut message, field, &value)?;
                } else if let Ok(encoded) = value.cast::<PyBytes>() {
                    message.extend(encoded.as_bytes());
                } else {
                    pack(&mut packed, &value, fixed.contains(&field))?;
                    put_unless_empty(&mut message, field, &packed);
                }
            }
            put_bytes(&mut run, field, &message);
        }
        Ok(PyBytes::new(py, &run))
    });
    runs.collect()
}

fn pack(packed: &mut Vec<u8>, numbers: &Bound<PyAny>, is_fixed: bool) -> PyResult<()> {
    packed.clear();
    for number in numbers.try_iter()? {
        let number: u64 = number?.extract()?;
        match is_fixed {
            true => packed.extend(number.to_le_bytes()),
            false => put_varint(packed, number),
        }
    }
    Ok(())
}

/// Signed or not. Zero is what a missing field means.
fn put_number(out: &mut Vec<u8>, field: u64, number: &Bound<PyAny>) -> PyResult<()> {
    let signed = number.extract().map(i64::cast_unsigned);
    let number = signed.or_else(|_| number.extract())?;
    if number != 0 {
        put_varint(out, field << 3 | VARINT);
        put_varint(out, number);
    }
    Ok(())
}

fn put_unless_empty(out: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    if !bytes.is_empty() {
        put_bytes(out, field, bytes);
    }
}

fn put_bytes(out: &mut Vec<u8>, field: u64, bytes: &[u8]) {
    put_varint(out, field << 3 | WITH_LENGTH);
    put_varint(out, bytes.len() as u64);
    out.extend(bytes);
}

fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
