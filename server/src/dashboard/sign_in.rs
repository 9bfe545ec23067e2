use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::visit::{pairs, render, theme};
use crate::api::Failure;
use crate::gate::header_text;
use crate::rest::{MAX_PUBLIC_BODY_BYTES, read_body};
use crate::shared::Shared;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    theme: &'a str,
    next: &'a str,
    name: &'a str,
    problem: &'a str,
}

/// Only a page of this site.
fn next_page(given: Option<&String>) -> &str {
    let is_here = |it: &&str| {
        it.starts_with('/')
            && !it.starts_with("//")
            && it.chars().all(|c| c.is_ascii_graphic() && c != '\\')
    };
    given.map(String::as_str).filter(is_here).unwrap_or("/")
}

fn go_on(cookie: String, next: &str) -> Response {
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// There is no session yet to bind a token to, so the browser's own word counts.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN)) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").map(|it| it.1) != header_text(headers, header::HOST)
        }
        (None, None) => false,
    }
}

pub async fn show(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Failure> {
    let query = pairs(request.uri().query().unwrap_or_default().as_bytes());
    let problem = match query.get("ticket").map(|it| shared.gate.redeem(it)) {
        Some(Some(cookie)) => return Ok(go_on(cookie, "/")),
        Some(None) => "This link works once. Start the command again for a new one.",
        None => "",
    };
    let page = SignIn {
        theme: theme(request.headers()),
        next: next_page(query.get("next")),
        name: "",
        problem,
    };
    Ok(Html(render(&page)?).into_response())
}

pub async fn submit(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    if is_from_elsewhere(&head.headers) {
        return Err(Failure::forbidden("sign in on this site's own page"));
    }
    let form = pairs(&read_body(body, MAX_PUBLIC_BODY_BYTES).await?);
    let [name, password] = ["user", "password"].map(|key| form.get(key).map_or("", String::as_str));
    let next = next_page(form.get("next"));
    Ok(match shared.gate.sign_in(name, password).await {
        Ok(cookie) => go_on(cookie, next),
        Err(Failure { status, error, .. }) => {
            let page = SignIn { theme: theme(&head.headers), next, name, problem: &error.message };
            (status, Html(render(&page)?)).into_response()
        }
    })
}

pub async fn sign_out(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let Some(visitor) = shared.gate.identify(&head.headers).await? else {
        return Ok((StatusCode::SEE_OTHER, [(header::LOCATION, "/sign-in")]).into_response());
    };
    let form = pairs(&read_body(body, MAX_PUBLIC_BODY_BYTES).await?);
    visitor.check_csrf(form.get("csrf").map(String::as_str))?;
    Ok(go_on(shared.gate.sign_out(&head.headers).await?, "/sign-in"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_to_no_other_site() {
        assert_eq!(next_page(Some(&"/device?code=A".into())), "/device?code=A");
        for elsewhere in
            ["//a.example", "/\\a.example", "/\t/a.example", "https://a.example", "/\r\nX: y", ""]
        {
            assert_eq!(next_page(Some(&elsewhere.into())), "/");
        }
    }
}
