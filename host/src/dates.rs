//! The times in replies.

use std::time::Duration;

use geass_model::Timestamp;

use crate::transport::Response;

/// Clouds allow five minutes or more; a smaller difference is not worth blaming.
const NOTABLE_SKEW: Duration = Duration::from_secs(240);

fn parse_http_date(text: &str) -> Option<Timestamp> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(Timestamp::from_millis(time.as_millisecond().try_into().ok()?))
}

pub(crate) fn http_date(time: Timestamp) -> String {
    let millis = time.as_millis().try_into().unwrap_or_default();
    let time = jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
    time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

pub(crate) fn retry_after(reply: &Response, now: Timestamp) -> Option<Duration> {
    let value = reply.header("retry-after")?;
    let wait = value.parse().ok().map(Duration::from_secs);
    let wait = wait.or_else(|| Some(parse_http_date(value)?.since(now)))?;
    Some(wait.min(Duration::from_secs(3600)))
}

/// Words for a refusal that may be down to this computer's clock.
pub(crate) fn skew(reply: &Response, now: Timestamp) -> Option<String> {
    let theirs =
        parse_http_date(reply.header("date").filter(|_| matches!(reply.status, 400 | 401 | 403))?)?;
    let (gap, direction) =
        if now > theirs { (now.since(theirs), "ahead of") } else { (theirs.since(now), "behind") };
    (gap > NOTABLE_SKEW).then(|| {
        format!(
            "this computer's clock is {} minutes {direction} the cloud's, and signed requests are \
             refused for that: set the clock",
            (gap.as_secs() + 30) / 60
        )
    })
}
