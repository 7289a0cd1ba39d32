//! How a pattern prints a number: `9`, `0`, `,` or `G`, `.` or `D`, `FM`, a leading `S`, and text.

use super::refused;
use crate::numeric::{pow10, rescaler};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Digit,
    Group,
    Point,
    Text(char),
}

#[derive(Default)]
pub(crate) struct NumberPattern {
    pieces: Vec<Piece>,
    /// `FM`, which drops padding and the zeros at the end.
    is_tight: bool,
    /// `S`, which shows a plus too.
    is_signed: bool,
    whole: usize,
    decimals: usize,
    /// From this whole place on, counted from the left, zeros are shown.
    first_zero: Option<usize>,
    /// How many decimals even `FM` shows.
    decimals_kept: usize,
}

impl NumberPattern {
    pub(crate) fn parse(pattern: &str) -> Result<Self> {
        let (mut own, mut rest) = (Self::default(), pattern);
        let (mut is_quoted, mut has_point) = (false, false);
        while let Some(character) = rest.chars().next() {
            let mut length = character.len_utf8();
            match character.to_ascii_uppercase() {
                '"' => is_quoted = !is_quoted,
                '\\' => return Err(refused("to_char", rest)),
                _ if is_quoted => own.pieces.push(Piece::Text(character)),
                digit @ ('9' | '0') => own.add_digit(digit == '0', has_point),
                ',' | 'G' if own.whole > 0 && !has_point => own.pieces.push(Piece::Group),
                '.' | 'D' if own.whole > 0 && !has_point => {
                    has_point = true;
                    own.pieces.push(Piece::Point);
                }
                'S' if own.whole == 0 && !own.is_signed => own.is_signed = true,
                'F' if rest.starts_with("FM") || rest.starts_with("fm") => {
                    (own.is_tight, length) = (true, 2);
                }
                ',' | '.' | 'A'..='Z' => return Err(refused("to_char", rest)),
                _ => own.pieces.push(Piece::Text(character)),
            }
            rest = &rest[length..];
        }
        if own.whole == 0 || has_point && own.decimals == 0 {
            return Err(refused("to_char", pattern));
        }
        Ok(own)
    }

    fn add_digit(&mut self, is_zero: bool, is_decimal: bool) {
        self.pieces.push(Piece::Digit);
        if is_decimal {
            self.decimals += 1;
            if is_zero {
                self.decimals_kept = self.decimals;
            }
        } else {
            self.first_zero = self.first_zero.or(is_zero.then_some(self.whole));
            self.whole += 1;
        }
    }

    pub(super) fn write_exact(&self, units: i128, scale: u8, out: &mut String) {
        let kept = self.decimals.min(scale.into());
        let units = rescaler(scale, kept as u8)(units);
        let (size, one) = (units.unsigned_abs(), pow10(kept as u8) as u128);
        let mut decimals = match kept {
            0 => String::new(),
            _ => format!("{:0kept$}", size % one),
        };
        decimals.push_str(&"0".repeat(self.decimals - kept));
        self.write(units < 0, &(size / one).to_string(), &decimals, out);
    }

    /// It has no more decimals than make up the `sure` digits of its type.
    pub(super) fn write_float(&self, value: f64, sure: usize, out: &mut String) -> Result<()> {
        if !value.is_finite() {
            return Err(Error::new("to_char cannot print NaN or infinity"));
        }
        let size = value.abs();
        let kept = (sure.saturating_sub(format!("{size:.0}").len())).min(self.decimals);
        let text = format!("{size:.kept$}");
        let (whole, decimals) = text.split_once('.').unwrap_or((&text, ""));
        self.write(value.is_sign_negative(), whole, decimals, out);
        Ok(())
    }

    fn write(&self, is_negative: bool, whole: &str, decimals: &str, out: &mut String) {
        let (mut places, has_point) = self.places(whole, decimals);
        places.reverse();
        let mut sign = match is_negative {
            true => Some('-'),
            false if self.is_signed => Some('+'),
            false => (!self.is_tight).then_some(' '),
        };
        let mut follows_digit = false;
        for piece in &self.pieces {
            let shown = match *piece {
                Piece::Text(character) => {
                    out.push(character);
                    continue;
                }
                Piece::Group => follows_digit.then_some(','),
                Piece::Point if has_point => Some('.'),
                Piece::Point => continue,
                Piece::Digit => {
                    let Some(digit) = places.pop() else { continue };
                    follows_digit = digit.is_some();
                    digit
                }
            };
            match shown {
                Some(character) => out.extend(sign.take().into_iter().chain([character])),
                None => out.extend((!self.is_tight).then_some(' ')),
            }
        }
    }

    /// The digit in each place that is used, unless it is blank, and whether a point is among them.
    fn places(&self, whole: &str, decimals: &str) -> (Vec<Option<char>>, bool) {
        let has_point = !decimals.is_empty();
        let Some(spare) = self.whole.checked_sub(whole.len()) else {
            return (
                vec![Some('#'); self.whole + decimals.len()],
                self.decimals > 0,
            );
        };
        let shown = match self.is_tight {
            true => decimals.trim_end_matches('0').len().max(self.decimals_kept),
            false => decimals.len(),
        };
        let hides_zero = whole == "0" && self.first_zero.is_none() && shown > 0;
        let padding = (0..spare).map(|place| (place >= self.first_zero?).then_some('0'));
        let whole = whole.chars().map(|digit| (!hides_zero).then_some(digit));
        let decimals = decimals.chars().take(shown).map(Some);
        (padding.chain(whole).chain(decimals).collect(), has_point)
    }
}
