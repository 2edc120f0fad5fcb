//! Why a request gets no answer. The body is one line of plain text.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unknown_caller(message: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.message.fmt(formatter)
    }
}

impl std::error::Error for Refusal {}

impl From<sledger_ledger::Error> for Refusal {
    fn from(error: sledger_ledger::Error) -> Self {
        match error {
            sledger_ledger::Error::Interrupted => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "the query took longer than the server's query_seconds: ask for less at once",
            ),
            error => Self::unavailable(format_args!("its ledger cannot be used: {error}")),
        }
    }
}

/// From a report, which passes on what the gate and the ledger gave it.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<sledger_report::Unanswerable>() {
            return Self::bad(error);
        }
        let known = error.downcast::<Self>().or_else(|error| error.downcast::<sledger_ledger::Error>().map(Self::from));
        known.unwrap_or_else(Self::unavailable)
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::unavailable(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer, Munge")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, format!("{}\n", sledger_report::printable(&self.message))).into_response()
    }
}
