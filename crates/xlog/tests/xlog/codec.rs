//! Vclocks, headers, rows, bodies and values, against known bytes.

use std::cmp::Ordering;

use proptest::prelude::*;
use sluicedb_xlog::ext::{Adjust, Datetime, Decimal, Extension, Interval};
use sluicedb_xlog::msgpack::{Cursor, Kind, Token};
use sluicedb_xlog::{
    Body, DecodeError, Dml, ErrorKind, FileType, Flags, FormatVersion, Reader, Request, Row,
    RowType, VClock, Writer,
};

use crate::support::{
    BODY, END_MARKER, INSTANCE, ROW, assemble, assert_fails, cases, frame, header, vclock,
};

#[test]
fn vclocks_parse_and_print() {
    assert_eq!(
        vclock(" { 1 : 118,0:66 , 7: 0 }").to_string(),
        "{0: 66, 1: 118}"
    );
    assert_eq!(vclock("{ }"), VClock::new());
    assert_eq!(vclock("{0: 66, 31: 9000000000}").sum(), 9_000_000_066);
    for text in [
        "",
        "1: 2",
        "{1}",
        "{,}",
        "{32: 1}",
        "{1: -1}",
        "{1: 1, 1: 2}",
        "{1: 9223372036854775808}",
    ] {
        assert!(text.parse::<VClock>().is_err(), "{text}");
    }
    let stored = serde_json::to_string(&vclock("{2: 5}")).unwrap();
    assert_eq!(stored, r#""{2: 5}""#);
    assert_eq!(
        serde_json::from_str::<VClock>(&stored).unwrap(),
        vclock("{2: 5}")
    );
}

#[test]
fn vclocks_are_partly_ordered() {
    let compare = |a, b| vclock(a).partial_cmp(&vclock(b));
    assert_eq!(compare("{1: 2}", "{1: 2, 2: 0}"), Some(Ordering::Equal));
    assert_eq!(compare("{1: 2}", "{1: 2, 2: 1}"), Some(Ordering::Less));
    assert_eq!(compare("{0: 1, 1: 2}", "{1: 2}"), Some(Ordering::Greater));
    assert_eq!(compare("{1: 9}", "{1: 2, 2: 1}"), None);
}

#[test]
fn an_old_header_is_read_and_written() {
    let text = format!("SNAP\n0.12\nServer: {INSTANCE}\nVClock: {{1: 4}}\nNote: a: b\n\n");
    let reader = Reader::new(text.as_bytes()).unwrap();
    let header = reader.header();
    assert_eq!(
        (header.file_type, header.format),
        (FileType::Snap, FormatVersion::V12)
    );
    assert_eq!((header.instance, header.server_version()), (INSTANCE, None));
    assert_eq!(header.extras, [("Note".to_owned(), "a: b".to_owned())]);
    assert_eq!(header.file_name(), "00000000000000000004.snap");
    assert_eq!(header.to_string(), text);
}

#[test]
fn an_empty_previous_vclock_is_not_an_absent_one() {
    let mut linked = header("{1: 3}");
    linked.prev_vclock = Some(VClock::new());
    linked.version = Some("2.11.3-0-g47aa4e01e".to_owned());
    let file = Writer::new(Vec::new(), &linked).unwrap().finish().unwrap();
    assert_eq!(*Reader::new(&file[..]).unwrap().header(), linked);
    assert_eq!(linked.server_version(), Some((2, 11, 3)));
}

#[test]
fn bad_headers_are_refused() {
    let bad = [
        "hello",
        "XLOG\n0.14\n\n",
        "XLOG\n\n",
        "XLOG\n0.13\nno colon\n\n",
        "XLOG\n0.13\nInstance: 7\n\n",
        "XLOG\n0.13\nVClock: {\n\n",
    ];
    for text in bad {
        assert_fails!(Reader::new(text.as_bytes()), ErrorKind::BadHeader(_));
    }
    let whole = header("{1: 5}").to_string();
    for line in ["Instance", "VClock"] {
        let ended_early = whole.replace(line, "\n");
        assert_fails!(Reader::new(ended_early.as_bytes()), ErrorKind::BadHeader(_));
    }
    let endless = format!("XLOG\n0.13\nNote: {}", "x".repeat(70_000));
    assert_fails!(Reader::new(endless.as_bytes()), ErrorKind::TooLarge { .. });
    let mut injected = header("{}");
    injected.version = Some("1\nVClock: {1: 1}".to_owned());
    assert_fails!(
        Writer::new(Vec::new(), &injected),
        ErrorKind::InvalidInput(_)
    );
}

#[test]
fn a_block_has_tarantools_bytes() {
    let block = [
        b"\xd5\xba\x0b\xab\x19\x00\xce\x59\x10\xd4\xed\xa7\0\0\0\0\0\0\0",
        &b"\x84\x00\x03\x02\x01\x03\x77\x04\xcb\x41\xda\xcb\x8b\xa1\x91\x99\xdd"[..],
        BODY,
    ];
    let mut row = ROW.at(1, 119);
    row.timestamp = f64::from_bits(0x41da_cb8b_a191_99dd);
    let mut writer = Writer::new(Vec::new(), &header("{}")).unwrap();
    writer.write_transaction([row]).unwrap();
    let file = writer.finish().unwrap();
    assert_eq!(file, assemble(&[&block.concat(), &END_MARKER]));
    assert_eq!(
        Reader::new(&file[..]).unwrap().next_row().unwrap(),
        Some(row)
    );
}

#[test]
fn header_keys_come_in_any_order() {
    // Flags, TSN offset, an unknown key, LSN, type.
    let file = assemble(&[&frame(
        b"\x85\x09\x07\x08\x02\x7e\x91\xc0\x03\x0a\x00\x0c",
        false,
    )]);
    let mut reader = Reader::new(&file[..]).unwrap();
    let row = reader.next_row().unwrap().unwrap();
    assert_eq!((row.row_type, row.lsn, row.tsn), (RowType::NOP, 10, 8));
    assert_eq!(
        row.flags,
        Flags::COMMIT | Flags::WAIT_SYNC | Flags::WAIT_ACK
    );
    assert_eq!(row.decode(), Ok(Body::Nop));
}

#[test]
fn a_transaction_takes_its_id_from_its_first_replicated_row() {
    let mut local = ROW.at(0, 1);
    local.group_id = 1;
    let mut writer = Writer::new(Vec::new(), &header("{}")).unwrap();
    writer.write_transaction([local, ROW.at(1, 10)]).unwrap();
    let file = writer.finish().unwrap();
    let mut reader = Reader::new(&file[..]).unwrap();
    let transaction = reader.next_transaction().unwrap().unwrap();
    // The offset wraps, and the last row looks like a single statement.
    let first = b"\x84\x00\x03\x07\x01\x03\x01\x08\xcf\xff\xff\xff\xff\xff\xff\xff\xf7";
    assert_eq!(
        transaction.bytes(),
        [first, BODY, b"\x83\x00\x03\x02\x01\x03\x0a", BODY].concat()
    );
    assert_eq!((transaction.tsn(), transaction.first().tsn), (10, 10));
}

#[test]
fn every_request_survives_encoding() {
    let (tuple, key, ops) = (
        &b"\x92\x01\x02"[..],
        &b"\x91\x01"[..],
        &b"\x91\x93\xa1+\x01\x01"[..],
    );
    for request in [
        Request::Insert { tuple },
        Request::Replace { tuple },
        Request::Update { key, ops },
        Request::Delete { key },
        Request::Upsert { tuple, ops },
        Request::DeleteRange {
            begin: key,
            end: b"\x90",
        },
        Request::InsertArrow {
            batch: b"\xd4\x08\x00",
        },
    ] {
        let mut dml = Dml::new(70_000, request);
        assert_eq!(dml.encode(&mut vec![1, 2]).decode(), Ok(Body::Dml(dml)));
        (dml.index_id, dml.index_base, dml.old_tuple, dml.new_tuple) =
            (2, 1, Some(key), Some(tuple));
        assert_eq!(dml.encode(&mut Vec::new()).dml(), Ok(dml));
        assert_eq!(dml.encode(&mut Vec::new()).space_id(), Ok(Some(70_000)));
    }
}

#[test]
fn bad_bodies_are_refused() {
    let dml = |row_type, body| Row::new(row_type, body).dml();
    assert_eq!(
        dml(RowType::INSERT, b"\x81\x21\x90"),
        Err(DecodeError::MissingKey(0x10))
    );
    assert_eq!(
        dml(RowType::UPDATE, BODY),
        Err(DecodeError::MissingKey(0x20))
    );
    assert_eq!(
        dml(RowType::UPSERT, BODY),
        Err(DecodeError::MissingKey(0x28))
    );
    assert_eq!(
        dml(RowType::INSERT, b"\x82\x10\x01\x21\x05"),
        Err(DecodeError::Expected(Kind::Array))
    );
    assert_eq!(
        dml(RowType::INSERT, b"\x82\x10\xff\x21\x90"),
        Err(DecodeError::OutOfRange)
    );
    assert_eq!(
        dml(RowType::CONFIRM, BODY),
        Err(DecodeError::WrongRowType(RowType::CONFIRM))
    );
}

#[test]
fn a_body_that_names_two_spaces_is_refused() {
    // Otherwise a filter would see the first space, and a replay the second.
    let row = Row::new(RowType::INSERT, b"\x83\x10\x01\x10\x02\x21\x90");
    assert_eq!(row.dml(), Err(DecodeError::RepeatedKey(0x10)));
}

#[test]
fn a_promote_has_a_term_and_a_vclock() {
    let body = b"\x84\x02\x01\x03\x10\x53\x07\x26\x82\x01\x10\x02\x03";
    let promote = Row::new(RowType::PROMOTE, body).synchro().unwrap();
    assert_eq!(
        (promote.replica_id, promote.lsn, promote.term),
        (1, 16, Some(7))
    );
    assert_eq!(promote.vclock(), Some(vclock("{1: 16, 2: 3}")));
    assert_eq!(promote.encode(RowType::PROMOTE, &mut Vec::new()).body, body);
}

fn extension(bytes: &[u8]) -> Result<Extension<'_>, DecodeError> {
    let (code, payload) = Cursor::new(bytes).read_ext()?;
    let extension = Extension::decode(code, payload)?;
    let mut again = Vec::new();
    extension.encode(&mut again);
    assert_eq!(again, bytes);
    Ok(extension)
}

