//! Files as people save them.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::folder::Folder;

const COLUMNS: &str = "(order_id INT, name TEXT, amount NUMERIC(10,2), day DATE)";
const CLEAN: &str = "order_id,name,amount,day\n1,Zoë,1234.50,2026-03-04\n2,,-0.25,2026-03-15\n";
const ROWS: &str = "1,Zoë,1234.50,2026-03-04; 2,-,-0.25,2026-03-15";

/// The rows of a file, or what stops it or is warned of.
fn read(
    ours: &mut Folder,
    columns: &str,
    options: &str,
    bytes: &[u8],
    query: &str,
) -> Result<String, String> {
    ours.attempt("DROP SOURCE IF EXISTS s").unwrap();
    ours.write("in/file", bytes);
    match ours.attempt(&format!(
        "CREATE SOURCE s {columns} WITH (connector = 'file', path = '~/in/file'{options})"
    ))? {
        warnings if warnings.is_empty() => Ok(ours.text(query)),
        warnings => Err(warnings),
    }
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn with_days(first: &str, second: &str) -> String {
    CLEAN
        .replace("2026-03-04", first)
        .replace("2026-03-15", second)
}

#[test]
fn each_form_gives_the_rows_of_the_clean_file() {
    let semicolons = CLEAN.replace(',', ";");
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        semicolons.clone(),
        format!("sep=;\r\n{semicolons}"),
        semicolons.replace('.', ","),
        semicolons
            .replace("1234.50", "1.234,50")
            .replace("-0.25", "-0,25"),
        semicolons
            .replace("1234.50", "1\u{a0}234,5")
            .replace("-0.25", "−0,25"),
        CLEAN.replace("1234.50", "\"1,234.50\""),
        CLEAN
            .replace("1234.50", "\"1234,50\"")
            .replace("-0.25", "\"-0,25\""),
        format!("\n{}", CLEAN.replace('\n', "\n\n,,,\n  \n")),
        format!("Orders, March\nExported 2026-03-31,,,\n\n{CLEAN}"),
        CLEAN.replace("order_id,name,amount,day", "Order ID, NAME ,Amount,Day"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("\n2,", "\norder_id,name,amount,day\n2,"),
        CLEAN
            .lines()
            .map(|own| format!("\"{}\"\n", own.replace(',', "\",\"")))
            .collect(),
        "day,amount,name,order_id\n2026-03-04,1234.50,Zoë,1\n2026-03-15,-0.25,,2\n".to_owned(),
        with_days("04/03/2026", "15/03/2026"),
        with_days("3/4/2026", "3/15/2026"),
        with_days("04.03.2026", "15.3.2026"),
        with_days("2026/03/04", "2026/3/15"),
        with_days("4 Mar 2026", "15-MAR-2026"),
        with_days("\"March 4th, 2026\"", "\"Sun, Mar 15, 2026\""),
        "{\"order_id\":1,\"name\":\"Zo\\u00eb\",\"amount\":1234.5,\"day\":\"2026-03-04\"}\r\n\r\n\
         {\"Day\": \"15/03/2026\", \"AMOUNT\": -25e-2, \"Order ID\": 2}"
            .to_owned(),
    ];
    let marked = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let encoded = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
    ];
    let mut ours = Folder::new();
    for bytes in texts.into_iter().map(String::into_bytes).chain(encoded) {
        for columns in [COLUMNS, ""] {
            let query = "SELECT order_id, name, amount::NUMERIC(10,2), day + 0 FROM s ORDER BY 1";
            let shown = String::from_utf8_lossy(&bytes);
            assert_eq!(
                read(&mut ours, columns, "", &bytes, query).as_deref(),
                Ok(ROWS),
                "{columns} {shown:?}"
            );
        }
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let (mut ours, query) = (Folder::new(), "SELECT * FROM s ORDER BY 1");
    let header = "order_id,name,amount,day\n";
    let latin: Vec<u8> = CLEAN.chars().map(|own| own as u8).collect();
    for (text, message, option, rows) in [
        (
            with_days("03/04/2026", "03/03/2026").into_bytes(),
            "line 2, column \"day\": \"03/04/2026\" is ambiguous",
            "date_order = 'dmy'",
            "1,Zoë,1234.50,2026-04-03; 2,-,-0.25,2026-03-03",
        ),
        (
            with_days("4/3/26", "15/3/26").into_bytes(),
            "its year has two digits",
            "date_order = 'dmy'",
            ROWS,
        ),
        (
            format!("{header}1,a,\"1,234\",\n").into_bytes(),
            "\"1,234\" is ambiguous",
            "decimal = '.'",
            "1,a,1234.00,-",
        ),
        (
            b"1;a;1.234;\n".to_vec(),
            "\"1.234\" is ambiguous",
            "decimal = ','",
            "1,a,1234.00,-",
        ),
        (
            latin,
            "line 2: it is not UTF-8",
            "encoding = 'windows-1252'",
            ROWS,
        ),
        (
            CLEAN.replace(header, "nr,who,sum,when\n").into_bytes(),
            "line 1, column \"order_id\"",
            "header = true",
            ROWS,
        ),
        (
            CLEAN.replace("amount", "total").into_bytes(),
            "its header has no column \"amount\"",
            "header = true",
            ROWS,
        ),
        (
            b"1,a,N/A,\n".to_vec(),
            "line 1, column \"amount\"",
            "null = 'N/A'",
            "1,a,-,-",
        ),
        (
            b"1,\"5\" disk,1,\n".to_vec(),
            "text follows a closing quote",
            "quote = 'none'",
            "1,\"5\" disk,1.00,-",
        ),
    ] {
        let error = read(&mut ours, COLUMNS, "", &text, query).unwrap_err();
        assert!(error.contains(message) && error.contains(option), "{error}");
        assert_eq!(
            read(&mut ours, COLUMNS, &format!(", {option}"), &text, query).as_deref(),
            Ok(rows)
        );
    }
    // Skipping them would lose good rows.
    let dates = with_days("03/04/2026", "03/05/2026");
    assert!(
        read(
            &mut ours,
            COLUMNS,
            ", on_error = 'skip'",
            dates.as_bytes(),
            query
        )
        .unwrap_err()
        .contains("date_order")
    );
    let mixed = with_days("13/04/2026", "04/13/2026") + "3,,,05/04/2026\n";
    assert!(
        read(&mut ours, COLUMNS, "", mixed.as_bytes(), query)
            .unwrap_err()
            .contains("line 4")
    );
}

#[test]
fn a_layout_is_guessed_right_or_questioned() {
    let mut ours = Folder::new();
    let (header, none, skip) = (
        ", header = true",
        ", header = false",
        ", on_error = 'skip', complete = true",
    );
    for (columns, options, text, expected) in [
        ("(price NUMERIC(4,0))", "", ",Price\n0,5\n1,7\n", Ok("5; 7")),
        (
            "(price NUMERIC(4,1))",
            "",
            "price\n0,5\n1,7\n",
            Ok("0.5; 1.7"),
        ),
        (
            "(sales TEXT)",
            "",
            "Sales\n\nDate,Sales\n2026-01-01,5\n",
            Ok("5"),
        ),
        (
            "(x INT, y INT, z INT)",
            header,
            "A,B,\n1,2,3\n4,5,6\n",
            Ok("1,2,3; 4,5,6"),
        ),
        (
            "",
            header,
            "id,,,\n1,a,b,c\n2,d,e,f\n",
            Ok("1,a,b,c; 2,d,e,f"),
        ),
        ("", "", "alice,x,\nbob,y,3\n", Err("header = false")),
        ("", "", "alice,NULL\nbob,3\n", Err("header = false")),
        ("", "", "country,2020,2021\nAT,1,2\n", Err("header = true")),
        (
            "",
            "",
            "id,sizes,kg\n1,\"1,2\",1.250\n",
            Err("\"1.250\" is ambiguous"),
        ),
        (
            "(id INT, n INT)",
            "",
            "1\t1.000\n",
            Err("\"1.000\" is ambiguous"),
        ),
        ("(id INT, tags TEXT)", "", "1,red;blue\n", Ok("1,red;blue")),
        (
            "(name TEXT, tags TEXT)",
            none,
            "ann,red;blue\n",
            Err("set delimiter"),
        ),
        (
            "(word TEXT)",
            "",
            "apple\nWord\nplum\n",
            Err("header = false"),
        ),
        (
            "(word TEXT)",
            none,
            "apple\n\"\"\nword\n",
            Ok("; apple; word"),
        ),
        (
            "(name TEXT, city TEXT)",
            "",
            "Vorname,Stadt\nann,Graz\n",
            Err("header = true"),
        ),
        (
            "",
            "",
            "{\"_id\":1,\"id\":2,\"#\":3,\"%\":4}\n",
            Ok("1,2,3,4"),
        ),
        ("", "", "Close,Change,Change %\n1,2,3\n", Ok("1,2,3")),
        (
            "",
            "",
            "n,a,b,c\n1,10.20.30.40,01 23 45 67 89,45-67-89\n",
            Ok("1,10.20.30.40,01 23 45 67 89,45-67-89"),
        ),
        ("", "", "n,v\r1,\"a\nb\"\r2,c\r", Ok("1,a\nb; 2,c")),
        ("(id INT, v TEXT)", "", "1\t\\N\n", Err("set null = '\\N'")),
        ("(id INT, v TEXT)", ", null = '\\N'", "1\t\\N\n", Ok("1,-")),
        ("(id INT, v TEXT)", "", "1\ta\\tb\n", Err("backslashes")),
        (
            "(id INT, v TEXT)",
            skip,
            "id,v\n1,\"a\n2,b\n3,c\n",
            Err("line 2: a quote is not closed"),
        ),
    ] {
        let found = read(
            &mut ours,
            columns,
            options,
            text.as_bytes(),
            "SELECT * FROM s ORDER BY 1",
        );
        match (&found, expected) {
            (Err(error), Err(part)) if error.contains(part) => {}
            _ => assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}"),
        }
    }
}

