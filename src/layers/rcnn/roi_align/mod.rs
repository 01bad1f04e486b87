//! The ROIAligns. They share little but the name, so each has a file.

pub mod affordance;
pub mod cambricon;
pub mod cascade;
mod grid;
pub mod rfcn_priv;
pub mod synopsys;
mod weighted;
