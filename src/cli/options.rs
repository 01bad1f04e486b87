//! The options that several subcommands share, made from their declarations.

use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::interface::{Declaration, Form, Group, OPTIONS, Request, Value};
use crate::{Error, Interface, Options, Result, Target};

/// How to read a net.
pub type NetOptions = Declared<false>;
/// How to read a net and write it.
pub type ConvertOptions = Declared<true>;

#[derive(Clone)]
pub struct Declared<const WRITES: bool> {
    pub request: Request,
    options: Options,
}

impl<const WRITES: bool> Declared<WRITES> {
    fn declarations() -> impl Iterator<Item = &'static Declaration> {
        OPTIONS.iter().filter(|option| WRITES || option.group != Group::Output)
    }

    /// Fails unless the options make sense together.
    pub fn check(&self) -> Result<()> {
        self.request.checked_options(Interface::Command).map(drop)
    }
}

impl<const WRITES: bool> From<Declared<WRITES>> for Options {
    fn from(declared: Declared<WRITES>) -> Self {
        declared.options
    }
}

impl<const WRITES: bool> Args for Declared<WRITES> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::declarations().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const WRITES: bool> FromArgMatches for Declared<WRITES> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut request = Request::default();
        for option in Self::declarations() {
            if option.form() != Form::Switch {
                let values = matches.get_many::<Value>(option.name).into_iter().flatten();
                values.for_each(|value| request.add(option, value.clone()));
            } else if matches.get_flag(option.name) {
                request.add(option, Value::Switch(true));
            }
        }
        let options = request.options(Interface::Command);
        Ok(Self { request, options: options.map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, error))? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn argument(option: &'static Declaration) -> Arg {
    let help = match option.default_text() {
        Some(default) => format!("{} [default: {default}]", option.help),
        None => option.help.to_owned(),
    };
    let argument = Arg::new(option.name).long(option.name).help(help).help_heading(option.group.heading());
    let form = option.form();
    if form == Form::Switch {
        return argument.action(ArgAction::SetTrue);
    }
    let argument = argument
        .action(ArgAction::Append)
        .value_name(option.placeholder)
        .allow_negative_numbers(form == Form::Number)
        .allow_hyphen_values(matches!(form, Form::Array | Form::Factors));
    match form {
        Form::Choice(words) => {
            let parser = PossibleValuesParser::new(words).map(|word| Value::Text(word.to_lowercase()));
            argument.ignore_case(true).value_parser(parser)
        }
        _ => argument.value_parser(|text: &str| alone(option, text).map(|_| Value::Text(text.to_owned()))),
    }
}

/// The options that result from this one alone.
fn alone(option: &Declaration, text: &str) -> Result<Options> {
    let mut options = Options::default();
    option.apply(&Value::Text(text.to_owned()), Path::new(""), &mut options)?;
    Ok(options)
}

pub fn pass_name(name: &str) -> Result<String> {
    crate::passes::select(&[name]).map(|_| name.to_owned())
}

/// For the subcommands that have a tolerance but do not convert.
pub fn tolerance(text: &str) -> Result<f64> {
    let option = Declaration::find("tolerance").ok_or_else(|| Error::new("there is no such option"))?;
    Ok(alone(option, text)?.tolerance.unwrap_or_default())
}

/// For `rewrite`, which takes few of a conversion's options.
pub fn target() -> impl TypedValueParser<Value = Target> {
    let option = Declaration::find("target");
    let words = match option.map(Declaration::form) {
        Some(Form::Choice(words)) => words,
        _ => Vec::new(),
    };
    PossibleValuesParser::new(words).try_map(move |word| {
        let target = option.and_then(|option| alone(option, &word).ok()?.target);
        target.ok_or_else(|| Error::new("there is no such target"))
    })
}
