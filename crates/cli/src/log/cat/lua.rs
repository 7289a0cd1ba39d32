//! Rows as Lua statements that repeat their changes. Each line stands alone.

use std::borrow::Cow;

use sluicedb_xlog::ext::Extension;
use sluicedb_xlog::msgpack::{Cursor, Kind, Token};
use sluicedb_xlog::{DecodeError, Request, Row};

use super::record::Decoded;
use super::text::{hex_digits, put, put_float, put_int};

/// From here on Tarantool holds integers as 64-bit values rather than as Lua's floats.
const WIDE_INTEGER: u64 = 100_000_000_000_000;
/// Older servers refuse or cut tables that are nested more than 32 deep.
const TABLE_DEPTH_MAX: u32 = 30;

/// A function from MessagePack to a tuple, for what no Lua table can say. It uses the server's
/// public C API under names of our own, declared once since LuaJIT has room for only so many.
const TUPLE_FROM_BYTES: &str = "(function(s) local ffi = require('ffi') \
    if not pcall(function() return ffi.C.sluicedb_tuple end) then ffi.cdef('\
    box_tuple_t *sluicedb_tuple(void *, const char *, const char *) asm(\"box_tuple_new\"); \
    void *sluicedb_format(void) asm(\"box_tuple_format_default\");') end \
    local p = ffi.cast('const char *', s) \
    local t = ffi.C.sluicedb_tuple(ffi.C.sluicedb_format(), p, p + #s) \
    if t == nil then box.error() end ffi.C.box_tuple_ref(t) \
    return ffi.gc(ffi.cast('box_tuple_t &', t), ffi.C.box_tuple_unref) end)";

/// Writes nothing for a row that changes no space.
pub(super) fn write_row(out: &mut Vec<u8>, row: &Row<'_>) -> Decoded {
    if row.space_id()?.is_none() {
        return Ok(());
    }
    let dml = row.dml()?;
    let (method, first, ops) = match dml.request {
        Request::Insert { tuple } => (":insert(", tuple, None),
        Request::Replace { tuple } => (":replace(", tuple, None),
        Request::Delete { key } => (":delete(", key, None),
        Request::Update { key, ops } => (":update(", key, Some(ops)),
        Request::Upsert { tuple, ops } => (":upsert(", tuple, Some(ops)),
        _ => return Err(DecodeError::WrongRowType(row.row_type)),
    };
    out.extend_from_slice(b"box.space[");
    put_int(out, dml.space_id);
    out.push(b']');
    let has_key = matches!(dml.request, Request::Delete { .. } | Request::Update { .. });
    if has_key && dml.index_id != 0 {
        put(out, format_args!(".index[{}]", dml.index_id));
    }
    out.extend_from_slice(method.as_bytes());
    argument(out, first)?;
    if let Some(ops) = ops {
        out.extend_from_slice(b", ");
        argument(out, &counted_from_one(ops, dml.index_base)?)?;
    }
    out.extend_from_slice(b")\n");
    Ok(())
}

/// Renumbers the fields and splice positions of operations as Lua counts them.
fn counted_from_one(ops: &[u8], base: u32) -> Decoded<Cow<'_, [u8]>> {
    if base == 1 {
        return Ok(ops.into());
    }
    let mut renumbered = Vec::with_capacity(ops.len());
    let mut copied = 0;
    let mut cursor = Cursor::new(ops);
    for _ in 0..cursor.read_array_len()? {
        let len = cursor.read_array_len()?;
        let mut is_splice = false;
        for index in 0..len {
            let start = ops.len() - cursor.remaining().len();
            let item = cursor.read_raw()?;
            match (index, Cursor::new(item).read_token()?) {
                (0, name) => is_splice = name == Token::Str(b":"),
                (1 | 2, Token::Uint(number)) if index == 1 || is_splice => {
                    let number = number.saturating_add(1).saturating_sub(base.into());
                    renumbered.extend_from_slice(&ops[copied..start]);
                    rmp::encode::write_uint(&mut renumbered, number)
                        .expect("a vector takes every write");
                    copied = start + item.len();
                }
                _ => {}
            }
        }
    }
    renumbered.extend_from_slice(&ops[copied..]);
    Ok(renumbered.into())
}

