use crate::manifest::Template;

/// What the manifest's checks and permissions ask of a scheme. Stored permissions list its templates
/// and headers, so their order must not change.
pub(crate) trait Scheme {
    /// Those whose fields must all be given.
    fn required_templates(&self) -> Vec<&Template>;

    fn optional_templates(&self) -> Vec<&Template> {
        Vec::new()
    }

    /// The placeholders that the scheme fills itself.
    fn own_names(&self) -> &'static [&'static str] {
        &[]
    }

    fn header_names(&self) -> Vec<&str> {
        Vec::new()
    }

    fn token_url(&self) -> Option<&Template> {
        None
    }

    /// The scope of the token that it asks for.
    fn scope(&self) -> Option<&str> {
        None
    }

    /// Whether each host must name its `service`.
    fn signs_service(&self) -> bool {
        false
    }

    /// How to fix keys that do not go together.
    fn problem(&self) -> Option<&'static str> {
        None
    }
}
