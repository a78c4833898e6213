"""The pay gap report of `duckclust paygap`, made with the public SQL."""
