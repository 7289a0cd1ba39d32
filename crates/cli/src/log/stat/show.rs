//! Lays out summaries as text or as JSON.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};
use sluicedb_xlog::{Ending, VClock};

use super::count::{Counts, End, Summary, Total};

pub(super) fn text(summaries: &[Summary<'_>], total: &Total) -> String {
    let mut sections: Vec<String> = summaries.iter().map(file_text).collect();
    if summaries.len() > 1 {
        let mut out = format!("total of {} files\n", summaries.len());
        for instance in &total.instances {
            line(&mut out, "instance", instance);
        }
        if let Some((start, end)) = &total.vclocks {
            line(&mut out, "vclock", format_args!("{start} to {end}"));
        }
        counts_text(&mut out, &total.counts);
        sections.push(out);
    }
    sections.join("\n")
}

fn file_text(summary: &Summary<'_>) -> String {
    let mut text = format!("{}\n", summary.file.path.display());
    let out = &mut text;
    if let Some(header) = &summary.header {
        let (file_type, format, start) = (header.file_type, header.format, &header.vclock);
        line(out, "type", format_args!("{file_type} {format}"));
        if let Some(version) = &header.version {
            line(out, "version", version.escape_debug());
        }
        line(out, "instance", header.instance);
        if let Some(previous) = &header.prev_vclock {
            line(out, "previous", previous);
        }
        match &summary.end_vclock {
            Some(end) => line(out, "vclock", format_args!("{start} to {end}")),
            None => line(out, "vclock", start),
        }
    }
    counts_text(out, &summary.counts);
    match &summary.end {
        End::Read(Ending::Torn { offset }) => {
            line(out, "ending", format_args!("torn at byte {offset}"));
        }
        End::Failed(fault) => line(out, "ending", format_args!("error: {fault}")),
        end => line(out, "ending", end_name(end)),
    }
    text
}

fn counts_text(out: &mut String, counts: &Counts) {
    if let Some((earliest, latest)) = counts.times {
        let (earliest, latest) = (time_text(earliest), time_text(latest));
        line(out, "time", format_args!("{earliest} to {latest}"));
    }
    line(out, "bytes", counts.bytes);
    let mut blocks = counts.blocks.to_string();
    if counts.compressed_blocks > 0 {
        blocks += &format!(
            " ({} compressed; {} bytes of rows stored in {})",
            counts.compressed_blocks, counts.row_bytes, counts.stored_bytes
        );
    }
    line(out, "blocks", blocks);
    line(out, "transactions", counts.transactions);
    line(out, "rows", counts.rows);
    breakdown_text(out, "by type", &counts.by_type);
    breakdown_text(out, "by space", &counts.by_space);
    breakdown_text(out, "by replica", &counts.by_replica);
}

fn breakdown_text(out: &mut String, label: &str, rows: &BTreeMap<impl Display, u64>) {
    let parts: Vec<_> = (rows.iter().map(|(key, count)| format!("{key}: {count}"))).collect();
    if !parts.is_empty() {
        line(out, label, parts.join(", "));
    }
}

fn line(out: &mut String, label: &str, value: impl Display) {
    writeln!(out, "  {label:<14}{value}").expect("a string takes every write");
}

/// All nine digits are kept, so that the text stands for the same float in `--since` and `--until`.
fn time_text(seconds: f64) -> String {
    let nanoseconds = ((seconds - seconds.floor()) * 1e9) as u32;
    DateTime::from_timestamp(seconds.floor() as i64, nanoseconds).map_or_else(
        || seconds.to_string(),
        |time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    )
}

fn end_name(end: &End) -> &'static str {
    match end {
        End::NoHeader => "empty",
        End::Read(Ending::Closed) => "closed",
        End::Read(Ending::Torn { .. }) => "torn",
        End::Read(_) => "open",
        End::Failed(_) => "error",
    }
}

pub(super) fn json(summaries: &[Summary<'_>], total: &Total) -> String {
    let files: Vec<_> = summaries.iter().map(file_json).collect();
    let mut whole = counts_json(&total.counts);
    whole["files"] = files.len().into();
    whole["instances"] = total.instances.iter().map(ToString::to_string).collect();
    whole["vclock"] = vclock_json(total.vclocks.as_ref().map(|(start, _)| start));
    whole["end_vclock"] = vclock_json(total.vclocks.as_ref().map(|(_, end)| end));
    format!("{:#}\n", json!({"files": files, "total": whole}))
}

fn file_json(summary: &Summary<'_>) -> Value {
    let header = summary.header.as_ref();
    let mut file = counts_json(&summary.counts);
    file["path"] = summary.file.path.to_string_lossy().into();
    file["type"] = header.map(|header| header.file_type.as_str()).into();
    file["format"] = header.map(|header| header.format.to_string()).into();
    file["version"] = header.and_then(|header| header.version.clone()).into();
    file["instance"] = header.map(|header| header.instance.to_string()).into();
    file["prev_vclock"] = vclock_json(header.and_then(|header| header.prev_vclock.as_ref()));
    file["vclock"] = vclock_json(header.map(|header| &header.vclock));
    file["end_vclock"] = vclock_json(summary.end_vclock.as_ref());
    file["ending"] = end_name(&summary.end).into();
    match &summary.end {
        End::Read(Ending::Torn { offset }) => file["torn_offset"] = (*offset).into(),
        End::Failed(fault) => file["error"] = fault.as_str().into(),
        _ => {}
    }
    file
}

fn counts_json(counts: &Counts) -> Value {
    json!({
        "bytes": counts.bytes,
        "blocks": counts.blocks,
        "compressed_blocks": counts.compressed_blocks,
        "stored_bytes": counts.stored_bytes,
        "row_bytes": counts.row_bytes,
        "transactions": counts.transactions,
        "rows": counts.rows,
        "earliest_time": counts.times.map(|(earliest, _)| earliest),
        "latest_time": counts.times.map(|(_, latest)| latest),
        "rows_by_type": breakdown_json(&counts.by_type),
        "rows_by_space": breakdown_json(&counts.by_space),
        "rows_by_replica": breakdown_json(&counts.by_replica),
    })
}

fn breakdown_json(rows: &BTreeMap<impl Display, u64>) -> Value {
    (rows.iter().map(|(key, count)| (key.to_string(), *count))).collect()
}

fn vclock_json(vclock: Option<&VClock>) -> Value {
    vclock.map_or(Value::Null, |vclock| {
        (vclock.iter().map(|(id, lsn)| (id.to_string(), lsn))).collect()
    })
}
