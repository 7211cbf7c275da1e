//! Lists the simple commands of a bash command line, and refuses any line that could do more than run them.
//!
//! tree-sitter's grammar is made for editors, and is more forgiving than bash. So only known forms pass, and every
//! byte is checked, inside words and between them: where the two could disagree, the line is refused.

use tree_sitter::{Decode, Node, Parser};

const LONGEST_LINE: usize = 4096;
const DEEPEST: usize = 64;

pub struct Command<'a> {
    pub text: &'a str,
    pub words: Vec<Word>,
}

#[derive(Debug, Default)]
pub struct Word {
    /// Its value, up to the first thing that the shell expands.
    known: String,
    expansion: Expansion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Expansion {
    #[default]
    None,
    /// File names, each of which starts with the known part.
    Pattern,
    /// Any number of any words.
    Anything,
}

impl Word {
    pub fn literal(&self) -> Option<&str> {
        (self.expansion == Expansion::None).then_some(&self.known)
    }

    /// Whether no program could take it, or what it expands to, for a flag.
    pub fn is_operand(&self) -> bool {
        !self.known.starts_with('-')
            && (self.expansion == Expansion::None || self.expansion == Expansion::Pattern && !self.known.is_empty())
    }

    fn push(&mut self, character: char) {
        if self.expansion == Expansion::None {
            self.known.push(character);
        }
    }

    fn expand(&mut self, expansion: Expansion) {
        self.expansion = self.expansion.max(expansion);
    }

    fn push_bare(&mut self, text: &str) -> Option<()> {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => self.push(characters.next().filter(|escaped| *escaped != '\n')?),
                '*' | '?' | '[' | ']' => self.expand(Expansion::Pattern),
                '~' if self.known.is_empty() || self.known.ends_with(['=', ':']) => self.expand(Expansion::Pattern),
                _ if character.is_alphanumeric() || "-_./:=,+@%^~!".contains(character) => self.push(character),
                _ => return None,
            }
        }
        Some(())
    }

    /// Text between double quotation marks.
    fn push_quoted(&mut self, text: &str) -> Option<()> {
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '$' | '`' | '"' => return None,
                '\\' => match characters.next().filter(|escaped| *escaped != '\n')? {
                    escaped @ ('$' | '`' | '"' | '\\') => self.push(escaped),
                    other => ['\\', other].into_iter().for_each(|character| self.push(character)),
                },
                _ => self.push(character),
            }
        }
        Some(())
    }
}

/// The error is the part of the line that was refused.
type Checked<'a, T = ()> = Result<T, &'a str>;

pub fn commands(line: &str) -> Checked<'_, Vec<Command<'_>>> {
    if line.len() > LONGEST_LINE || line.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Err(line);
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the library");
    let mut read = |offset, _| line.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser
        .parse_custom_encoding::<Narrowed, _, _>(&mut read, None, None)
        .filter(|tree| !tree.root_node().has_error())
        .ok_or(line)?;
    let root = tree.root_node();
    if !is_blank(&line[..root.start_byte()]) || !is_blank(&line[root.end_byte()..]) {
        return Err(line);
    }
    let mut walk = Walk { line, commands: Vec::new() };
    walk.statement(root, 0)?;
    Ok(walk.commands)
}

/// UTF-8, with one letter standing for all that is not ASCII. The grammar's scanner gives characters to C's `isdigit`,
/// which crashes on a large one.
struct Narrowed;

impl Decode for Narrowed {
    fn decode(bytes: &[u8]) -> (i32, u32) {
        match bytes.first().copied().unwrap_or_default() {
            byte @ ..0x80 => (byte.into(), 1),
            lead => ('é' as i32, lead.leading_ones()),
        }
    }
}

fn is_blank(text: &str) -> bool {
    text.chars().all(|character| matches!(character, ' ' | '\t' | '\n'))
}

struct Walk<'a> {
    line: &'a str,
    commands: Vec<Command<'a>>,
}

