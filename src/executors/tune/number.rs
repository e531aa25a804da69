//! Numbers as programming languages write them.

/// An unsigned number at the start of some source text.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    pub value: f64,
    /// The length of what gives the value: digits, separators, point and exponent.
    pub digits: usize,
    /// The length with any type suffix or unit, such as `f32` or `ms`.
    pub length: usize,
    /// It has a point, an exponent or a float's suffix.
    pub float: bool,
    /// It has an integer's suffix, so a fraction cannot stand in its place.
    pub typed_integer: bool,
}

impl Number {
    pub fn lex(text: &[u8]) -> Option<Self> {
        let radix = match text {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'o' | b'O', ..] => 8,
            [b'0', b'b' | b'B', b'0' | b'1', ..] => 2,
            _ => 10,
        };
        let (value, digits, float) = if radix == 10 {
            decimal(text)?
        } else {
            let end = digits_end(text, 2, radix);
            (u128::from_str_radix(&bare(&text[2..end]), radix).ok()? as f64, end, false)
        };
        let length = digits + text[digits..].iter().take_while(|&&byte| is_word(byte)).count();
        let suffix = bare(&text[digits..length]).to_ascii_lowercase();
        let float = float || matches!(suffix.as_str(), "f" | "f16" | "f32" | "f64");
        let rust_integer =
            suffix.strip_prefix(['i', 'u']).is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok());
        let typed_integer =
            !float && (rust_integer || matches!(suffix.as_str(), "u" | "l" | "ul" | "ll" | "ull" | "n"));
        Some(Self { value, digits, length, float, typed_integer })
    }

    /// Reads text that is one number, with any sign but no suffix.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let number = Self::lex(unsigned.as_bytes()).filter(|n| n.digits == unsigned.len() && n.value.is_finite())?;
        Some(Self { value: if text.starts_with('-') { -number.value } else { number.value }, ..number })
    }
}

/// The shortest text that every language reads as this float. YAML, for one, needs a point even before an exponent.
pub fn float_text(value: f64) -> String {
    let plain = value == 0.0 || (1e-7..1e15).contains(&value.abs());
    let text = if plain { value.to_string() } else { format!("{value:e}") };
    let (digits, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    let point = if digits.contains('.') { "" } else { ".0" };
    let exponent = if exponent.contains('-') { exponent.into() } else { exponent.replace('e', "e+") };
    format!("{digits}{point}{exponent}")
}

/// Whether `byte` can be part of an identifier.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The value, the length, and whether it is written as a float.
fn decimal(text: &[u8]) -> Option<(f64, usize, bool)> {
    let whole = digits_end(text, 0, 10);
    let mut end = match text[whole..] {
        [b'.', b'0'..=b'9', ..] => digits_end(text, whole + 1, 10),
        _ if whole == 0 => return None,
        // `1.f` and `1.e3` are floats, but `1..2` and `1.max(2)` start with an integer.
        [b'.', b'e' | b'E', b'-' | b'+' | b'0'..=b'9', ..] => whole + 1,
        [b'.', b'f' | b'F', next, ..] if !is_word(next) => whole + 1,
        [b'.', next, ..] if next == b'.' || is_word(next) => whole,
        [b'.', ..] => whole + 1,
        _ => whole,
    };
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => end = digits_end(text, end + 1, 10),
        [b'e' | b'E', b'-' | b'+', b'0'..=b'9', ..] => end = digits_end(text, end + 2, 10),
        _ => {}
    }
    Some((bare(&text[..end]).parse().ok()?, end, end > whole))
}

/// The end of the digits at `start`, with the separators between them.
fn digits_end(text: &[u8], start: usize, radix: u32) -> usize {
    let digit = |at: usize| text.get(at).is_some_and(|&byte| char::from(byte).is_digit(radix));
    let mut end = start;
    while digit(end) || (end > start && matches!(text.get(end), Some(b'_' | b'\'')) && digit(end + 1)) {
        end += 1;
    }
    end
}

fn bare(text: &[u8]) -> String {
    text.iter().filter(|byte| !matches!(byte, b'_' | b'\'')).map(|&byte| char::from(byte)).collect()
}
