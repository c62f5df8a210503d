//! A reconciler for the objects of one kind, put together from functions.

use std::sync::Arc;

use super::{Decision, Failure, Outcome, Reconciler, Wake};
use crate::model::Resource;
use crate::state::{Cluster, Context, ObjectKey, Observed};
use crate::typed::{Custom, CustomKind, Kinds};

type Decide<R> = Box<dyn Fn(R, &Cluster, &Context) -> Outcome + Send + Sync>;
type Route = Box<dyn Fn(&Cluster, &Observed) -> Vec<ObjectKey> + Send + Sync>;
/// Gives `None` when it has nothing to do.
type Finalizer<R> = Box<dyn Fn(&R, &Context) -> Option<Outcome> + Send + Sync>;

/// A [`Reconciler`] that looks after every object of kind `R`, and mirrors only the kinds that it is told of.
#[must_use]
pub struct Controller<R> {
    name: &'static str,
    kinds: Kinds,
    decide: Decide<R>,
    routes: Vec<Route>,
    finalizers: Vec<Finalizer<R>>,
}

impl<R: Resource> Controller<R> {
    /// `decide` gets a copy of each object whenever it changes, but not of one that is being deleted or is gone.
    /// One that cannot be read as an `R` is logged and tried again, like any other failure.
    pub fn new(name: &'static str, decide: impl Fn(R, &Cluster, &Context) -> Outcome + Send + Sync + 'static) -> Self {
        Self { name, kinds: Kinds::of::<R>(), decide: Box::new(decide), routes: Vec::new(), finalizers: Vec::new() }
    }

    /// Mirrors `O`, whose changes wake nothing.
    pub fn reads<O: Resource>(mut self) -> Self {
        self.kinds = self.kinds.and::<O>();
        self
    }

    /// Mirrors `O`, and looks at an `R` whenever an `O` that it owns changes or goes.
    pub fn owns<O: Resource>(mut self) -> Self {
        self.routes.push(Box::new(|_, observed| observed.key_of::<O>().map_or(Vec::new(), |_| observed.owners::<R>())));
        self.reads::<O>()
    }

    /// Mirrors `O`, and whenever one changes looks at the `R`s that `concerned` names for it, before and after.
    pub fn watches<O: Resource>(
        mut self,
        concerned: impl Fn(&O, &Cluster) -> Vec<ObjectKey> + Send + Sync + 'static,
    ) -> Self {
        self.routes.push(Box::new(move |cluster, observed| {
            observed.objects::<O>().iter().flat_map(|object| concerned(object, cluster)).collect()
        }));
        self.reads::<O>()
    }
}

impl<S: CustomKind> Controller<Custom<S>> {
    /// Puts the finalizer `name`, such as `example.com/cleanup`, on each object before anything is decided for it.
    /// Once the object is being deleted, runs `cleanup` as an effect until it succeeds, and takes the finalizer off.
    /// It may run more than once.
    pub fn finalizer<F>(mut self, name: &'static str, cleanup: impl Fn(Custom<S>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let cleanup = Arc::new(cleanup);
        self.finalizers.push(Box::new(move |object, context| {
            let is_held = object.metadata.finalizers.iter().any(|it| it == name);
            if is_held != object.metadata.deletion_timestamp.is_some() {
                return None;
            }
            let (mut object, cleanup) = (object.clone(), Arc::clone(&cleanup));
            if !is_held {
                object.metadata.finalizers.push(name.into());
                return Some(context.update(&object).map(Decision::from).map_err(Failure::from));
            }
            Some(Ok(Decision::default().effect(move |context| async move {
                cleanup(object.clone()).await?;
                object.metadata.finalizers.retain(|it| it != name);
                Ok(context.update(&object)?.into())
            })))
        }));
        self
    }
}

impl<R: Resource> Reconciler for Controller<R> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn kinds(&self) -> Kinds {
        self.kinds.clone()
    }

    fn start(&self, cluster: &Cluster, wake: &mut Wake<'_>) {
        cluster.keys::<R>().iter().for_each(|key| wake.now(key));
    }

    fn route(&self, cluster: &Cluster, observed: &Observed, wake: &mut Wake<'_>) {
        let concerned = self.routes.iter().flat_map(|route| route(cluster, observed));
        observed.key_of::<R>().into_iter().chain(concerned).for_each(|key| wake.now(&key));
    }

    fn reconcile(&self, cluster: &Cluster, key: &ObjectKey, context: &Context) -> Outcome {
        let Some(object) = cluster.get::<R>(&key.namespace, &key.name)? else { return Ok(Decision::default()) };
        match self.finalizers.iter().find_map(|finalizer| finalizer(&object, context)) {
            Some(outcome) => outcome,
            None if object.metadata().deletion_timestamp.is_some() => Ok(Decision::default()),
            None => (self.decide)(object, cluster, context),
        }
    }
}