#[test]
fn decimals_are_exact() {
    let wide = [&b"\xc7\x16\x01\x00"[..], &[0x99; 20], b"\x9c"].concat();
    for (bytes, text, coefficient) in [
        (&b"\xd6\x01\x02\x01\x23\x4d"[..], "-12.34", Some(-1234)),
        (b"\xd5\x01\xfb\x1c", "100000", Some(1)),
        (b"\xd5\x01\x03\x5f", "0.005", Some(5)),
        (b"\xd5\x01\x00\x0b", "-0", Some(0)),
        (b"\xd5\x01\x02\x0c", "0.00", Some(0)),
        (b"\xd6\x01\xcd\x03\xe8\x7c", "7E-1000", Some(7)),
        (&wide, &"9".repeat(41), None),
    ] {
        let Ok(Extension::Decimal(decimal)) = extension(bytes) else {
            panic!("{text}")
        };
        assert_eq!(
            (&*decimal.to_string(), decimal.coefficient()),
            (text, coefficient)
        );
    }
    for payload in [
        &b""[..],
        b"\x00",
        b"\x00\x11",
        b"\x00\xac",
        b"\x00\x1a\x1c",
        b"\xc0\x1c",
    ] {
        assert_eq!(
            Decimal::decode(payload).err(),
            Some(DecodeError::BadExtension(1))
        );
    }
}

