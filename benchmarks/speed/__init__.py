"""How quick each part is, beside a peer."""
