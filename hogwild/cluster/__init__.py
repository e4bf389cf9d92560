"""SDCA over Dask workers. `hogwild.dask` is its public face."""
