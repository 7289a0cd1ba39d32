//! `CREATE`, `ALTER`, `DROP` and `TRUNCATE`, of all but sources, new views and users.

use datafusion::sql::sqlparser::parser::Parser;
use sluicedb_catalog::{Alteration, Ddl, Name, ObjectKind};

use super::columns::{TABLE_CONSTRAINTS, column};
use super::indexes::create_index;
use super::tables::create_table;
use super::words::{
    Parsed, accept, choose, expect, expected, invalid, list, name, next_span, plain_name,
    refuse_next, unsupported, word,
};

/// Each kind's words, and what the statements that create, alter and drop it are called.
macro_rules! kinds {
    ($($kind:ident $words:literal),*) => {
        [$((ObjectKind::$kind, [concat!("CREATE ", $words), concat!("ALTER ", $words), concat!("DROP ", $words)])),*]
    };
}

const KINDS: [(ObjectKind, [&str; 3]); 7] = kinds!(
    Namespace "SCHEMA", Source "SOURCE", Table "TABLE", RingBuffer "RING BUFFER",
    Dictionary "DICTIONARY", Series "SERIES", View "MATERIALIZED VIEW"
);

/// The statement with what it is called, if it is one of these.
pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Option<(&'static str, Ddl)>> {
    for (kind, [creates, alters, drops]) in KINDS {
        if accept(parser, creates) {
            return Ok(Some((creates, create(parser, kind, text)?)));
        } else if accept(parser, alters) {
            return Ok(Some((alters, alter(parser, kind, text)?)));
        } else if accept(parser, drops) {
            return Ok(Some((drops, drop(parser, kind)?)));
        }
    }
    for (kind, drops) in [
        (ObjectKind::Archive, "DROP ARCHIVE"),
        (ObjectKind::Rollup, "DROP ROLLUP"),
        (ObjectKind::PlainView, "DROP VIEW"),
        (ObjectKind::Index, "DROP INDEX"),
        (ObjectKind::Sink, "DROP SINK"),
    ] {
        if accept(parser, drops) {
            return Ok(Some((drops, drop(parser, kind)?)));
        }
    }
    if accept(parser, "ALTER VIEW") {
        return Ok(Some((
            "ALTER VIEW",
            alter(parser, ObjectKind::PlainView, text)?,
        )));
    } else if accept(parser, "CREATE INDEX") {
        return Ok(Some((
            "CREATE INDEX",
            Ddl::CreateIndex(create_index(parser)?),
        )));
    } else if !accept(parser, "TRUNCATE") {
        return Ok(None);
    }
    accept(parser, "TABLE");
    let names = list(parser, name)?;
    let restarts = choose(
        parser,
        &[("RESTART IDENTITY", true), ("CONTINUE IDENTITY", false)],
    );
    // There are no foreign keys for it to follow.
    cascades(parser);
    let restart_identity = restarts.unwrap_or(false);
    Ok(Some((
        "TRUNCATE TABLE",
        Ddl::Truncate {
            names,
            restart_identity,
        },
    )))
}

fn create(parser: &mut Parser, kind: ObjectKind, text: &str) -> Parsed<Ddl> {
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let name = object_name(parser, kind)?;
    if kind != ObjectKind::Namespace {
        return create_table(parser, kind, name, if_not_exists, text).map(Ddl::CreateTable);
    }
    refuse_next(parser, &["AUTHORIZATION"])?;
    let name = name.name;
    Ok(Ddl::CreateNamespace {
        name,
        if_not_exists,
    })
}

fn alter(parser: &mut Parser, kind: ObjectKind, text: &str) -> Parsed<Ddl> {
    let if_exists = accept(parser, "IF EXISTS");
    Ok(Ddl::Alter {
        kind,
        name: object_name(parser, kind)?,
        if_exists,
        alterations: list(parser, |parser| alteration(parser, text))?,
    })
}

fn alteration(parser: &mut Parser, text: &str) -> Parsed<Alteration> {
    if accept(parser, "RENAME TO") {
        Ok(Alteration::Rename(plain_name(parser)?))
    } else if accept(parser, "OWNER TO") {
        Ok(Alteration::Owner(plain_name(parser)?))
    } else if accept(parser, "RENAME") {
        refuse_next(parser, &["CONSTRAINT"])?;
        accept(parser, "COLUMN");
        let from = plain_name(parser)?;
        expect(parser, "TO")?;
        let to = plain_name(parser)?;
        Ok(Alteration::RenameColumn { from, to })
    } else if accept(parser, "ADD") {
        refuse_next(parser, &["CONSTRAINT", "PRIMARY KEY", "WATERMARK FOR"])?;
        refuse_next(parser, &TABLE_CONSTRAINTS)?;
        accept(parser, "COLUMN");
        let (if_not_exists, span) = (accept(parser, "IF NOT EXISTS"), next_span(parser));
        match column(parser, text)? {
            (_, true) => invalid(span, "a primary key can't be added to a table"),
            (column, false) => Ok(Alteration::AddColumn {
                column,
                if_not_exists,
            }),
        }
    } else if let Some(action) = word(parser, 0) {
        unsupported(parser, format_args!("ALTER … {action}"))
    } else {
        expected(parser, "RENAME or ADD")
    }
}

fn drop(parser: &mut Parser, kind: ObjectKind) -> Parsed<Ddl> {
    let if_exists = accept(parser, "IF EXISTS");
    Ok(Ddl::Drop {
        kind,
        names: list(parser, |parser| object_name(parser, kind))?,
        if_exists,
        cascade: cascades(parser),
    })
}

pub(super) fn cascades(parser: &mut Parser) -> bool {
    choose(parser, &[("CASCADE", true), ("RESTRICT", false)]).unwrap_or(false)
}

fn object_name(parser: &mut Parser, kind: ObjectKind) -> Parsed<Name> {
    match kind {
        ObjectKind::Namespace | ObjectKind::Source | ObjectKind::Sink => Ok(Name {
            namespace: None,
            name: plain_name(parser)?,
        }),
        _ => name(parser),
    }
}
