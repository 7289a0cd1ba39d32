//! Data that was stored by the first release opens whole, and can be written to. See `tests/formats`.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sluicedb_harness::{Postgres, free_addresses};
use tempfile::TempDir;

use super::raw::Raw;
use super::{Server, assert_has, output_of, serve};
use crate::home::{BINARY, files};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/formats/1")
        .join(name)
}

fn fixture_text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn unpack(folder: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-xzf")
        .arg(fixture("stored.tar.gz"))
        .args(["--strip-components=1", folder]);
    output_of(tar.current_dir(&home));
    home
}

fn sluicedb(home: &TempDir, arguments: &[&str]) -> String {
    output_of(Command::new(BINARY).args(arguments).current_dir(home))
}

/// The sorted rows of all relations but the bulky ones, of which one view has a digest.
fn all_rows(root: &mut Raw) -> String {
    let names = root.run(
        "SELECT namespace || '.' || name FROM (SELECT namespace, name FROM system.tables UNION ALL SELECT namespace, name FROM system.views) r
         WHERE namespace <> 'system' AND name NOT IN ('bulk', 'bulk_pairs', 'failing') ORDER BY 1",
    );
    let mut text = String::new();
    for name in names.split(' ') {
        let mut rows = root.rows(&format!("SELECT * FROM {name}"));
        rows.sort();
        text += &format!("== {name}\n{}\n", rows.join("\n"));
    }
    text
}

#[track_caller]
fn assert_rows(root: &mut Raw, expected: &str) {
    let (found, expected) = (all_rows(root), fixture_text(expected));
    for (found, expected) in found.split("== ").zip(expected.split("== ")) {
        assert_eq!(found, expected);
    }
    assert_eq!(found.len(), expected.len());
    let views =
        root.run("SELECT name FROM system.views WHERE mode <> 'ordinary' AND name <> 'failing'");
    for view in views.split(' ') {
        root.run(&format!("VERIFY {view}"));
    }
}

/// What the changes in the file sink's folder add up to.
fn sunk_rows(server: &Server) -> Vec<String> {
    let mut copies = BTreeMap::<String, i64>::new();
    for (name, bytes) in files(&server.path("output")) {
        let is_changes = name.extension().is_some_and(|own| own == "csv");
        for line in String::from_utf8(bytes)
            .unwrap()
            .lines()
            .skip(1)
            .filter(|_| is_changes)
        {
            let fields: Vec<&str> = line.split(',').collect();
            *copies.entry(fields[2..].join("|")).or_default() += fields[1].parse::<i64>().unwrap();
        }
    }
    copies.retain(|_, count| *count != 0);
    assert!(copies.values().all(|count| *count == 1), "{copies:?}");
    copies.into_keys().collect()
}

fn check_and_go_on(server: &Server) {
    let mut root = server.root();
    root.run("FLUSH");
    assert_rows(&mut root, "stored.txt");
    assert_eq!(root.refusal("SELECT * FROM failing"), "22012");

    output_of(
        Command::new("cp")
            .args(["-R", "later/.", "."])
            .current_dir(&server.home),
    );
    for statement in fixture_text("write.sql").split_terminator(";\n") {
        root.run(statement);
    }
    root.run("FLUSH");
    assert_rows(&mut root, "continued.txt");
    assert_eq!(root.run("SELECT * FROM failing"), "1");
    assert_eq!(
        root.run("SELECT late_rows FROM system.watermarks WHERE name = 'clicks'"),
        "3"
    );
    assert_eq!(
        root.run("SELECT text FROM system.rejected_rows"),
        "1,bad,2024-01-01 00:00:11"
    );
    let mut replaced = root.rows("SELECT coalesce(shop::TEXT, ''), n FROM replaced");
    replaced.sort();
    assert_eq!(sunk_rows(server), replaced);

    // Each index finds what a scan does.
    for (relation, column, value) in [
        ("orders", "shop", "1"),
        ("totals", "n", "3"),
        ("shop.orders", "status", "'paid'"),
    ] {
        let mut count = |condition: String| {
            root.run(&format!(
                "SELECT count(*) FROM {relation} WHERE {condition}"
            ))
        };
        let found = count(format!("{column} = {value}"));
        assert_eq!(found, count(format!("{column} || '' = {value} || ''")));
        assert_ne!(found, "0");
    }

    let mut reader = Raw::connect(&server.url("reader:not%20a%20secret"));
    reader.run("SELECT * FROM totals; DELETE FROM kinds.keyless");
    assert_eq!(reader.refusal("SELECT * FROM orders"), "42501");
}

