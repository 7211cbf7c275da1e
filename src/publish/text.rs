//! The words of a commit and a pull request: cut to what GitHub takes, and free of secrets.

use crate::error::{Code, Result};
use crate::records::{NewPublication, PullRequestText};
use crate::secret::Secrets;

const MOST_BYTES: usize = 1 << 20;
const LONGEST_TITLE: usize = 256;
const LONGEST_BODY: usize = 65_536;

pub fn tidy(PullRequestText { title, body }: PullRequestText, secrets: &Secrets) -> Result<PullRequestText> {
    let size: usize = title.iter().chain(&body).map(String::len).sum();
    if size > MOST_BYTES {
        let detail = format!("the title and body have {size} bytes, and the limit is {MOST_BYTES}");
        return Err(Code::PayloadTooLarge.because(detail).hint("Send less."));
    }
    let title = title.map(|title| {
        let title = secrets.mask(title);
        let words = title.split(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
        shorten(words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), LONGEST_TITLE)
    });
    if title.as_ref().is_some_and(String::is_empty) {
        return Err(Code::InvalidRequest.because("`title` is empty"));
    }
    Ok(PullRequestText { title, body: body.map(|body| shorten(secrets.mask(body.replace('\0', "")), LONGEST_BODY)) })
}

pub fn tidy_request(
    NewPublication { title, body, account }: NewPublication,
    secrets: &Secrets,
) -> Result<NewPublication> {
    let PullRequestText { title, body } = tidy(PullRequestText { title: Some(title), body }, secrets)?;
    Ok(NewPublication { title: title.unwrap_or_default(), body, account })
}

fn shorten(text: String, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_title_becomes_one_line_that_github_takes(title in "x(?s:.){0,400}") {
            let text = PullRequestText { title: Some(title), body: None };
            let title = tidy(text, &Secrets::default()).unwrap().title.unwrap();
            prop_assert!(title.starts_with('x') && title.chars().count() <= LONGEST_TITLE && !title.contains(char::is_control));
        }
    }
}
