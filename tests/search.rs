//! Tree search, the search over a program's runs, and forks that run side by side.

mod best;
mod games;
mod map;
mod mcts;
mod probes;
