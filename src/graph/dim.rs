//! The size of an axis: a number, or a polynomial over sizes that are known only at run time.
//!
//! The form is canonical, so two sizes that compare equal are equal for every input. Numbers saturate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, ops};

/// A longer expression is replaced by an unknown, which keeps the work per node bounded.
const MAX_LENGTH: usize = 96;

/// A list of sizes from any mix of numbers and `Dim`s.
macro_rules! dims {
    ($($size:expr),* $(,)?) => { [$($crate::graph::Dim::from(&$size)),*] };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dim {
    Known(i64),
    Sum(Arc<Terms>),
}

/// Products of atoms, each sorted, with their coefficients. The empty product is the constant.
pub type Terms = BTreeMap<Vec<Atom>, i64>;

/// A quantity that is never negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// An input axis that the user named.
    Named(Arc<str>),
    /// Equal only to itself.
    Unknown(u64),
    /// Rounded down. The dividend is never negative, so ONNX's truncating `Div` computes it.
    Quotient(Dim, i64),
    /// The size or 0, whichever is greater.
    Positive(Dim),
}

impl Dim {
    pub fn named(name: &str) -> Self {
        Atom::Named(name.into()).into()
    }

    pub fn unknown() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Atom::Unknown(NEXT.fetch_add(1, Ordering::Relaxed)).into()
    }

    pub fn known(&self) -> Option<i64> {
        match self {
            Self::Known(size) => Some(*size),
            Self::Sum(_) => None,
        }
    }

    /// Whether it is neither a number nor the name of an axis.
    pub fn is_formula(&self) -> bool {
        match self.atoms().next() {
            Some(atom @ Atom::Named(_)) => *self != Self::from(atom.clone()),
            other => other.is_some(),
        }
    }

    pub fn all_known(dims: &[Dim]) -> Option<Vec<i64>> {
        dims.iter().map(Self::known).collect()
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Self {
        dims.into_iter().fold(Self::Known(1), |product, size| product * size)
    }

    pub fn terms(&self) -> Terms {
        match self {
            Self::Known(0) => Terms::new(),
            Self::Known(size) => Terms::from([(Vec::new(), *size)]),
            Self::Sum(terms) => Terms::clone(terms),
        }
    }

    fn from_terms(mut terms: Terms) -> Self {
        terms.retain(|_, coefficient| *coefficient != 0);
        if terms.keys().all(Vec::is_empty) {
            return Self::Known(terms.into_values().sum());
        }
        Self::Sum(Arc::new(terms))
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        let terms = if let Self::Sum(terms) = self { Some(terms.keys()) } else { None };
        terms.into_iter().flatten().flatten()
    }

    fn length(&self) -> usize {
        self.atoms().map(|atom| 1 + atom.inner().map_or(0, Self::length)).sum()
    }

    /// This size, or an unknown if it has grown too long to be worth following.
    pub fn bounded(self) -> Self {
        if self.length() > MAX_LENGTH { Self::unknown() } else { self }
    }

    /// Whether it is a function of the named input axes alone.
    pub fn is_determined(&self) -> bool {
        self.atoms().all(|atom| !matches!(atom, Atom::Unknown(_)) && atom.inner().is_none_or(Self::is_determined))
    }

    pub fn is_non_negative(&self) -> bool {
        match self {
            Self::Known(size) => *size >= 0,
            Self::Sum(terms) => terms.values().all(|&coefficient| coefficient > 0),
        }
    }

    /// Whether the two differ for every input.
    pub fn differs_from(&self, other: &Dim) -> bool {
        self != other && (self - other).known().is_some()
    }

    pub fn at_least(&self, other: impl Into<Dim>) -> Self {
        let other = other.into();
        (self - &other).positive() + other
    }

    pub fn at_most(&self, other: impl Into<Dim>) -> Self {
        let other = other.into();
        &other - (&other - self).positive()
    }

    fn positive(self) -> Self {
        match () {
            _ if self.is_non_negative() => self,
            _ if (&self * -1).is_non_negative() => Self::Known(0),
            _ => Atom::Positive(self).into(),
        }
    }

    /// Rounds down. `divisor` is positive.
    pub fn div_floor(&self, divisor: i64) -> Self {
        if let Self::Known(size) = self {
            return Self::Known(size.div_euclid(divisor));
        }
        let part = |of: fn(i64, i64) -> i64| self.terms().into_iter().map(move |(atoms, n)| (atoms, of(n, divisor)));
        let whole = Self::from_terms(part(i64::div_euclid).collect());
        let rest = Self::from_terms(part(i64::rem_euclid).collect());
        let terms = rest.terms();
        // ⌊(⌊p/a⌋ + q) / b⌋ = ⌊(p + a·q) / (a·b)⌋, so a chain of strides stays one quotient.
        for (atoms, coefficient) in &terms {
            if let ([atom @ Atom::Quotient(dividend, inner)], 1) = (&atoms[..], coefficient)
                && let Some(divisor) = inner.checked_mul(divisor).filter(|divisor| *divisor < 1 << 40)
            {
                return whole + ((&rest - Self::from(atom.clone())) * *inner + dividend).div_floor(divisor);
            }
        }
        let common = terms.iter().filter(|(atoms, _)| !atoms.is_empty()).fold(divisor, |a, (_, &b)| gcd(a, b));
        if common == divisor {
            return whole;
        }
        let reduced = Self::from_terms(terms.into_iter().map(|(atoms, n)| (atoms, n / common)).collect());
        whole + Self::from(Atom::Quotient(reduced, divisor / common))
    }

    pub fn div_ceil(&self, divisor: i64) -> Self {
        (self + (divisor - 1)).div_floor(divisor)
    }

    /// The product of `dividends` over the product of `divisors`, given that it is whole.
    pub fn ratio(dividends: &[Dim], divisors: &[Dim]) -> Option<Self> {
        let mut dividends = dividends.to_vec();
        let mut divisor = Self::Known(1);
        for size in divisors {
            match dividends.iter().position(|other| other == size) {
                Some(at) => _ = dividends.swap_remove(at),
                None => divisor = divisor * size,
            }
        }
        let mut divisor = divisor.terms();
        let (factors, coefficient) = divisor.pop_first().filter(|(_, n)| divisor.is_empty() && *n > 0)?;
        let mut terms = Terms::new();
        for (mut atoms, n) in Self::product(&dividends).terms() {
            for factor in &factors {
                atoms.remove(atoms.iter().position(|atom| atom == factor)?);
            }
            terms.insert(atoms, n);
        }
        Some(Self::from_terms(terms).div_floor(coefficient))
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Atom {
    fn inner(&self) -> Option<&Dim> {
        match self {
            Self::Quotient(inner, _) | Self::Positive(inner) => Some(inner),
            Self::Named(_) | Self::Unknown(_) => None,
        }
    }
}

fn add(a: &Dim, b: &Dim) -> Dim {
    if let (Dim::Known(a), Dim::Known(b)) = (a, b) {
        return Dim::Known(a.saturating_add(*b));
    }
    let mut terms = a.terms();
    b.terms().into_iter().for_each(|(atoms, coefficient)| add_term(&mut terms, atoms, coefficient));
    Dim::from_terms(terms)
}

fn add_term(terms: &mut Terms, atoms: Vec<Atom>, coefficient: i64) {
    let sum = terms.entry(atoms).or_default();
    *sum = sum.saturating_add(coefficient);
}

fn subtract(a: &Dim, b: &Dim) -> Dim {
    add(a, &multiply(b, &Dim::Known(-1)))
}

fn multiply(a: &Dim, b: &Dim) -> Dim {
    if let (Dim::Known(a), Dim::Known(b)) = (a, b) {
        return Dim::Known(a.saturating_mul(*b));
    }
    if a.length() * b.length() > MAX_LENGTH * MAX_LENGTH {
        return Dim::unknown();
    }
    let mut terms = Terms::new();
    let b = b.terms();
    for (left, m) in a.terms() {
        for (right, n) in &b {
            let mut atoms = [&left[..], right].concat();
            atoms.sort();
            add_term(&mut terms, atoms, m.saturating_mul(*n));
        }
    }
    Dim::from_terms(terms)
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $function:ident),*) => {$(
        impl<T: Into<Dim>> ops::$trait<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim { $function(&self, &other.into()) }
        }
        impl<T: Into<Dim>> ops::$trait<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim { $function(self, &other.into()) }
        }
    )*};
}
arithmetic!(Add add add, Sub sub subtract, Mul mul multiply);

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Dim {
            fn from(size: $number) -> Self { Self::Known(size as i64) }
        }
    )*};
}
from_numbers!(i32, u32, i64, usize);

