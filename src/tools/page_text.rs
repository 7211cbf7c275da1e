//! Turns a web page's bytes into text that a model can read.

use encoding_rs::{Encoding, UTF_8};
use html2text::{Element, Handle};

use super::ToolError;
use super::blocking::Stop;

const WIDTH: usize = 2000;
const DEEPEST: usize = 256;
const UNREAD: [&str; 5] = ["script", "style", "svg", "nav", "template"];
/// A parser copies each of these that is left open into every later paragraph, which can take quadratic memory.
const STYLING: [&str; 13] =
    ["b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Html,
    Plain,
}

/// `content_type` is in lower case, and empty if the server gave none.
pub fn decode(body: &[u8], content_type: &str) -> Result<(String, Kind), ToolError> {
    let start = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let is_html = media_type.contains("html") || media_type.is_empty() && start.contains("<html");
    let encoding = charset(content_type).or_else(|| charset(&start).filter(|_| is_html).map(Encoding::output_encoding));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if text.contains('\0') || media_type == "application/pdf" {
        return Err(format!("The response is binary ({media_type}). Only text can be fetched.").into());
    }
    Ok((text.into_owned(), if is_html { Kind::Html } else { Kind::Plain }))
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let (_, label) = text.split_once("charset=")?;
    Encoding::for_label(label.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

pub fn render(html: &str, stop: &Stop) -> Result<String, ToolError> {
    let unreadable = |error| format!("The page cannot be turned into text: {error}. Try another page.");
    let config = html2text::config::plain().raw_mode(true).no_link_wrapping().allow_width_overflow();
    let dom = config.parse_html(stop.watch(without_styling(html).as_bytes())).map_err(unreadable)?;
    prune(&dom.document, 0)?;
    Ok(config.dom_to_render_tree(&dom).and_then(|tree| config.render_to_string(tree, WIDTH)).map_err(unreadable)?)
}

fn without_styling(html: &str) -> String {
    let mut pieces = html.split_inclusive('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (slash, tag) = piece.split_at(usize::from(piece.starts_with('/')));
        let (name, rest) = tag.split_at(tag.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(tag.len()));
        let is_styling = STYLING.iter().any(|styling| name.eq_ignore_ascii_case(styling));
        plain.extend([slash, if is_styling { "span" } else { name }, rest]);
    }
    plain
}

fn prune(node: &Handle, depth: usize) -> Result<(), ToolError> {
    if depth > DEEPEST {
        return Err("The page is nested too deeply to read. Try another page.".into());
    }
    let mut children = node.children.borrow_mut();
    children.retain(|child| !matches!(&child.data, Element { name, .. } if UNREAD.contains(&&*name.local)));
    children.iter().try_for_each(|child| prune(child, depth + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_comes_from_the_mark_the_header_or_the_page() {
        let text = |body: &[u8], content_type| decode(body, content_type).unwrap().0;
        assert_eq!(text(b"\xff\xfe\xe9\0", "text/plain; charset=utf-8"), "é");
        assert_eq!(text(b"\xe9", "text/plain; charset=\"iso-8859-1\""), "é");
        assert!(text(b"<meta charset=windows-1251>\xe9", "text/html").ends_with('й'));
    }

    #[test]
    fn tangled_markup_stays_cheap() {
        let unclosed: String = (0..100).map(|n| format!("<b id={n}>")).collect();
        let text = render(&format!("<p>{unclosed}{}", "<p>x".repeat(2000)), &Stop::default()).unwrap();
        assert_eq!(text.split_whitespace().collect::<String>(), "x".repeat(2000));
        assert!(render(&"<ul><li>".repeat(500), &Stop::default()).unwrap_err().0.contains("too deeply"));
        assert_eq!(render("<table><td colspan=1000000000>x", &Stop::default()).unwrap().trim(), "x");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_follows_a_paragraph_leaves_it_readable(
            rest in crate::mutated([
                "<table><tr><td colspan=2 rowspan=0>a<td><ol start=-9><li><b>é</table><pre>\t<a href=x>y",
                "<meta charset='latin1'><script>1<2</script><blockquote><dl><dt><img alt=z src=x><sup>2",
            ]),
            content_type in crate::mutated(["text/html; charset=\"utf-8\"", ""]),
        ) {
            let page = format!("<html><p>first</p>{rest}");
            assert!(render(&page, &Stop::default()).unwrap().contains("first"));
            match decode(page.as_bytes(), &content_type) {
                Ok((text, _)) => assert!(text.starts_with("<html><p>first")),
                Err(_) => assert!(rest.contains('\0')),
            }
        }
    }
}
