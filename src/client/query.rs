//! Which objects a list or watch covers.

/// Which objects a list or watch covers. An object must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(crate) namespace: Option<String>,
    labels: Vec<String>,
    fields: Vec<String>,
    name_prefix: String,
}

impl Query {
    /// Everything, in every namespace.
    pub fn all() -> Self {
        Self::default()
    }

    /// Everything in one namespace. Kinds that have none ignore it.
    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::default() }
    }

    /// Only objects that match a label selector, such as `tier=web,!legacy`.
    pub fn labels(mut self, selector: &str) -> Self {
        self.labels.push(selector.to_owned());
        self
    }

    /// Only objects that match a field selector, such as `status.phase!=Running`.
    pub fn fields(mut self, selector: &str) -> Self {
        self.fields.push(selector.to_owned());
        self
    }

    /// Only objects whose field at `path` has that value.
    pub fn field(self, path: &str, value: &str) -> Self {
        self.fields(&format!("{path}={value}"))
    }

    /// Only the object of that name.
    pub fn name(self, name: &str) -> Self {
        self.field("metadata.name", name)
    }

    /// Only objects whose name starts with `prefix`.
    pub fn name_prefix(self, prefix: &str) -> Self {
        Self { name_prefix: prefix.to_owned(), ..self }
    }

    pub(crate) fn parameters(&self) -> Vec<(&'static str, String)> {
        let mut parameters = vec![
            ("labelSelector", self.labels.join(",")),
            ("fieldSelector", self.fields.join(",")),
            ("namePrefix", self.name_prefix.clone()),
        ];
        parameters.retain(|(_, value)| !value.is_empty());
        parameters
    }
}
