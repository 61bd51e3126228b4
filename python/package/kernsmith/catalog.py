"""Ready-made ops by name, such as `catalog.silu` and `catalog.rms_norm`. `dir` lists them."""

from ._native import Op, catalog_ops

_BY_NAME = {own.name: own for own in catalog_ops()}
__all__ = list(_BY_NAME)
globals().update(_BY_NAME)


def __getattr__(name: str) -> Op:
    if name not in _BY_NAME:
        raise AttributeError(f"the catalog has no {name!r}")
    return _BY_NAME[name]
