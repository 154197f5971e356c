//! The real binary, end to end. A test that needs more than the checkout is ignored, and says what.
#![allow(clippy::unwrap_used)]

mod bad_days;
mod bad_input;
mod cases;
mod conformance;
mod dashboard;
mod engines;
mod fleet;
mod gallery;
mod gpu;
mod hip;
mod host;
mod kernels;
mod library;
mod manual;
mod material;
mod nvrtc;
mod ports;
mod publishing;
mod search;
mod selectors;
mod sites;
mod stored;
mod support;
mod tune;
mod vulkan;
mod winners;
