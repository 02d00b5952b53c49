//! The engine's errors as Python exceptions, and back.

use std::io::ErrorKind::{InvalidData, InvalidInput, Other, UnexpectedEof};

use lexmill::Error;
use pyo3::exceptions::{PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;

pub struct Failure(PyErr);

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Io { path, source } => match source.raw_os_error() {
                // From these three, Python picks the subclass, such as FileNotFoundError.
                Some(code) if cfg!(unix) => {
                    let message = source.to_string().replace(&format!(" (os error {code})"), "");
                    PyOSError::new_err((code, message, path.into_os_string()))
                }
                // Decompressors report bad data so.
                None if matches!(
                    source.kind(),
                    InvalidData | InvalidInput | UnexpectedEof | Other
                ) =>
                {
                    PyValueError::new_err(format!(
                        "{}: the file is cut short or damaged ({source})",
                        path.display()
                    ))
                }
                _ => std::io::Error::new(source.kind(), format!("{}: {source}", path.display()))
                    .into(),
            },
            Error::Caller(raised) => raised
                .downcast()
                .map_or_else(|other| PyValueError::new_err(other.to_string()), |raised| *raised),
            other => PyValueError::new_err(other.to_string()),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// Carries an exception through the engine.
pub fn carried(error: impl Into<PyErr>) -> Error {
    Error::Caller(Box::new(error.into()))
}

pub fn value_error(message: impl Into<String>) -> Failure {
    Failure(PyValueError::new_err(message.into()))
}

/// "`place` must be `expected`, not (its type)".
pub fn wrong_type(place: impl std::fmt::Display, expected: &str, found: &Bound<PyAny>) -> PyErr {
    let name = found.get_type().name().map_or(String::new(), |name| name.to_string());
    PyTypeError::new_err(format!("{place} must be {expected}, not {name}"))
}

/// Settings cross over as JSON, which the engine's own types parse.
pub fn settings<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0);
        value_error(format!("a setting is not valid: {cause}"))
    })
}