#[test]
fn values_lose_nothing_in_silence() {
    let mut ours = Folder::new();
    for (column_type, text, expected) in [
        (
            "TIMESTAMP",
            "2026-03-04T05:06:07+02:00",
            Ok("2026-03-04 03:06:07"),
        ),
        (
            "TIMESTAMP",
            "\"Mar 4, 2026, 5:06 PM\"",
            Ok("2026-03-04 17:06:00"),
        ),
        (
            "TIMESTAMP",
            "4.3.2026 12:00:00 am",
            Ok("2026-03-04 00:00:00"),
        ),
        (
            "TIMESTAMPTZ",
            "2026-03-04 05:06:07.5Z",
            Ok("2026-03-04 05:06:07.5+00"),
        ),
        ("DATE", "2026-03-04 00:00:00", Ok("2026-03-04")),
        ("DATE", "20260304", Ok("2026-03-04")),
        ("DATE", "2026-03-04 10:00:00", Err("has a time of day")),
        ("DATE", "2026-02-30", Err("out of range")),
        ("DATE", "46085", Err("invalid input")),
        ("TIME", "1:30 pm", Ok("13:30:00")),
        ("INT", "12.0", Ok("12")),
        ("INT", "12.5", Err("invalid input")),
        ("INT", "3000000000", Err("out of range")),
        ("INT", "1 000 000", Ok("1000000")),
        ("DOUBLE PRECISION", "1.5E+3", Ok("1500")),
        ("DOUBLE PRECISION", "12%", Err("invalid input")),
        ("NUMERIC(4,2)", "1.005", Ok("1.01")),
        ("NUMERIC(4,2)", "100", Err("out of range")),
        ("BOOLEAN", "Yes", Ok("true")),
        ("TEXT", "\"\"", Ok("")),
        ("TEXT", "NULL ", Ok("NULL ")),
        ("INT[]", "\"{1,NULL}\"", Ok("{1,NULL}")),
        ("JSON", "{", Err("json")),
    ] {
        let text = format!("n,v\n1,{text}\n");
        let found = read(
            &mut ours,
            &format!("(n INT, v {column_type})"),
            "",
            text.as_bytes(),
            "SELECT v FROM s",
        );
        match (&found, expected) {
            (Err(error), Err(part))
                if error.contains(part) && error.contains("line 2, column \"v\"") => {}
            _ => assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}"),
        }
    }
}