#[test]
fn other_extensions_decode() {
    let short = extension(b"\xd7\x04\xff\xff\xff\xff\xff\xff\xff\xff");
    let expected = Datetime {
        seconds: -1,
        ..Datetime::default()
    };
    assert!(matches!(short, Ok(Extension::Datetime(found)) if found == expected));
    let long = extension(b"\xd8\x04\x01\x02\0\0\0\0\0\0\x03\0\0\0\xc4\xff\x05\0");
    let expected = Datetime {
        seconds: 513,
        nanoseconds: 3,
        offset_minutes: -60,
        zone_index: 5,
    };
    assert!(matches!(long, Ok(Extension::Datetime(found)) if found == expected));
    let interval = extension(b"\xd7\x06\x03\x00\x01\x03\xd0\xb3\x08\x01");
    let expected = Interval {
        years: 1,
        days: -77,
        adjust: Adjust::None,
        ..Interval::default()
    };
    assert!(matches!(interval, Ok(Extension::Interval(found)) if found == expected));
    let uuid = [&b"\xd8\x02"[..], INSTANCE.as_bytes()].concat();
    assert!(matches!(extension(&uuid), Ok(Extension::Uuid(INSTANCE))));
    assert!(matches!(
        extension(b"\xd4\x03\x80"),
        Ok(Extension::Opaque(3, b"\x80"))
    ));
    for (code, payload) in [
        (2, &[0; 15][..]),
        (4, &[0; 12]),
        (4, &[0xff; 16]),
        (6, &[1, 9, 1]),
        (6, &[1, 8, 3]),
        (6, &[0, 0]),
    ] {
        assert_eq!(
            Extension::decode(code, payload).err(),
            Some(DecodeError::BadExtension(code))
        );
    }
}

