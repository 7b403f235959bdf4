"""Object permanence: temporal evidence normalisation (TEN) and the walker."""

from worldmodel.perception.permanence.config import PermanenceConfig

__all__ = ["PermanenceConfig"]