#[test]
fn inferred_types_keep_what_the_values_have() {
    let (mut ours, types) = (
        Folder::new(),
        "SELECT name, type FROM system.columns ORDER BY position",
    );
    let csv = "n,price,big,zip,ok,day,at,utc,Mixed Bag,\n1,2,1e300,01234,true,2026-01-01,2026-01-01,2026-01-01T00:00Z,1,x\n\
               2,2.5,2,99999,FALSE,,2026-01-01 10:00,2026-01-01 10:00+02,x,y\n";
    assert_eq!(
        read(&mut ours, "", "", csv.as_bytes(), types).unwrap(),
        "n,BIGINT; price,NUMERIC(38,10); big,DOUBLE PRECISION; zip,TEXT; ok,BOOLEAN; day,DATE; at,TIMESTAMP; \
         utc,TIMESTAMPTZ; mixed_bag,TEXT; column10,TEXT"
    );
    assert_eq!(
        read(
            &mut ours,
            "",
            ", header = false",
            b"1,a\n2,b\n",
            "SELECT sum(column1), max(column2) FROM s"
        )
        .unwrap(),
        "3,b"
    );
    assert!(
        read(&mut ours, "", "", b"a,b\nc,d\n", types)
            .unwrap_err()
            .contains("header = false")
    );
    let totals = read(&mut ours, "", "", b"id,n\n1,2\n2,3\nTotal,5\n", types).unwrap_err();
    assert!(
        totals.contains("\"id\" is TEXT only because of a few values such as \"Total\""),
        "{totals}"
    );
    let json = b"{\"id\": 1, \"tags\": [1], \"code\": \"12\"}\n{\"id\": 2.5, \"later\": true}\n";
    assert_eq!(
        read(&mut ours, "", "", json, types).unwrap(),
        "id,NUMERIC(38,10); tags,JSON; code,TEXT; later,BOOLEAN"
    );
    ours.append("in/file", "{\"id\": 0.123456789012}\n");
    ours.fails(
        "FLUSH",
        &["line 3, column \"id\"", "more decimals", "inferred"],
    );
    let error = read(
        &mut ours,
        "",
        ", format = 'ndjson'",
        b"[{\"a\": 1}]\n",
        types,
    )
    .unwrap_err();
    assert!(error.contains("starts with an array"), "{error}");
}

