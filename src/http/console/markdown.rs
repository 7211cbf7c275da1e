//! Turns a model's Markdown into HTML that can run nothing and load nothing.

use std::collections::HashSet;
use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};

/// Past either limit, the text is shown as it was written. An HTML parser's time grows with the square of the depth.
const LONGEST: usize = 1 << 20;
const DEEPEST: i32 = 32;

const TAGS: &str = "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";

static SANITISER: LazyLock<Builder> = LazyLock::new(|| {
    let mut sanitiser = Builder::empty();
    sanitiser
        .tags(TAGS.split(' ').collect())
        .generic_attributes(HashSet::new())
        .tag_attributes([("a", ["href"].into()), ("ol", ["start"].into())].into())
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank");
    sanitiser
});

pub fn to_html(text: &str) -> String {
    let mut rendered = String::new();
    html::push_html(&mut rendered, parse(text).unwrap_or_else(|| verbatim(text)).into_iter());
    SANITISER.clean(&rendered).to_string()
}

fn parse(text: &str) -> Option<Vec<Event<'_>>> {
    if text.len() > LONGEST {
        return None;
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut depth = 0;
    let events = Parser::new_ext(text, options).map(|event| {
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        (depth <= DEEPEST).then(|| disarm(event))
    });
    events.collect()
}

fn verbatim(text: &str) -> Vec<Event<'_>> {
    vec![Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)), Event::Text(text.into()), Event::End(TagEnd::CodeBlock)]
}

/// HTML is shown as the text that it is, and an image as a link to it.
fn disarm(event: Event) -> Event {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
        event => event,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_is_kept_and_html_is_text() {
        assert_eq!(
            to_html("**Use** `a<b` or Vec<T>"),
            "<p><strong>Use</strong> <code>a&lt;b</code> or Vec&lt;T&gt;</p>\n"
        );
        assert_eq!(to_html("<script>go()</script>"), "<pre><code>&lt;script&gt;go()&lt;/script&gt;</code></pre>\n");
    }

    #[test]
    fn an_image_is_a_link_and_only_web_links_lead_anywhere() {
        assert!(
            to_html("![chart](https://example.test/a.png)").starts_with("<p><a href=\"https://example.test/a.png\"")
        );
        for target in
            ["javascript:go()", "JaVa&#83;cript:go()", "data:text/html,x", "/v1/me", "#/sign-in/x", "//example.test"]
        {
            assert!(!to_html(&format!("[here]({target})")).contains("href"), "{target}");
        }
    }

    #[test]
    fn deep_nesting_is_shown_as_written() {
        let html = to_html(&format!("{} deep", ">".repeat(50_000)));
        assert!(html.starts_with("<pre><code>&gt;&gt;") && html.ends_with(" deep</code></pre>\n"));
    }

    const PIECES: &[&str] = &[
        "<img src=x onerror=go()>",
        "<svg>",
        "</code>",
        "<!--",
        "![",
        "[",
        "](",
        "https://example.test",
        ")",
        "\"",
        "`",
        "```",
        "\n",
        "\n\n",
        "|",
        "|-|",
        "> ",
        "- [x] ",
        "&lt;",
        "*",
        "\0",
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_listed_tags_come_out(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..30)) {
            for tag in to_html(&pieces.concat()).split('<').skip(1) {
                let name = tag.trim_start_matches('/').split([' ', '>']).next().unwrap();
                prop_assert!(TAGS.split(' ').any(|known| known == name), "{tag}");
            }
        }
    }
}