#[test]
fn a_directory_opens_whole_and_goes_on() {
    let home = unpack("alone");
    sluicedb(&home, &["check", "data"]);
    let mut server = Server::in_home(home, &["--workers=3"]);
    check_and_go_on(&server);

    let mut root = server.root();
    root.run(
        "INSERT INTO meters (ts, entity, kwh) VALUES ('2024-01-10 00:00:00+00', 'cellar', 99)",
    );
    root.run("COPY meters FROM 'meters.ndjson' WITH (mode = 'upsert')");
    let first = "SELECT kwh, cost, large, idle FROM meters WHERE ts = '2024-01-10 00:00:00+00'";
    assert_eq!(root.run(first), "1.5|6|10000000000|00:01:30");

    sluicedb(&server.home, &["backup", &server.url("root"), "backup"]);
    assert!(server.stop().success());
    for stored in ["data", "backup"] {
        sluicedb(&server.home, &["check", stored]);
    }
}

#[test]
fn a_backup_restores_and_goes_on() {
    let home = unpack("alone");
    fs::remove_dir_all(home.path().join("data")).unwrap();
    sluicedb(&home, &["restore", "backup", "data"]);
    check_and_go_on(&Server::in_home(home, &[]));
}

#[test]
fn a_backup_restores_to_a_commit_between_its_points() {
    let home = unpack("alone");
    let version = fs::read_to_string(home.path().join("version-between")).unwrap();
    sluicedb(
        &home,
        &["restore", "backup", "earlier", "--until", version.trim()],
    );
    let script = "VERIFY totals; VERIFY at_once; SELECT count(*), (SELECT name FROM shops WHERE shop = 1) FROM kinds.ticks";
    let printed = sluicedb(
        &home,
        &["sql", "--data=earlier", "--format=csv", "-c", script],
    );
    assert_has(&printed, "\n1,south+\n");
}

#[test]
fn the_directories_of_a_cluster_open_whole_and_go_on() {
    let home = unpack("cluster");
    let members = free_addresses::<2>().map(|own| own.to_string()).join(",");
    let mut second = serve(home.path());
    second.args(["--data=second", "--cluster", &members, "--process=1"]);
    let _second = Server {
        process: second.stderr(Stdio::null()).spawn().unwrap(),
        home: TempDir::new().unwrap(),
        address: String::new(),
        http: String::new(),
    };
    let server = Server::in_home(home, &["--cluster", &members, "--process=0"]);
    let mut root = server.root();
    sluicedb_harness::wait_until("both members", || {
        root.run("SELECT count(error) FROM system.members") == "0"
    });
    check_and_go_on(&server);
}

#[test]
fn what_is_stored_of_and_on_postgres_goes_on() {
    if !Postgres::available() {
        return;
    }
    let (home, sockets) = (unpack("postgres"), TempDir::new().unwrap());
    fs::set_permissions(&sockets, Permissions::from_mode(0o777)).unwrap();
    let listening = format!("unix_socket_directories={}", sockets.path().display());
    let postgres = Postgres::start_with(&["wal_level=logical", &listening]);
    let mut client = postgres::Client::connect(&postgres.url(), postgres::NoTls).unwrap();
    let socket = format!(
        ".s.PGSQL.{}",
        client
            .query_one("SHOW port", &[])
            .unwrap()
            .get::<_, &str>(0)
    );
    fs::create_dir(home.path().join("socket")).unwrap();
    symlink(
        sockets.path().join(socket),
        home.path().join("socket/.s.PGSQL.5432"),
    )
    .unwrap();
    let dump = fs::read_to_string(home.path().join("server.sql")).unwrap();
    client.batch_execute(&dump).unwrap();

    let server = Server::in_home(home, &[]);
    let mut root = server.root();
    let by_country = "SELECT * FROM by_country ORDER BY 1";
    assert_eq!(root.run(by_country), "AT|2|30.50 PT|1|NULL");
    assert_eq!(
        root.run("SELECT tags FROM crm.customers WHERE id = 1"),
        "{a,b}"
    );

    // A dump has no slot, so the source has to compare its stored rows with the new server's.
    client
        .batch_execute("UPDATE public.customers SET country = 'FI' WHERE id = 2")
        .unwrap();
    root.run("ALTER SOURCE crm RESYNC");
    root.run("INSERT INTO loads (ts, entity, load) VALUES ('2024-01-11 00:00:00+00', 'web', 0.75)");
    root.run("FLUSH");
    assert_eq!(root.run(by_country), "AT|1|10.25 FI|1|20.25 PT|1|NULL");
    assert_eq!(
        root.run("SELECT load_max, count FROM peaks ORDER BY window_start"),
        "0.75|2 1.5|1"
    );
    let mirrored = client.query_one(
        "SELECT string_agg(country || customers, ' ' ORDER BY country) FROM public.mirror",
        &[],
    );
    assert_eq!(mirrored.unwrap().get::<_, &str>(0), "AT1 FI1 PT1");
}
