//! Finds what JSON5 allows and a tree of values would hide: a key given twice, and a number that is not one.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Keeps every later walk of the tree within the stack.
const DEEPEST: usize = 64;

pub(super) fn check(text: &str) -> Result<(), json5::Error> {
    Place { key: String::new(), depth: 0 }.deserialize(&mut json5::Deserializer::from_str(text))
}

struct Place {
    key: String,
    depth: usize,
}

impl Place {
    fn within(&self, step: fmt::Arguments) -> Self {
        Self { key: format!("{}{step}", self.key), depth: self.depth + 1 }
    }

    fn require<E: Error>(&self, holds: bool, why: &str) -> Result<(), E> {
        holds.then_some(()).ok_or_else(|| E::custom(format!("`{}` {why}", self.key.trim_start_matches('.'))))
    }
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.require(self.depth <= DEEPEST, "is nested too deeply")?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?))*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Place {
    type Value = ();

    accept!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.require(number.is_finite(), "is not a finite number")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while items.next_element_seed(self.within(format_args!("[{index}]")))?.is_some() {
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(name) = fields.next_key::<String>()? {
            let field = self.within(format_args!(".{name}"));
            field.require(seen.insert(name), "is given twice")?;
            fields.next_value_seed(field)?;
        }
        Ok(())
    }
}
