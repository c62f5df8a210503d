//! `get` for the kinds whose tables the server makes.

use std::collections::BTreeMap;

use anyhow::Result;

use super::news::news;
use super::{Format, Found, Get};
use crate::cli::custom::{AnyKind, ApiKind, Form, Item};
use crate::cli::kind::Target;
use crate::cli::output::{self, Exit};
use crate::cli::session::Session;
use crate::cli::table::Table;

impl Get {
    pub(super) async fn gather_custom(
        &self,
        session: &Session,
        kind: &ApiKind,
        targets: &[Target<AnyKind>],
        found: &mut Found,
    ) -> Result<()> {
        let (client, mut items) = (&session.client, Vec::new());
        for target in targets {
            match &target.name {
                Some(name) => {
                    items.extend(found.exit.tolerate(kind.get(client, session.namespace(), name, self.form()).await)?);
                }
                None => items.extend(kind.list(client, &self.query(session, None)?, self.form()).await?),
            }
        }
        if self.prints_documents() {
            found.documents.extend(items.iter().map(|item| item.object.clone()));
        } else if self.output == Some(Format::Name) {
            output::lines(items.iter().map(|item| kind.reference(&item.metadata.name)))?;
        } else if let Some(first) = items.first() {
            let headings = self.custom_headings(kind, first);
            found
                .print_table(headings.into_iter().chain(items.iter().map(|it| self.custom_row(kind, it))).collect())?;
        }
        found.count += items.len();
        Ok(())
    }

    pub(super) async fn watch_custom(&self, session: &Session, kind: &ApiKind, name: Option<&str>) -> Result<Exit> {
        let mut query = self.query(session, None)?;
        if let Some(name) = name {
            query =
                query.name(&kind.get(&session.client, session.namespace(), name, Form::Objects).await?.metadata.name);
        }
        let (mut known, mut table, mut has_headings) = (BTreeMap::new(), Table::default(), false);
        let print = |update| {
            let mut rows = Vec::new();
            for (item, deleted) in news(&mut known, update, |item: &Item| &item.metadata) {
                match self.output {
                    Some(Format::Name) => output::lines([kind.reference(&item.metadata.name)])?,
                    Some(Format::Yaml | Format::Json) => self.print_document(&item.object)?,
                    Some(Format::Wide) | None => {
                        let is_first = !std::mem::replace(&mut has_headings, true);
                        rows.extend(self.custom_headings(kind, &item).filter(|_| is_first));
                        let mark = deleted.then(|| "(deleted)".into());
                        rows.push(self.custom_row(kind, &item).into_iter().chain(mark).collect());
                    }
                }
            }
            output::lines(table.render(&rows))
        };
        kind.follow(&session.client, &query, self.form(), print).await?;
        Ok(Exit::Success)
    }

    fn form(&self) -> Form {
        match self.output {
            Some(Format::Yaml | Format::Json | Format::Name) => Form::Objects,
            Some(Format::Wide) | None => Form::Table { wide: self.output.is_some() },
        }
    }

    fn custom_headings(&self, kind: &ApiKind, item: &Item) -> Option<Vec<String>> {
        let namespace = (self.all_namespaces && kind.namespaced).then(|| "NAMESPACE".to_owned());
        (!self.no_headers).then(|| namespace.into_iter().chain(item.headings.clone()).collect())
    }

    fn custom_row(&self, kind: &ApiKind, item: &Item) -> Vec<String> {
        let namespace = (self.all_namespaces && kind.namespaced).then(|| item.metadata.namespace.clone());
        namespace.into_iter().chain(item.cells.clone()).collect()
    }
}