#[test]
fn any_text_comes_back_however_the_file_is_cut() {
    let (mut ours, mut random) = (Folder::new(), StdRng::seed_from_u64(7));
    let symbols = ["\"", ",", "\n", "\r\n", " ", "é", "x", ";"];
    let mut text = || {
        (0..random.random_range(1..6))
            .map(|_| symbols[random.random_range(0..symbols.len())])
            .collect::<String>()
    };
    let values: Vec<String> = (0..150).map(|_| text()).collect();
    let lines = values
        .iter()
        .enumerate()
        .map(|(id, own)| format!("{id},\"{}\",5\"\r\n", own.replace('"', "\"\"")));
    let mut rest = lines.collect::<String>().into_bytes();
    ours.write("in/a.csv", "id,v,inches\r\n");
    ours.run("CREATE SOURCE s (id INT, v TEXT, inches TEXT) WITH (connector = 'file', path = '~/in/a.csv')");
    while !rest.is_empty() {
        let more = rest.split_off(random.random_range(1..60).min(rest.len()));
        ours.append("in/a.csv", std::mem::replace(&mut rest, more));
        ours.run("FLUSH");
    }
    let found: Vec<(String,)> = ours
        .db
        .query_as("SELECT v FROM s WHERE inches = '5\"' ORDER BY id", ())
        .unwrap();
    assert_eq!(
        found.into_iter().map(|own| own.0).collect::<Vec<_>>(),
        values
    );
}

#[test]
fn no_bytes_make_it_panic() {
    let (mut ours, mut random) = (Folder::new(), StdRng::seed_from_u64(3));
    let parts: [&[u8]; 18] = [
        b",",
        b";",
        b"\n",
        b"\n",
        b"\r",
        b"\"",
        b" ",
        b"1",
        b"a",
        b"day",
        b"name",
        b"\xff",
        "é".as_bytes(),
        b"{",
        b"}",
        b"3/4/2026",
        b"1,5",
        b"\0",
    ];
    for case in 0..150 {
        let bytes: Vec<u8> = (0..random.random_range(0..30))
            .flat_map(|_| parts[random.random_range(0..parts.len())])
            .copied()
            .collect();
        let options = [
            "",
            ", on_error = 'skip', complete = true",
            ", header = true",
        ][case % 3];
        let outcome = read(
            &mut ours,
            [COLUMNS, "", "(name TEXT)"][case / 3 % 3],
            options,
            &bytes,
            "SELECT * FROM s",
        );
        assert!(
            !outcome.is_err_and(|own| own.contains("internal")),
            "{:?}",
            String::from_utf8_lossy(&bytes)
        );
    }
    ours.run("CREATE TABLE still_writes (n INT)");
}
