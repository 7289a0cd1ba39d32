//! Files that are renamed, moved, linked and compressed under a source.

use std::fs;
use std::io::Write;

use super::folder::Folder;

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn source(path: &str, options: &str) -> String {
    format!(
        "CREATE SOURCE s (id INT, n INT) WITH (connector = 'file', path = '~/in/{path}'{options})"
    )
}

#[test]
fn a_log_counts_once_through_renames_links_and_compression() {
    let (mut ours, query) = (Folder::new(), "SELECT id FROM s ORDER BY 1");
    ours.write("in/app.log", "1,1\nx,1\n");
    ours.run(&source("app*", ", retain = true, on_error = 'skip'"));
    fs::rename(ours.path("in/app.log"), ours.path("in/app.log.1")).unwrap();
    ours.write("in/app.log", "2,2\ny,2\n");
    std::os::unix::fs::symlink("app.log", ours.path("in/app.latest")).unwrap();
    assert_eq!(ours.flushed(query), "1; 2");
    ours.write("in/app.log.1.gz", gzip("1,1\nx,1\n"));
    assert_eq!(ours.flushed(query), "1; 2");
    fs::remove_file(ours.path("in/app.log.1")).unwrap();
    assert_eq!(ours.flushed(query), "1; 2");
    ours.write("in/app.log.2.gz", gzip("3,3\n"));
    ours.reopen();
    assert_eq!(ours.flushed(query), "1; 2; 3");
    assert_eq!(ours.text("SELECT count(*) FROM system.rejected_rows"), "2");
}

#[test]
fn a_file_that_moves_within_the_pattern_is_found_again() {
    let mut ours = Folder::new();
    for folder in ["in/new", "in/done"] {
        fs::create_dir(ours.path(folder)).unwrap();
    }
    ours.write("in/new/a.csv", "1,2\n");
    ours.run(&source("**/*.csv", ""));
    fs::rename(ours.path("in/new/a.csv"), ours.path("in/done/a.csv")).unwrap();
    assert_eq!(ours.flushed("SELECT * FROM s"), "1,2");
}

#[test]
fn a_last_line_that_goes_on_stops_the_source() {
    let mut ours = Folder::new();
    ours.write("in/a.gz", gzip("1,12"));
    ours.run(&source("a.gz", ", on_error = 'skip'"));
    ours.append("in/a.gz", gzip("34\n"));
    ours.fails("FLUSH", &["changed", "RESYNC"]);
    ours.run("ALTER SOURCE s RESYNC");
    assert_eq!(ours.flushed("SELECT * FROM s"), "1,1234");
}

#[test]
fn a_title_alone_settles_no_layout() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "Report\n");
    ours.warns(
        &source("a.csv", ", on_error = 'skip'"),
        &["no whole row yet"],
    );
    ours.append("in/a.csv", "n,id\n10,1\n");
    assert_eq!(ours.flushed("SELECT * FROM s"), "1,10");
}

#[test]
fn later_files_have_the_nameless_column_of_the_first() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", ",a\n0,5\n");
    ours.write("in/b.csv", ",a,b\n1,6,7\n");
    ours.warns(
        "CREATE SOURCE s WITH (connector = 'file', path = '~/in')",
        &["b.csv", "\"b\", which is left out"],
    );
    assert_eq!(ours.text("SELECT * FROM s ORDER BY 1"), "0,5; 1,6");
}

#[test]
fn a_resync_names_the_sink_that_it_cannot_mend() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "1,1\n");
    ours.run(&source("a.csv", ""));
    ours.run("CREATE SINK o FROM s WITH (connector = 'file', path = '~/out', format = 'csv')");
    ours.write("in/a.csv", "1,2\n");
    ours.warns("ALTER SOURCE s RESYNC", &["sink \"o\"", "Create it again"]);
}
