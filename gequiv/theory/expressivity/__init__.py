"""What equivariance costs a two-layer ReLU net, and how width pays for it.

Theorem numbers are those of "Drawback of Enforcing Equivariance and its Compensation via the Lens
of Expressive Power". A GN is any net, a GEN one whose function is equivariant, and a LEN one whose
every layer is.
"""
