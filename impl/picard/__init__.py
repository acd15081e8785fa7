"""The Picard-type FNO for u_t + A u = F(u), with the solver, the data and the training that learn F."""
