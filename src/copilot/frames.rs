//! The runtime's wire format: JSON-RPC in `Content-Length` frames.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use memchr::memmem;
use serde::de::DeserializeOwned;
use tokio_util::codec::Decoder;

const LONGEST_HEADER: usize = 1024;
const LARGEST_FRAME: usize = 256 << 20;

pub fn encode(body: &serde_json::Value) -> Vec<u8> {
    let body = body.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

pub struct Frames;

impl Decoder for Frames {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let malformed = || io::Error::other("the runtime's output is not a JSON-RPC frame");
        let Some(end) = memmem::find(&buffer[..buffer.len().min(LONGEST_HEADER)], b"\r\n\r\n") else {
            return if buffer.len() < LONGEST_HEADER { Ok(None) } else { Err(malformed()) };
        };
        let header = String::from_utf8_lossy(&buffer[..end]);
        let length = header.lines().find_map(|line| line.strip_prefix("Content-Length:")?.trim().parse::<usize>().ok());
        let length = length.filter(|length| *length <= LARGEST_FRAME).ok_or_else(malformed)?;
        let start = end + 4;
        if buffer.len() < start + length {
            buffer.reserve(start + length - buffer.len());
            return Ok(None);
        }
        buffer.advance(start);
        Ok(Some(buffer.split_to(length).freeze()))
    }
}

/// The string that follows `marker` near the start of a frame, found without parsing the frame.
pub fn peek<'a>(frame: &'a [u8], marker: &str) -> Option<&'a str> {
    let head = &frame[..frame.len().min(256)];
    let rest = &head[memmem::find(head, marker.as_bytes())? + marker.len()..];
    str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()
}

/// Parses JSON that may hold half of a surrogate pair, as the runtime's strings can.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&replace_lone_surrogates(json)))
}

fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let escaped_unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut at) = (json.to_vec(), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (escaped_unit(at), escaped_unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                repaired[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn output_that_is_not_a_frame_is_refused() {
        for output in
            ["x".repeat(LONGEST_HEADER), "Usage: copilot\r\n\r\n".into(), "Content-Length: 99999999999\r\n\r\n".into()]
        {
            assert!(Frames.decode(&mut output.as_str().into()).is_err(), "{output}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn frames_survive_any_split(texts in prop::collection::vec(any::<String>(), 0..5), split in 1..40_usize) {
            let wire: Vec<u8> = texts.iter().flat_map(|text| encode(&text.as_str().into())).collect();
            let (mut buffer, mut decoded) = (BytesMut::new(), Vec::<String>::new());
            for piece in wire.chunks(split) {
                buffer.extend_from_slice(piece);
                while let Some(frame) = Frames.decode(&mut buffer).unwrap() {
                    decoded.push(parse(&frame).unwrap());
                }
            }
            assert_eq!(decoded, texts);
        }

        #[test]
        fn any_utf16_parses_as_its_lossy_text(units in prop::collection::vec(prop_oneof![0xD7FE..0xE002_u16, 0x20..0x80_u16], 0..12)) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            let text: String = parse(format!(r#""\\ud800{escaped}""#).as_bytes()).unwrap();
            assert_eq!(text, format!("\\ud800{}", String::from_utf16_lossy(&units)));
        }

        #[test]
        fn damaged_output_reads_the_same_however_it_is_split(
            wire in crate::mutated(["Content-Length: 9\r\n\r\n{\"a\":\"\\\"}A: b\r\nContent-Length: 8\r\n\r\n\"\\ud800\""]),
            split in 1..9_usize,
        ) {
            let read = |size| {
                let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
                for piece in wire.as_bytes().chunks(size) {
                    buffer.extend_from_slice(piece);
                    while let Some(frame) = Frames.decode(&mut buffer).ok()? {
                        assert!(peek(&frame, "\"a\":\"").is_none_or(|text| !text.contains('"')));
                        frames.push((parse::<serde_json::Value>(&frame).ok(), frame));
                    }
                }
                Some(frames)
            };
            assert_eq!(read(split), read(usize::MAX));
        }
    }
}
