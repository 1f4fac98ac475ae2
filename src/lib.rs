pub mod interp;
pub mod value;
pub mod worlds;
