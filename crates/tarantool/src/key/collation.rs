//! Tarantool's ICU collations, as sort keys.

use std::cmp::Ordering;
use std::sync::OnceLock;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use xxhash_rust::xxh3::xxh3_64;

use super::disputed;
use crate::schema::CollationDefinition;

pub(crate) struct Collation {
    collator: CollatorBorrowed<'static>,
    /// If so, it does in every release of ICU.
    ignores_quotes: bool,
    /// Differs when the sort keys do, be it through the options or through ICU's data.
    pub(super) fingerprint: String,
}

impl Collation {
    /// `None` for a collation that compares bytes.
    pub(crate) fn new(definition: &CollationDefinition) -> Result<Option<Self>, String> {
        if definition.kind.eq_ignore_ascii_case("binary") {
            return Ok(None);
        }
        let unknown = |what: &str| format!("the collation \"{}\" has {what}", definition.name);
        if !definition.kind.eq_ignore_ascii_case("icu") {
            return Err(unknown(&format!("the unknown type {}", definition.kind)));
        }
        let locale = parse_locale(&definition.locale)
            .ok_or_else(|| unknown(&format!("the unknown locale {}", definition.locale)))?;
        let mut preferences = CollatorPreferences::from(&locale);
        let mut options = CollatorOptions::default();
        for (name, value) in &definition.options {
            let value = value.as_str().unwrap_or_default().to_ascii_lowercase();
            set_option(&mut preferences, &mut options, name, &value)
                .ok_or_else(|| unknown(&format!("the unknown option {name} = {value}")))?;
        }
        let collator = CollatorBorrowed::try_new(preferences, options)
            .map_err(|error| unknown(&format!("no data: {error}")))?;
        let fingerprint = format!(
            "{locale} {:?} {:x} {:x}",
            definition.options,
            root_fingerprint(),
            sample(&collator, 97)
        );
        Ok(Some(Self {
            ignores_quotes: collator.compare("’", "").is_eq(),
            collator,
            fingerprint,
        }))
    }

    pub(super) fn write_sort_key(&self, text: &[u8], out: &mut Vec<u8>) {
        let Ok(()) = self.collator.write_sort_key_utf8_to(text, out);
    }

    /// Writes what tells a text from those that only later releases of ICU hold equal to it.
    /// That is nothing, unless it has a disputed character.
    pub(super) fn write_detail(&self, text: &[u8], out: &mut Vec<u8>) {
        if text.is_ascii() {
            return;
        }
        let is_disputed = |character| {
            disputed::is_recent(character)
                || disputed::is_currency_word(character)
                || disputed::is_quotation_mark(character) && !self.ignores_quotes
        };
        let text = String::from_utf8_lossy(text);
        if text.chars().any(is_disputed) {
            let replace = |character| match is_disputed(character) {
                true => disputed::stand_in(character),
                false => character,
            };
            let text: String = text.chars().map(replace).collect();
            self.write_sort_key(text.as_bytes(), out);
        }
    }

    pub(super) fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.collator.compare_utf8(left, right)
    }
}

/// Takes ICU's own spelling, as in `de_DE@collation=phonebook`, as well as BCP 47.
fn parse_locale(name: &str) -> Option<Locale> {
    let name = name.replace('_', "-");
    let (language, variant) = name.split_once("@collation=").unwrap_or((&name, ""));
    let language = match language {
        "" | "root" => "und",
        other => other,
    };
    let tag = match variant {
        "" => language.to_owned(),
        "phonebook" => format!("{language}-u-co-phonebk"),
        "traditional" => format!("{language}-u-co-trad"),
        "dictionary" => format!("{language}-u-co-dict"),
        other => format!("{language}-u-co-{other}"),
    };
    tag.parse().ok()
}

fn set_option(
    preferences: &mut CollatorPreferences,
    options: &mut CollatorOptions,
    name: &str,
    value: &str,
) -> Option<()> {
    match (name, value) {
        // Neither makes well-formed strings equal or unequal.
        (_, "default") | ("french_collation" | "normalization_mode", _) => {}
        ("strength", "primary") => options.strength = Some(Strength::Primary),
        ("strength", "secondary") => options.strength = Some(Strength::Secondary),
        ("strength", "tertiary") => options.strength = Some(Strength::Tertiary),
        ("strength", "quaternary") => options.strength = Some(Strength::Quaternary),
        ("strength", "identical") => options.strength = Some(Strength::Identical),
        ("alternate_handling", "shifted") => {
            options.alternate_handling = Some(AlternateHandling::Shifted);
        }
        ("alternate_handling", "non_ignorable") => {
            options.alternate_handling = Some(AlternateHandling::NonIgnorable);
        }
        ("case_level", "on") => options.case_level = Some(CaseLevel::On),
        ("case_level", "off") => options.case_level = Some(CaseLevel::Off),
        ("case_first", "off") => preferences.case_first = Some(CollationCaseFirst::False),
        ("case_first", "upper_first") => preferences.case_first = Some(CollationCaseFirst::Upper),
        ("case_first", "lower_first") => preferences.case_first = Some(CollationCaseFirst::Lower),
        ("numeric_collation", "on") => {
            preferences.numeric_ordering = Some(CollationNumericOrdering::True);
        }
        ("numeric_collation", "off") => {
            preferences.numeric_ordering = Some(CollationNumericOrdering::False);
        }
        _ => return None,
    }
    Some(())
}

/// ICU's data carries no version, so it is known by the keys that it gives to all characters.
fn root_fingerprint() -> u64 {
    static FINGERPRINT: OnceLock<u64> = OnceLock::new();
    *FINGERPRINT.get_or_init(|| {
        let root = CollatorBorrowed::try_new(Default::default(), Default::default());
        sample(&root.expect("the root collation is compiled in"), 1)
    })
}

/// Hashes the sort keys of the European alphabets, and of one in `stride` of the other characters.
fn sample(collator: &CollatorBorrowed<'_>, stride: usize) -> u64 {
    let characters = ('\0'..'\u{530}').chain(('\u{530}'..'\u{20000}').step_by(stride));
    let mut keys = Vec::new();
    for character in characters {
        let Ok(()) = collator.write_sort_key_to(character.encode_utf8(&mut [0; 4]), &mut keys);
    }
    xxh3_64(&keys)
}
