use crate::manifest::Template;

/// The keys of one `[[auth]]` table.
pub(crate) trait Scheme {
    fn rules(&self) -> Rules<'_>;
}

/// What the manifest's checks and permissions need from a scheme. Stored permissions list its
/// templates and headers, so their order must not change.
#[derive(Default)]
pub(crate) struct Rules<'a> {
    /// Templates whose fields must all be given.
    pub required: Vec<&'a Template>,
    pub optional: Vec<&'a Template>,
    /// The placeholders that the scheme fills itself.
    pub own_names: &'static [&'static str],
    pub headers: Vec<&'a str>,
    pub parameters: Vec<&'a str>,
    /// A signer's templates, each with its key.
    pub expressions: Vec<String>,
    /// The fields that they read, which must all be given.
    pub fields: Vec<&'a str>,
    pub token_url: Option<&'a Template>,
    pub token_scope: Option<&'a str>,
    /// Whether each host must name its `service`.
    pub signs_service: bool,
    /// How to fix keys that do not go together.
    pub problem: Option<&'static str>,
}
