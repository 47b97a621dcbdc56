"""The low-rank kernel factor, the solvers and the search of LSSVR and SVR. See docs/solvers.md."""