impl<T: Clone + Into<Dim>> From<&T> for Dim {
    fn from(size: &T) -> Self {
        size.clone().into()
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Self::Sum(Arc::new(Terms::from([(vec![atom], 1)])))
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.known() == Some(*other)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let terms = match self {
            Self::Known(size) => return write!(f, "{size}"),
            Self::Sum(_) if !self.is_determined() => return write!(f, "?"),
            Self::Sum(terms) => terms,
        };
        let (constant, products): (Vec<_>, Vec<_>) = terms.iter().partition(|(atoms, _)| atoms.is_empty());
        for (index, (atoms, coefficient)) in products.into_iter().chain(constant).enumerate() {
            let sign = if *coefficient < 0 { "-" } else { ["", "+"][usize::from(index > 0)] };
            let number = (coefficient.unsigned_abs() != 1 || atoms.is_empty()).then(|| coefficient.unsigned_abs());
            let factors = number.iter().map(u64::to_string).chain(atoms.iter().map(Atom::to_string));
            write!(f, "{sign}{}", crate::words::join(factors, "*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "{name}"),
            Self::Unknown(_) => write!(f, "?"),
            Self::Quotient(dividend, divisor) if dividend.terms().len() > 1 => {
                write!(f, "floor(({dividend})/{divisor})")
            }
            Self::Quotient(dividend, divisor) => write!(f, "floor({dividend}/{divisor})"),
            Self::Positive(size) => write!(f, "max({size},0)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_at(size: &Dim, h: i64) -> i64 {
        let atom = |atom: &Atom| match atom {
            Atom::Named(_) | Atom::Unknown(_) => h,
            Atom::Quotient(dividend, divisor) => value_at(dividend, h) / divisor,
            Atom::Positive(size) => value_at(size, h).max(0),
        };
        size.terms().iter().map(|(atoms, coefficient)| coefficient * atoms.iter().map(atom).product::<i64>()).sum()
    }

    #[test]
    fn simplifying_keeps_the_value() {
        let formula = |h: Dim, a: i64, b: i64| {
            let pooled = ((&h - a).div_floor(b) + 1).div_ceil(a) * b - &h;
            (pooled.div_floor(2) * h.at_most(a * b)).div_floor(3).at_least(-4)
        };
        for (a, b, h) in (1..6).flat_map(|a| (1..6).flat_map(move |b| (0..40).map(move |h| (a, b, h)))) {
            assert_eq!(formula(h.into(), a, b), value_at(&formula(Dim::named("H"), a, b), h));
        }
    }

    #[test]
    fn a_chain_of_strides_is_one_quotient() {
        let h = Dim::named("H");
        assert_eq!(h.div_ceil(2).div_ceil(2).div_ceil(4), h.div_ceil(16));
        assert_eq!(h.div_ceil(16).to_string(), "floor((H+15)/16)");
        assert_eq!(Dim::ratio(&dims![h, 12, &h + 1], &dims![&h * 4]), Some(&h * 3 + 3));
    }
}
