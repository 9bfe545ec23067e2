//! Strict reading of JSON request bodies.

use serde_json::{Map, Value};

use super::Labels;

/// What is wrong with a request. Each cloud turns it into its vendor's error.
#[derive(Debug)]
pub struct Invalid {
    /// Empty when the body as a whole is at fault.
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: &str, problem: impl Into<String>) -> Invalid {
        Invalid { field: field.to_owned(), problem: problem.into() }
    }

    /// Refuses the field unless the condition holds.
    pub fn unless(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
        if holds { Ok(()) } else { Err(Invalid::new(field, problem)) }
    }
}

impl From<Invalid> for String {
    fn from(invalid: Invalid) -> String {
        format!("{} {}", invalid.field, invalid.problem).trim_start().to_owned()
    }
}

/// A JSON object. A `null` member counts as absent.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// An object with any members.
    pub fn open(value: &'a Value) -> Result<Fields<'a>, Invalid> {
        Fields::read(value).ok_or_else(|| Invalid::new("", "the body must be a JSON object"))
    }

    /// An object whose members are all among `known`, names separated by spaces.
    pub fn of(value: &'a Value, known: &str) -> Result<Fields<'a>, Invalid> {
        Fields::open(value)?.only(known)
    }

    /// Refuses a member that is not among `known`, names separated by spaces.
    pub fn only(self, known: &str) -> Result<Fields<'a>, Invalid> {
        match self.0.keys().find(|key| !known.split_whitespace().any(|name| name == *key)) {
            Some(key) => Err(Invalid::new(key, "is not a known field")),
            None => Ok(self),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    pub fn optional<T: Field<'a>>(&self, name: &str) -> Result<Option<T>, Invalid> {
        let wrong_type = || Invalid::new(name, format!("must be {}", T::expected()));
        let value = self.0.get(name).filter(|value| !value.is_null());
        value.map(|value| T::read(value).ok_or_else(wrong_type)).transpose()
    }

    pub fn required<T: Field<'a>>(&self, name: &str) -> Result<T, Invalid> {
        self.optional(name)?.ok_or_else(|| Invalid::new(name, "is required"))
    }

    /// The member, or its type's empty value.
    pub fn or_default<T: Field<'a> + Default>(&self, name: &str) -> Result<T, Invalid> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    /// A nested object whose members are all among `known`.
    pub fn object(&self, name: &str, known: &str) -> Result<Option<Fields<'a>>, Invalid> {
        self.optional::<Fields>(name)?.map(|fields| fields.only(known)).transpose()
    }

    /// A list, empty if absent, of objects whose members are all among `known`.
    pub fn objects(&self, name: &str, known: &str) -> Result<Vec<Fields<'a>>, Invalid> {
        self.or_default::<Vec<Fields>>(name)?.into_iter().map(|item| item.only(known)).collect()
    }

    /// One of `choices`, separated by spaces. An absent member is `default`, if there is one.
    pub fn choice(
        &self,
        name: &str,
        choices: &'static str,
        default: Option<&'static str>,
    ) -> Result<&'static str, Invalid> {
        let Some(given) = self.optional::<&str>(name)? else {
            return default.ok_or_else(|| Invalid::new(name, "is required"));
        };
        let choice = choices.split(' ').find(|choice| *choice == given);
        choice.ok_or_else(|| {
            Invalid::new(name, format!("must be one of {}", choices.replace(' ', ", ")))
        })
    }
}

/// A type that a member can be read as.
pub trait Field<'a>: Sized {
    fn expected() -> String;
    fn read(value: &'a Value) -> Option<Self>;
}

macro_rules! field {
    ($type:ty, $expected:literal, |$value:ident| $read:expr) => {
        impl<'a> Field<'a> for $type {
            fn expected() -> String {
                $expected.to_owned()
            }

            fn read($value: &'a Value) -> Option<Self> {
                $read
            }
        }
    };
}

field!(&'a Value, "a value", |value| Some(value));
field!(&'a str, "a string", |value| value.as_str());
field!(String, "a string", |value| value.as_str().map(str::to_owned));
field!(bool, "a boolean", |value| value.as_bool());
field!(u64, "a whole number", |value| value.as_u64());
field!(usize, "a whole number", |value| value.as_u64()?.try_into().ok());
field!(u16, "a whole number up to 65535", |value| value.as_u64()?.try_into().ok());
field!(Fields<'a>, "an object", |value| value.as_object().map(Fields));
field!(Labels, "an object of strings", |value| {
    let members = value.as_object()?.iter();
    members.map(|(key, value)| Some((key.clone(), String::read(value)?))).collect()
});

impl<'a, T: Field<'a>> Field<'a> for Vec<T> {
    fn expected() -> String {
        format!("a list, each item {}", T::expected())
    }

    fn read(value: &'a Value) -> Option<Self> {
        value.as_array()?.iter().map(T::read).collect()
    }
}