/// Writes an array as a table if that gives the same values, and otherwise as its bytes.
fn argument(out: &mut Vec<u8>, array: &[u8]) -> Decoded {
    let start = out.len();
    if !value(out, &mut Cursor::new(array), TABLE_DEPTH_MAX)? {
        out.truncate(start);
        out.extend_from_slice(TUPLE_FROM_BYTES.as_bytes());
        out.push(b'(');
        string(out, array);
        out.push(b')');
    }
    Ok(())
}

/// Returns false if Lua has no spelling for the value.
fn value(out: &mut Vec<u8>, cursor: &mut Cursor<'_>, depth_left: u32) -> Decoded<bool> {
    match cursor.read_token()? {
        Token::Nil => out.extend_from_slice(b"box.NULL"),
        Token::Bool(value) => put(out, value),
        Token::Uint(value) if value < WIDE_INTEGER => put_int(out, value),
        Token::Uint(value) => put(out, format_args!("{value}ULL")),
        Token::Int(value) if value.unsigned_abs() < WIDE_INTEGER => put_int(out, value),
        Token::Int(value) => put(out, format_args!("{value}LL")),
        // The bits of `0/0` depend on the processor.
        Token::F32(value) if value.is_nan() => return Ok(false),
        Token::F64(value) if value.is_nan() => return Ok(false),
        Token::F32(value) => cast(out, "float", value.into()),
        // Tarantool would store a whole Lua number as an integer, which a double field refuses.
        Token::F64(value) if value.fract() == 0.0 && value.abs() <= u64::MAX as f64 => {
            cast(out, "double", value);
        }
        Token::F64(value) => float(out, value),
        Token::Str(bytes) => string(out, bytes),
        Token::Bin(_) => return Ok(false),
        Token::Ext(code, payload) => match Extension::decode(code, payload) {
            Ok(Extension::Decimal(decimal)) if decimal.scale() >= 0 => {
                put(out, format_args!("require('decimal').new('{decimal}')"));
            }
            Ok(Extension::Uuid(uuid)) => {
                put(out, format_args!("require('uuid').fromstr('{uuid}')"));
            }
            _ => return Ok(false),
        },
        Token::Array(_) | Token::Map(_) if depth_left == 0 => return Ok(false),
        Token::Array(len) => return array(out, cursor, len, depth_left - 1),
        Token::Map(len) => return map(out, cursor, len, depth_left - 1),
    }
    Ok(true)
}

fn array(out: &mut Vec<u8>, cursor: &mut Cursor<'_>, len: u32, depth_left: u32) -> Decoded<bool> {
    out.push(b'{');
    for number in 1..=len {
        out.extend_from_slice(if number == 1 { b"[" } else { b", [" });
        put_int(out, number);
        out.extend_from_slice(b"] = ");
        if !value(out, cursor, depth_left)? {
            return Ok(false);
        }
    }
    out.push(b'}');
    Ok(true)
}

fn map(out: &mut Vec<u8>, cursor: &mut Cursor<'_>, len: u32, depth_left: u32) -> Decoded<bool> {
    let start = out.len();
    let mut has_string_key = false;
    let mut keys = Vec::new();
    out.push(b'{');
    for index in 0..len {
        out.extend_from_slice(if index == 0 { b"[" } else { b", [" });
        match cursor.peek()? {
            Kind::Str => has_string_key = true,
            Kind::Int => {}
            _ => return Ok(false),
        }
        let key_start = out.len();
        value(out, cursor, depth_left)?;
        keys.push(key_start..out.len());
        out.extend_from_slice(b"] = ");
        if !value(out, cursor, depth_left)? {
            return Ok(false);
        }
    }
    out.push(b'}');
    // A table would keep only one of the pairs with equal keys.
    keys.sort_unstable_by_key(|key| &out[key.clone()]);
    keys.dedup_by_key(|key| &out[key.clone()]);
    if !has_string_key {
        out.splice(start..start, *b"setmetatable(");
        out.extend_from_slice(b", {__serialize = 'map'})");
    }
    Ok(keys.len() == len as usize)
}

fn cast(out: &mut Vec<u8>, c_type: &str, value: f64) {
    put(out, format_args!("require('ffi').cast('{c_type}', "));
    float(out, value);
    out.push(b')');
}

fn float(out: &mut Vec<u8>, value: f64) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"1/0"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-1/0"),
        _ => put_float(out, value),
    }
}

/// Every byte is escaped, so no text can end the literal.
fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'\'');
    out.extend(bytes.iter().flat_map(|byte| {
        let [high, low] = hex_digits(*byte);
        [b'\\', b'x', high, low]
    }));
    out.push(b'\'');
}
