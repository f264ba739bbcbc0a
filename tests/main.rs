//! The real binary, driven from outside.

mod als;
mod cli;
mod cluster;
mod crashes;
mod deletes;
mod files;
mod gate;
mod http;
mod imports;
mod kafka;
mod kmeans;
mod oryx;
mod outliers;
mod plugins;
mod rdf;
mod rewinds;
mod s3;
mod shop;
mod speed;
mod storage;
mod strain;
mod support;
mod swaps;
mod upkeep;
mod wordcount;
