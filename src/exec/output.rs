//! A command's unread output, in bounded memory: its start and its end, masked before anything is cut.

use std::mem::take;

use crate::secret::Secrets;

const HEAD_BYTES: usize = 8 << 10;
/// Larger, since a build or a test run ends with its verdict.
const TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Output {
    secrets: Secrets,
    /// The first bytes of a character.
    undecoded: Vec<u8>,
    /// Text that the next bytes may turn into a secret.
    withheld: String,
    head: String,
    omitted: usize,
    tail: String,
}

impl Output {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let mut bytes = [&take(&mut self.undecoded), bytes].concat();
        let is_unfinished =
            |&start: &usize| str::from_utf8(&bytes[start..]).is_err_and(|error| error.error_len().is_none());
        if let Some(start) = (bytes.len().saturating_sub(3)..bytes.len()).rfind(is_unfinished) {
            self.undecoded = bytes.split_off(start);
        }
        let mut text = self.secrets.mask(take(&mut self.withheld) + &String::from_utf8_lossy(&bytes));
        self.withheld = text.split_off(text.len() - self.secrets.unfinished(&text));
        self.keep(&text);
    }

    /// No more is coming.
    pub fn close(&mut self) {
        let rest = take(&mut self.withheld) + &String::from_utf8_lossy(&take(&mut self.undecoded));
        self.keep(&rest);
    }

    /// What has arrived since the last time.
    pub fn take(&mut self) -> String {
        let gap = match take(&mut self.omitted) {
            0 => String::new(),
            bytes => format!("\n[{bytes} bytes left out. To see them, filter the output or send it to a file.]\n"),
        };
        (take(&mut self.head) + &gap + &take(&mut self.tail)).replace('\0', "\u{fffd}")
    }

    fn keep(&mut self, text: &str) {
        let room = if self.tail.is_empty() { HEAD_BYTES - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL_BYTES));
        self.tail.drain(..excess);
        self.omitted += excess;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::secret::Secret;

    const SECRET: &str = "QWERTYUIOP-ZXCVNM-QW";

    fn output() -> Output {
        let secrets = Secrets::default();
        secrets.add(&Secret::new(SECRET));
        Output::new(secrets)
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_is_the_same_however_it_is_split_and_polled(
            parts in prop::collection::vec(prop::sample::select(vec![SECRET, "QWE", "é", "🦀", "a\n"]), 0..12),
            size in 1..30_usize,
        ) {
            let (text, mut output, mut seen) = (parts.concat(), output(), String::new());
            for chunk in text.as_bytes().chunks(size) {
                output.push(chunk);
                seen += &output.take();
            }
            output.close();
            prop_assert_eq!(seen + &output.take(), text.replace(SECRET, "[secret]"));
        }

        #[test]
        fn a_cut_shows_no_part_of_a_secret(before in 0..40_usize, after in 0..40_usize) {
            let mut output = output();
            let filler = |bytes: usize| "é".repeat(bytes / 2);
            for part in [&filler(HEAD_BYTES - before), SECRET, &filler(999), SECRET, &filler(TAIL_BYTES - after)] {
                output.push(part.as_bytes());
            }
            let text = output.take();
            prop_assert!(text.contains("bytes left out") && text.len() < HEAD_BYTES + TAIL_BYTES + 100);
            prop_assert!(!text.contains(['Q', 'W']));
        }

        #[test]
        fn any_bytes_read_as_their_lossy_text(bytes: Vec<u8>, size in 1..6_usize) {
            let mut output = output();
            bytes.chunks(size).for_each(|chunk| output.push(chunk));
            output.close();
            prop_assert_eq!(output.take(), String::from_utf8_lossy(&bytes).replace('\0', "\u{fffd}"));
        }
    }
}
