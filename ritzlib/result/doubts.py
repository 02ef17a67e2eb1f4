"""The reasons not to trust a number, and the warning that goes with them."""

from typing import Self


class Doubt(str):
    """A message that says why a result should not be trusted, with a short name for its `cause`.

    Code tests the cause, and people read the message.

    >>> doubt = Doubt("interrupted", "training was interrupted")
    >>> doubt, doubt.cause
    ('training was interrupted', 'interrupted')
    """

    cause: str

    def __new__(cls, cause: str, message: str) -> Self:
        doubt = super().__new__(cls, message)
        doubt.cause = cause
        return doubt

    @classmethod
    def of(cls, message: str) -> Self:
        """The same doubt, or for a plain string one whose cause is "unnamed"."""
        return cls(getattr(message, "cause", "unnamed"), message)

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.cause, str(self)


class ConvergenceWarning(UserWarning):
    """`solve` gives this warning, once, when its result should not be trusted. So does what is computed from it.

    Examples
    --------
    >>> import warnings
    >>> import ritzlib as rl
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     result = rl.solve(rl.Problem(rl.Space(1)))  # nothing binds a state
    >>> result.converged, caught[0].category.__name__
    (False, 'ConvergenceWarning')
    """
