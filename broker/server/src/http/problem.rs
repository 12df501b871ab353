//! How an HTTP request fails: with a status, and a message as JSON.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::access::Denied;
use crate::admin::Failure;

/// Why a request failed. The status is 400 for a wrong request, 401 without a login, 403 without a
/// right, 404 for what does not exist, 429 over a quota, and 503 for what cannot be answered just now.
#[derive(Serialize, ToSchema)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

pub(super) type Answer<T> = Result<Json<T>, Problem>;

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Problem {
        Problem { status, error: error.to_string() }
    }

    pub fn unavailable(error: impl ToString) -> Problem {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    pub fn missing(error: impl ToString) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, error)
    }
}

pub(super) async fn no_route() -> Problem {
    Problem::missing("there is no such route; /api/openapi.json lists them")
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self)).into_response();
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Basic realm="Weirlog", charset="UTF-8""#);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Problem {
        Problem::new(StatusCode::FORBIDDEN, denied)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        let status = match failure {
            Failure::Invalid(_) => StatusCode::BAD_REQUEST,
            Failure::Denied(_) => StatusCode::FORBIDDEN,
            Failure::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Problem::new(status, failure)
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}
