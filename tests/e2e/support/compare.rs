//! Compares two results as multisets of rows, by value rather than by spelling.

use bigdecimal::BigDecimal;

use super::Row;

/// How the values of a column are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Boolean,
    Json,
    /// Integers and decimals.
    Exact,
    Float,
    /// A decimal that is right to 10 places.
    Quotient,
    /// A float that the reference has rounded many times.
    FloatSum,
}

impl Kind {
    /// One spelling for each value. Text that is no value of this kind stays as it is, and so
    /// equals none.
    fn canonical(self, text: &str) -> String {
        let canonical = match self {
            Self::Text => None,
            Self::Boolean => match text {
                "t" => Some("true".to_owned()),
                "f" => Some("false".to_owned()),
                _ => None,
            },
            Self::Json => serde_json::from_str(text)
                .ok()
                .map(|mut json: serde_json::Value| {
                    json.sort_all_objects();
                    json.to_string()
                }),
            Self::Exact | Self::Quotient => text
                .parse()
                .ok()
                .map(|number: BigDecimal| number.normalized().to_plain_string()),
            Self::Float | Self::FloatSum => text.parse().ok().map(|number: f64| number.to_string()),
        };
        canonical.unwrap_or_else(|| text.to_owned())
    }

    fn tolerance(self) -> Option<BigDecimal> {
        match self {
            Self::Quotient => Some(BigDecimal::new(1.into(), 10)),
            Self::FloatSum => Some(BigDecimal::new(1.into(), 8)),
            _ => None,
        }
    }

    fn matches(self, left: Option<&str>, right: Option<&str>) -> bool {
        let number = |text: Option<&str>| text?.parse::<BigDecimal>().ok();
        left == right
            || matches!(
                (self.tolerance(), number(left), number(right)),
                (Some(tolerance), Some(left), Some(right)) if (&left - &right).abs() <= tolerance
            )
    }
}

/// Describes how `actual` differs from `expected`, if it does. Columns with a tolerance must come
/// last, after columns that tell the rows apart, so that sorting pairs the rows up.
pub(crate) fn difference(kinds: &[Kind], expected: &[Row], actual: &[Row]) -> Option<String> {
    if let Some(row) = actual.iter().find(|row| row.len() != kinds.len()) {
        return Some(format!(
            "expected {} columns, found the row {row:?}",
            kinds.len()
        ));
    }
    let (expected, actual) = (sorted(kinds, expected), sorted(kinds, actual));
    let (mut missing, mut surplus) = (Vec::new(), Vec::new());
    let mut found = actual.iter().peekable();
    for wanted in &expected {
        let is_wanted = |row: &Row| {
            (0..kinds.len()).all(|i| kinds[i].matches(wanted[i].as_deref(), row[i].as_deref()))
        };
        while let Some(row) = found.next_if(|row| *row < wanted && !is_wanted(row)) {
            surplus.push(row);
        }
        if found.next_if(|row| is_wanted(row)).is_none() {
            missing.push(wanted);
        }
    }
    surplus.extend(found);
    (!missing.is_empty() || !surplus.is_empty()).then(|| {
        let (missing, surplus) = (sample(&missing), sample(&surplus));
        format!(
            "of {} expected rows,\nmissing: {missing}\nsurplus: {surplus}",
            expected.len()
        )
    })
}

fn sorted(kinds: &[Kind], rows: &[Row]) -> Vec<Row> {
    let canonical = |row: &Row| -> Row {
        let cells = row.iter().zip(kinds);
        cells
            .map(|(value, kind)| value.as_deref().map(|text| kind.canonical(text)))
            .collect()
    };
    let mut rows: Vec<Row> = rows.iter().map(canonical).collect();
    rows.sort();
    rows
}

fn sample(rows: &[&Row]) -> String {
    let shown: String = rows
        .iter()
        .take(8)
        .map(|row| format!("\n  {row:?}"))
        .collect();
    format!("{}{shown}", rows.len())
}

mod tests {
    use super::*;
    use crate::support::row;

    fn agree(kind: Kind, expected: &str, actual: &str) -> bool {
        difference(&[kind], &[row([expected])], &[row([actual])]).is_none()
    }

    #[test]
    fn spelling_is_ignored_and_value_is_not() {
        assert!(agree(Kind::Exact, "1.50", "1.5"));
        assert!(agree(Kind::Exact, "1E-10", "0.0000000001"));
        assert!(!agree(Kind::Exact, "9007199254740993", "9007199254740992"));
        assert!(agree(Kind::Float, "0.10000000000000001", "0.1"));
        assert!(!agree(Kind::Float, "0.30000000000000004", "0.3"));
        assert!(agree(
            Kind::Quotient,
            "0.66666666666666666667",
            "0.6666666667"
        ));
        assert!(agree(
            Kind::Quotient,
            "0.33333333333333333333",
            "0.3333333333"
        ));
        assert!(!agree(
            Kind::Quotient,
            "0.33333333333333333333",
            "0.333333333"
        ));
        assert!(agree(
            Kind::Json,
            r#"{"a":1,"b":[]}"#,
            r#"{"b": [], "a": 1}"#
        ));
        assert!(!agree(Kind::Json, "{}", "[]"));
        assert!(agree(Kind::Boolean, "t", "true"));
        assert!(!agree(Kind::Text, "1.0", "1"));
    }

    #[test]
    fn order_is_ignored_and_counts_and_nulls_are_not() {
        let differ = |left: &[Row], right: &[Row]| difference(&[Kind::Text], left, right).is_some();
        assert!(!differ(
            &[row(["a"]), row(["b"])],
            &[row(["b"]), row(["a"])]
        ));
        assert!(differ(&[row(["a"]), row(["a"])], &[row(["a"])]));
        assert!(differ(&[row(["a"])], &[row(["a"]), row(["a"])]));
        assert!(differ(&[row([""])], &[vec![None]]));
        assert!(differ(&[row(["a"])], &[row(["a", "b"])]));
    }
}
