mod crds;
mod files;
mod generate;
mod manual;
mod reference;
mod specs;