#[test]
fn nesting_is_limited_by_depth_not_by_count() {
    let nested = |depth| [vec![0x91; depth], vec![0]].concat();
    let skip = |bytes: &[u8], limit| Cursor::new(bytes).with_nesting_limit(limit).skip();
    assert_eq!(skip(&nested(5), 5), Ok(()));
    assert_eq!(skip(&nested(6), 5), Err(DecodeError::TooDeep(5)));
    assert_eq!(
        skip(&[&b"\xdc\x00\x64"[..], &[0x80; 100]].concat(), 2),
        Ok(())
    );
    assert_eq!(skip(&nested(300_000), u32::MAX), Ok(()));
    assert_eq!(
        Cursor::new(&nested(1025)).skip(),
        Err(DecodeError::TooDeep(1024))
    );
    assert_eq!(
        Cursor::new(b"\xdd\xff\xff\xff\xff").read_array_len(),
        Err(DecodeError::UnexpectedEnd)
    );
}

/// Any value, as `rmp` encodes it, with its tokens as text.
fn value() -> impl Strategy<Value = (Vec<u8>, String)> {
    use rmp::encode::*;

    fn scalar(token: Token<'_>, write: impl FnOnce(&mut Vec<u8>) -> bool) -> (Vec<u8>, String) {
        let mut bytes = Vec::new();
        assert!(write(&mut bytes));
        (bytes, format!("{token:?}"))
    }
    let int = |n: i64| u64::try_from(n).map_or(Token::Int(n), Token::Uint);
    let bytes = || prop_oneof![9 => 0..40usize, 2 => 250..260usize].prop_map(|len| vec![b'x'; len]);
    let leaf = prop_oneof![
        Just(scalar(Token::Nil, |out| write_nil(out).is_ok())),
        any::<bool>().prop_map(|b| scalar(Token::Bool(b), |out| write_bool(out, b).is_ok())),
        any::<u64>().prop_map(|n| scalar(Token::Uint(n), |out| write_u64(out, n).is_ok())),
        any::<i16>().prop_map(move |n| scalar(int(n.into()), |out| write_i16(out, n).is_ok())),
        (any::<i64>(), 0..64).prop_map(move |(n, shift)| scalar(int(n >> shift), |out| {
            write_sint(out, n >> shift).is_ok()
        })),
        any::<f32>().prop_map(|x| scalar(Token::F32(x), |out| write_f32(out, x).is_ok())),
        any::<f64>().prop_map(|x| scalar(Token::F64(x), |out| write_f64(out, x).is_ok())),
        bytes().prop_map(|b| scalar(Token::Str(&b), |out| write_str(
            out,
            str::from_utf8(&b).unwrap()
        )
        .is_ok())),
        bytes().prop_map(|b| scalar(Token::Bin(&b), |out| write_bin(out, &b).is_ok())),
        (any::<i8>(), bytes()).prop_map(|(code, b)| scalar(Token::Ext(code, &b), |out| {
            write_ext_meta(out, b.len() as u32, code)
                .inspect(|_| out.extend(&b))
                .is_ok()
        })),
    ];
    leaf.prop_recursive(3, 60, 20, |inner| {
        (any::<bool>(), prop::collection::vec(inner, 0..36)).prop_map(|(is_map, items)| {
            let len = items.len() as u32;
            let (mut bytes, mut text) = match is_map && len.is_multiple_of(2) {
                true => scalar(Token::Map(len / 2), |out| {
                    write_map_len(out, len / 2).is_ok()
                }),
                false => scalar(Token::Array(len), |out| write_array_len(out, len).is_ok()),
            };
            for item in items {
                bytes.extend(item.0);
                text += &item.1;
            }
            (bytes, text)
        })
    })
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn the_cursor_reads_what_rmp_writes((bytes, expected) in value(), cut in any::<prop::sample::Index>()) {
        let (mut cursor, mut tokens) = (Cursor::new(&bytes), String::new());
        while !cursor.is_empty() {
            tokens += &format!("{:?}", cursor.read_token().unwrap());
        }
        prop_assert_eq!(tokens, expected);
        let followed = [&bytes[..], b"\xc1"].concat();
        prop_assert_eq!(Cursor::new(&followed).read_raw(), Ok(&bytes[..]));
        let short = &bytes[..cut.index(bytes.len())];
        prop_assert_eq!(Cursor::new(short).skip(), Err(DecodeError::UnexpectedEnd));
    }

    #[test]
    fn decimals_survive_encoding(coefficient: i128, shift in 0..128, scale: i32) {
        for coefficient in [coefficient >> shift, i128::MIN, i128::MAX] {
            let mut bytes = Vec::new();
            Decimal::encode_parts(coefficient, scale, &mut bytes);
            let Ok(Extension::Decimal(decimal)) = extension(&bytes) else { panic!("{bytes:?}") };
            prop_assert_eq!((decimal.coefficient(), decimal.scale()), (Some(coefficient), scale));
        }
    }
}
