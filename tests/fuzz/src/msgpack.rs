//! Any bytes as MessagePack, and as the payload of each extension type.

use sluicedb_xlog::ext::{self, Decimal, Extension};
use sluicedb_xlog::msgpack::{Cursor, Kind, Token};

/// A value of each kind.
pub(crate) const VALUES: [&[u8]; 15] = [
    b"\xc0",
    b"\xc3",
    b"\x07",
    b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xd3\x80\0\0\0\0\0\0\0",
    b"\xca\x3e\x80\0\0",
    b"\xcb\x40\x09\x21\xfb\x54\x44\x2d\x18",
    b"\xa3tea",
    b"\xd9\x2400112233-4455-6677-8899-aabbccddeeff",
    b"\xc4\x02\0\xff",
    b"\x82\xa1a\x92\x01\x90\x02\x80",
    b"\xd6\x01\x02\x01\x23\x4d",
    b"\xd8\x020123456789abcdef",
    b"\xd8\x04\0\x4e\x72\x53\0\0\0\0\xe8\x03\0\0\x3c\0\0\0",
    b"\xc7\x07\x06\x03\x00\x01\x03\xff\x08\x01",
];

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    VALUES.map(Vec::from).to_vec()
}

pub(crate) fn check(input: &[u8]) {
    for limit in [0, 3, 64] {
        let (mut fast, mut plain) = (Cursor::new(input), Cursor::new(input));
        fast = fast.with_nesting_limit(limit);
        let expected = walk(&mut plain, limit).map(|()| plain.remaining());
        assert_eq!(fast.skip().ok().map(|()| fast.remaining()), expected);
    }
    let mut cursor = Cursor::new(input);
    while check_token(cursor).is_some() {
        cursor.read_token().unwrap();
    }
    for code in [ext::DECIMAL, ext::UUID, ext::DATETIME, ext::INTERVAL] {
        check_extension(code, input);
    }
}

/// The obvious, recursive way to pass over a value.
fn walk(cursor: &mut Cursor<'_>, depth_left: u32) -> Option<()> {
    let children = match cursor.read_token().ok()? {
        Token::Array(len) => u64::from(len),
        Token::Map(len) => 2 * u64::from(len),
        _ => return Some(()),
    };
    let depth_left = depth_left.checked_sub(1)?;
    (0..children).try_for_each(|_| walk(cursor, depth_left))
}

/// Each typed read accepts just the tokens of its type, and takes the same bytes.
fn check_token(start: Cursor<'_>) -> Option<()> {
    let mut after = start;
    let token = after.read_token().ok();
    macro_rules! agrees {
        ($read:expr, $($pattern:pat => $value:expr),+) => {{
            let mut cursor = start;
            let expected = match token { $(Some($pattern) => $value,)+ _ => None };
            let found = $read(&mut cursor).ok();
            assert_eq!(found, expected);
            assert!(found.is_none() || cursor.remaining().len() == after.remaining().len());
        }};
    }
    let float_bits = |cursor: &mut Cursor<'_>| cursor.read_f64().map(f64::to_bits);
    agrees!(Cursor::read_u64, Token::Uint(n) => Some(n));
    agrees!(Cursor::read_u32, Token::Uint(n) => n.try_into().ok());
    agrees!(Cursor::read_i64, Token::Uint(n) => n.try_into().ok(), Token::Int(n) => Some(n));
    agrees!(float_bits, Token::F32(n) => Some(f64::from(n).to_bits()), Token::F64(n) => Some(n.to_bits()));
    agrees!(Cursor::read_bool, Token::Bool(value) => Some(value));
    agrees!(Cursor::read_str, Token::Str(bytes) => Some(bytes));
    agrees!(Cursor::read_bin, Token::Bin(bytes) => Some(bytes));
    agrees!(Cursor::read_array_len, Token::Array(len) => Some(len));
    agrees!(Cursor::read_map_len, Token::Map(len) => Some(len));
    let kind = match token? {
        Token::Nil => Kind::Nil,
        Token::Bool(_) => Kind::Bool,
        Token::Uint(_) | Token::Int(_) => Kind::Int,
        Token::F32(_) | Token::F64(_) => Kind::Float,
        Token::Str(_) => Kind::Str,
        Token::Bin(_) => Kind::Bin,
        Token::Array(_) => Kind::Array,
        Token::Map(_) => Kind::Map,
        Token::Ext(code, payload) => {
            check_extension(code, payload);
            Kind::Ext
        }
    };
    assert_eq!(start.peek(), Ok(kind));
    Some(())
}

fn check_extension(code: i8, payload: &[u8]) {
    let Ok(value) = Extension::decode(code, payload) else {
        return;
    };
    let mut encoded = Vec::new();
    value.encode(&mut encoded);
    let (code, payload) = Cursor::new(&encoded).read_ext().unwrap();
    let again = Extension::decode(code, payload).unwrap();
    assert_eq!(format!("{again:?}"), format!("{value:?}"));
    if let Extension::Decimal(decimal) = value {
        check_decimal(decimal);
    }
}

fn check_decimal(decimal: Decimal<'_>) {
    let sign = if decimal.is_negative() { "-" } else { "" };
    let digits: String = (decimal.digits().map(|digit| char::from(b'0' + digit))).collect();
    let coefficient = format!("{sign}0{digits}");
    assert_eq!(decimal.coefficient(), coefficient.parse().ok());
    let number = format!("{coefficient}e{}", -i64::from(decimal.scale()));
    assert_eq!(decimal.to_string().parse(), number.parse::<f64>());
    if let Some(coefficient) = decimal.coefficient() {
        let mut encoded = Vec::new();
        Decimal::encode_parts(coefficient, decimal.scale(), &mut encoded);
        let again = Decimal::decode(Cursor::new(&encoded).read_ext().unwrap().1).unwrap();
        assert_eq!(again.coefficient(), Some(coefficient));
        assert_eq!(again.scale(), decimal.scale());
    }
}
