use geass_model::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// A time that Kubernetes wrote, as Geass counts it.
pub fn timestamp(time: &Time) -> Timestamp {
    Timestamp::from_millis(u64::try_from(time.0.as_millisecond()).unwrap_or(0))
}
