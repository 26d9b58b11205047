"""One module for each host. Each needs its own extra, so this one imports none of them."""
