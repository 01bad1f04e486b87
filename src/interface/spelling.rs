//! Messages are written in the command's spelling. This spells the options in them anew for Python and for Rust.

use super::mentions::{Mention, mentions};
use super::setting::Form;
use super::table::Declaration;
use crate::words::join;
use crate::{Error, Interface, Result, Summary, Verification};

/// Options of single subcommands that advice mentions, each with its form and what stands for it in Rust.
/// In Python they are keywords of the same name.
const ARGUMENTS: [(&str, Form, &str); 3] =
    [("feed", Form::Pairs, "feeds"), ("expect", Form::Array, "expect"), ("blobs", Form::Names, "blobs")];

fn form_of(name: &str) -> Option<Form> {
    let argument = ARGUMENTS.into_iter().find(|(argument, ..)| *argument == name);
    Declaration::find(name).map(Declaration::form).or(argument.map(|(_, form, _)| form))
}

impl Interface {
    /// A message in the command's spelling, with its options as this interface spells them.
    pub fn spell(self, message: &str) -> String {
        let mut spelt = String::new();
        let mut done = 0;
        let mut follows_value = false;
        for mention in mentions(message, form_of) {
            let gap = &message[done..mention.span.start];
            // Options in a row are arguments in a row.
            let is_in_row = follows_value && gap == " " && self != Self::Command;
            spelt += if is_in_row { ", " } else { gap };
            let is_label = mention.span.start == 0 && message[mention.span.end..].starts_with(':');
            spelt += &match self {
                Self::Command => message[mention.span.clone()].to_owned(),
                Self::Python => python(&mention, is_label),
                Self::Rust => rust(&mention),
            };
            follows_value = mention.value.is_some() || form_of(mention.name) == Some(Form::Switch);
            done = mention.span.end;
        }
        spelt + &message[done..]
    }

    /// Spells each cause and remedy. Paths, layer names and excerpts stay as they are.
    pub fn spell_error(self, error: Error) -> Error {
        error.each(|problem| {
            problem.cause = self.spell(&problem.cause);
            problem.remedy = problem.remedy.as_deref().map(|remedy| self.spell(remedy));
        })
    }

    /// Spells the error, or the reasons for what was not compared.
    pub(crate) fn spell_verification(self, outcome: Result<Verification>) -> Result<Verification> {
        let mut verification = outcome.map_err(|error| self.spell_error(error))?;
        verification.not_compared.iter_mut().for_each(|omission| omission.reason = self.spell(&omission.reason));
        Ok(verification)
    }

    /// Spells its notes.
    pub(crate) fn spell_summary(self, mut summary: Summary) -> Summary {
        summary.notes.iter_mut().for_each(|note| *note = self.spell(note));
        summary
    }
}

/// A string literal of either language.
fn literal(text: &str) -> String {
    let text = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text);
    serde_json::Value::from(text).to_string()
}

fn is_number(text: &str) -> bool {
    text.split('/').all(|part| part.parse::<f64>().is_ok_and(f64::is_finite))
}

/// A label is the option that a message is about, with a colon after it.
fn python(Mention { name, value, span }: &Mention, is_label: bool) -> String {
    let keyword = name.replace('-', "_");
    match (form_of(name), value) {
        (Some(Form::Switch), _) if !is_label => format!("{keyword}=True"),
        (Some(form), Some(value)) => format!("{keyword}={}", python_value(&form, value)),
        _ if span.start == 0 => keyword,
        _ => format!("{keyword}=…"),
    }
}

fn python_value(form: &Form, value: &str) -> String {
    let items: Vec<&str> = value.split(',').collect();
    match form {
        Form::Number | Form::Factors | Form::Array if is_number(value) => value.to_owned(),
        Form::Factors | Form::Array if items.iter().all(|item| is_number(item)) => format!("[{}]", items.join(", ")),
        Form::Names => format!("[{}]", join(items.into_iter().map(literal), ", ")),
        Form::Shapes => match value.rsplit_once('=') {
            Some((name, sizes)) => format!("{{{}: {}}}", literal(name), python_shape(sizes)),
            None => python_shape(value),
        },
        Form::Pairs | Form::Weights => {
            let (key, value) = value.split_once('=').unwrap_or((value, ""));
            format!("{{{}: {}}}", literal(key), literal(value))
        }
        _ => literal(value),
    }
}

fn python_shape(sizes: &str) -> String {
    // These stand for numbers that the user must fill in. In quotes they would name dynamic axes.
    let is_blank = |size: &str| ["SIZES", "SIZE", "HEIGHT", "WIDTH", "…"].contains(&size);
    if is_blank(sizes) {
        return sizes.to_owned();
    }
    let spell = |size: &str| if is_number(size) || is_blank(size) { size.to_owned() } else { literal(size) };
    let comma = if sizes.contains(',') { "" } else { "," };
    format!("({}{comma})", join(sizes.split(',').map(spell), ", "))
}

fn rust(Mention { name, value, .. }: &Mention) -> String {
    let Some(option) = Declaration::find(name) else {
        let field = ARGUMENTS.iter().find(|(argument, ..)| argument == name).map_or(*name, |(.., field)| field);
        return format!("`{field}`{}", value.map(|value| format!(" ({value})")).unwrap_or_default());
    };
    let field = option.field.path;
    match (option.form(), value) {
        (Form::Switch, _) => format!("options.{field} = {}", !option.is_negative()),
        (form, Some(value)) => format!("options.{field} = {}", rust_value(name, &form, value)),
        (_, None) => format!("options.{field}"),
    }
}

fn rust_value(name: &str, form: &Form, value: &str) -> String {
    let float = |number: &str| number.parse::<f64>().map_or(number.to_owned(), |number| format!("{number:?}"));
    let owned = |text: &str| format!("{}.into()", literal(text));
    let variant = || value[..1].to_uppercase() + &value[1..];
    match (form, name) {
        (Form::Number, "tolerance") => format!("Some({})", float(value)),
        (Form::Number, "proposal-nms-threshold" | "proposal-min-size") => float(value),
        (Form::Choice(_), "dialect") => format!("Some(Dialect::{})", variant()),
        (Form::Choice(_), "phase") => format!("Phase::{}", variant()),
        (Form::Choice(_), "input-layout") => format!("Layout::{}", variant()),
        (Form::Choice(_), "input-type") => format!("InputType::{}", variant()),
        (Form::Factors, _) => format!("vec![{}]", join(value.split(',').map(float), ", ")),
        (Form::Array, _) => format!("Some({}.parse()?)", literal(value)),
        (Form::Names, "passes") => format!("Some(vec![{}])", join(value.split(',').map(owned), ", ")),
        (Form::Names, _) => format!("vec![{}]", join(value.split(',').map(owned), ", ")),
        (Form::Pairs, _) => format!("vec![({})]", join(value.splitn(2, '=').map(owned), ", ")),
        (Form::Shapes | Form::Weights, _) => format!("vec![{}.parse()?]", literal(value)),
        _ => value.to_owned(),
    }
}