impl<'a> Walk<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.line[node.byte_range()]
    }

    /// A node's children, if `fits` accepts the text before each, and nothing but blanks follows the last.
    fn children<'t>(&self, node: Node<'t>, fits: impl Fn(&str, Node) -> bool) -> Checked<'a, Vec<Node<'t>>> {
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let mut end = node.start_byte();
        for child in &children {
            if !self.line.get(end..child.start_byte()).is_some_and(|gap| is_blank(gap) && fits(gap, *child)) {
                return Err(self.text(node));
            }
            end = child.end_byte();
        }
        if is_blank(&self.line[end..node.end_byte()]) { Ok(children) } else { Err(self.text(node)) }
    }

    fn statement(&mut self, node: Node, depth: usize) -> Checked<'a> {
        let text = self.text(node);
        match node.kind() {
            // Two brackets start arithmetic, which can run commands.
            _ if depth > DEEPEST || text.starts_with("((") || text.starts_with("$((") => Err(text),
            "program" | "list" | "pipeline" | "subshell" | "command_substitution" | "process_substitution" => {
                self.children(node, |_, _| true)?.into_iter().try_for_each(|child| self.statement(child, depth + 1))
            }
            "redirected_statement" => {
                let children = self.children(node, |gap, _| !gap.contains('\n'))?;
                children.into_iter().try_for_each(|child| self.statement(child, depth + 1))
            }
            "command" => self.command(node, depth),
            "file_redirect" if is_harmless_redirection(text) => Ok(()),
            kind @ ("&&" | "||" | ";" | "|" | "|&" | "(" | ")" | "$(" | "<(") if text == kind => Ok(()),
            _ => Err(text),
        }
    }

    fn command(&mut self, node: Node, depth: usize) -> Checked<'a> {
        let is_apart = |gap: &str, child: Node| {
            !gap.contains('\n') && (!gap.is_empty() || child.start_byte() == node.start_byte())
        };
        let mut words = Vec::new();
        for child in self.children(node, is_apart)? {
            let mut word = Word::default();
            self.word(child, &mut word, depth + 1)?;
            words.push(word);
        }
        // Bash would read on, where tree-sitter has ended the word.
        if self.line[node.end_byte()..].starts_with(|next: char| !" \t\n;&|)<>".contains(next)) {
            return Err(self.text(node));
        }
        self.commands.push(Command { text: self.text(node), words });
        Ok(())
    }

    fn word(&mut self, node: Node, word: &mut Word, depth: usize) -> Checked<'a> {
        let text = self.text(node);
        match node.kind() {
            "word" | "number" => word.push_bare(text).ok_or(text),
            "raw_string" => {
                let inner = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
                inner.filter(|inner| !inner.contains('\'')).ok_or(text)?.chars().for_each(|c| word.push(c));
                Ok(())
            }
            "string" => self.string(node, word, depth),
            "command_name" | "concatenation" => {
                let parts = self.children(node, |gap, _| gap.is_empty())?;
                parts.into_iter().try_for_each(|part| self.word(part, word, depth + 1))
            }
            "simple_expansion" if text == "$?" || text.strip_prefix('$').is_some_and(is_name) => {
                word.expand(Expansion::Anything);
                Ok(())
            }
            "command_substitution" | "process_substitution" => {
                word.expand(Expansion::Anything);
                self.statement(node, depth + 1)
            }
            _ => Err(text),
        }
    }

    fn string(&mut self, node: Node, word: &mut Word, depth: usize) -> Checked<'a> {
        let text = self.text(node);
        if text.len() < 2 || !text.starts_with('"') || !text.ends_with('"') {
            return Err(text);
        }
        let mut start = node.start_byte() + 1;
        for part in node.named_children(&mut node.walk()).filter(|part| part.kind() != "string_content") {
            word.push_quoted(&self.line[start..part.start_byte()]).ok_or(text)?;
            self.word(part, word, depth + 1)?;
            start = part.end_byte();
        }
        let rest = self.line.get(start..node.end_byte() - 1).ok_or(text)?;
        // A last `$`, as in a regular expression, stands for itself.
        match rest.strip_suffix('$').filter(|before| !before.ends_with('\\')) {
            Some(before) => word.push_quoted(before).map(|()| word.push('$')).ok_or(text),
            None => word.push_quoted(rest).ok_or(text),
        }
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Joining the outputs, discarding one, or reading a plain file. Bash gives some names under `/dev` to the network.
fn is_harmless_redirection(text: &str) -> bool {
    if let Some(file) = text.strip_prefix('<') {
        let mut word = Word::default();
        return word.push_bare(file.trim_start_matches(' ')).is_some()
            && word.literal().is_some_and(|file| file == "/dev/null" || !file.starts_with("/dev/"));
    }
    let discards = |operator: &str| matches!(operator.trim_end_matches(' '), ">" | "1>" | "2>" | "&>");
    matches!(text, "2>&1" | "1>&2" | ">&2") || text.strip_suffix("/dev/null").is_some_and(discards)
}
