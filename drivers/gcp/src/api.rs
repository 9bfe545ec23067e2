//! What all of Compute Engine's calls share: the project, errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Rate limits refill each minute.
const THROTTLE_WAIT: Duration = Duration::from_secs(30);

pub struct Project {
    pub id: String,
    pub api: Api,
}

impl Project {
    pub fn new() -> Result<Self> {
        let id = host::required_field("projectId")?;
        let base = path!("https://compute.googleapis.com/compute/v1/projects/{}", id);
        Ok(Self { id, api: Api::new(base, explain) })
    }

    /// A name, a path or a whole link, as a path that starts with `projects/`.
    pub fn path_of(&self, collection: &str, given: &str) -> String {
        match given.split_once("projects/") {
            Some((_, path)) => format!("projects/{path}"),
            None if given.contains('/') => format!("projects/{}/{given}", self.id),
            None => format!("projects/{}/{collection}/{given}", self.id),
        }
    }

    /// Whether a path from [`path_of`](Self::path_of) is in this project.
    pub fn holds(&self, path: &str) -> bool {
        path.split('/').nth(1) == Some(&self.id)
    }
}

pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

#[derive(Deserialize)]
struct Fault {
    message: String,
    #[serde(default)]
    errors: Vec<Value>,
    #[serde(default)]
    status: String,
}

/// A rate limit and a quota are both 403s that begin "Quota exceeded", so the reason decides.
pub fn explain(reply: &Response) -> Option<Error> {
    let fault: Fault = reply.member("error").ok()?;
    let reason = fault.errors.first().and_then(|it| it["reason"].as_str()).unwrap_or(&fault.status);
    if reply.status == 404 && reason != "notFound" {
        return None;
    }
    let mut error = reply.refusal(reason, &fault.message);
    error.kind = match reason {
        "rateLimitExceeded" | "userRateLimitExceeded" => ErrorKind::Throttled,
        "quotaExceeded" => ErrorKind::Quota,
        "resourceNotReady" => ErrorKind::Unavailable,
        _ => error.kind,
    };
    if error.kind == ErrorKind::Throttled {
        error.retry_after.get_or_insert(THROTTLE_WAIT);
    }
    Some(error)
}

/// The `items` of every page. A page with none leaves the member out.
pub fn pages<Items: DeserializeOwned>(listing: Request) -> Result<Vec<Items>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page<Items> {
        items: Option<Items>,
        next_page_token: Option<String>,
        #[serde(default)]
        unreachables: Vec<String>,
    }

    all_pages(|token: Option<String>| {
        let page: Page<Items> = listing.clone().query_if("pageToken", token).json()?;
        if !page.unreachables.is_empty() {
            let places = page.unreachables.join(", ");
            return Err(Error::unavailable(format!("Google cannot reach {places} now")));
        }
        Ok((Vec::from_iter(page.items), page.next_page_token.filter(|token| !token.is_empty())))
    })
}

pub fn every<T: DeserializeOwned>(listing: Request) -> Result<Vec<T>> {
    Ok(pages::<Vec<T>>(listing)?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_tells_three_403s_apart() {
        for (reason, kind) in [
            ("rateLimitExceeded", ErrorKind::Throttled),
            ("quotaExceeded", ErrorKind::Quota),
            ("forbidden", ErrorKind::Permission),
        ] {
            let error = json!({ "message": "Quota exceeded", "errors": [{ "reason": reason }] });
            assert_eq!(explain(&Response::new(403, json!({ "error": error }))).unwrap().kind, kind);
        }
    }

    #[test]
    fn every_spelling_of_a_network_is_one_path() {
        let project = Project { id: "p".into(), api: Api::new("", explain) };
        let link = "https://www.googleapis.com/compute/v1/projects/p/global/networks/n";
        for given in ["n", "global/networks/n", "projects/p/global/networks/n", link] {
            assert_eq!(project.path_of("global/networks", given), "projects/p/global/networks/n");
        }
    }
}
