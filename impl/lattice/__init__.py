"""The FNO on [0, 1)^d for any index set and any point set, with lattice constructions and an elliptic solver."""
