"""The fast path behind every transform: draw a plan on the host, then run it on the pixels."""
