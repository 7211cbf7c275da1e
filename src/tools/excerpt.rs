//! Cutting text short without showing part of a secret, which the gate would not recognise.

use crate::secret::Secrets;

/// The most text in one result.
pub const PAGE_BYTES: usize = 48_000;

/// Masks text whose end was never read, and drops the tail in which a secret may have begun.
pub fn mask_unfinished(text: String, secrets: &Secrets) -> String {
    let mut text = secrets.mask(text);
    // A character cut in two has been read as a replacement character.
    let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    text.truncate(whole.len() - secrets.unfinished(whole));
    text
}

/// About `length` bytes from `start`, in whole characters. The text must be masked already.
pub fn window(text: &str, start: usize, length: usize) -> &str {
    &text[text.floor_char_boundary(start)..text.floor_char_boundary(start.saturating_add(length))]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    #[test]
    fn no_cut_leaves_the_start_of_a_secret() {
        let (secrets, key) = (Secrets::default(), "KEY-ééé-0123456789-abcdef");
        secrets.add(&Secret::new(key));
        let text = format!("{key} and {key} and {key}, with plenty of plain text after them");
        let cut = |at| mask_unfinished(String::from_utf8_lossy(&text.as_bytes()[..at]).into(), &secrets);

        assert!((0..text.len()).all(|at| !cut(at).contains('K')));
        assert!(cut(text.len()).starts_with("[secret] and [secret] and [secret]"));
    }
}
