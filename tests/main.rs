//! The real binary, driven from outside.

mod als;
mod cli;
mod cluster;
mod crashes;
mod files;
mod http;
mod kafka;
mod kmeans;
mod oryx;
mod plugins;
mod rdf;
mod shop;
mod storage;
mod support;
mod wordcount;
