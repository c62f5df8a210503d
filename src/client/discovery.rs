//! Service discovery. [`Client::get`] and [`Client::list`] of [`Endpoints`] give the instances that are ready.

use super::{Client, Error};
use crate::model::{Endpoints, List};

impl Client {
    /// The services of one namespace or of all, or only the one named, with the instances that are not ready too.
    pub(crate) async fn all_endpoints(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<Endpoints>, Error> {
        let request = self.http.get(self.collection_url::<Endpoints>(namespace)?);
        Ok(self.call::<List<Endpoints>>(request.query(&[("all", Some("true")), ("service", name)])).await?.items)
    }
}
