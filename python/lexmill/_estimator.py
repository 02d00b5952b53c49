"""What every trainable model shares: its settings, its repr and its file."""

import dataclasses
import math
import numbers
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from . import _model_file
from ._job import Job
from ._model_file import Entries, Stored
from ._text import near_spellings
from ._types import Path


class NotFittedError(ValueError, AttributeError):
    """The model was used before `fit`."""


@dataclass_transform(kw_only_default=True, eq_default=False)
class Estimator:
    """Subclasses declare each setting once, as a field. They follow scikit-learn's protocol."""

    #: Other tools' names for settings, and what to do instead.
    _habits: ClassVar[dict[str, str]] = {"workers": "use threads=", "n_jobs": "use threads="}
    #: The least and greatest value of each numeric setting. Integers demand an integer.
    _ranges: ClassVar[dict[str, tuple[float, float]]] = {"seed": (0, 2**64 - 1)}
    _choices: ClassVar[dict[str, tuple[Any, ...]]] = {}
    #: Attributes that exist only after `fit`.
    _fitted: ClassVar[tuple[str, ...]] = ()
    #: Settings that belong to a process rather than to a model, or that are not plain data.
    _unsaved: ClassVar[tuple[str, ...]] = ("threads", "progress")

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)

    def __new__(cls, *data: Any, **settings: Any) -> Self:
        if data:
            raise TypeError(
                f"{cls.__name__} takes keyword settings only; "
                f"the data goes to fit: {cls.__name__}(...).fit(data)"
            )
        cls._check_names(settings, TypeError)
        return super().__new__(cls)

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return {field.name: field.default for field in fields}

    @classmethod
    def _check_names(cls, settings: dict[str, Any], error: type[Exception]) -> None:
        for name in settings.keys() - cls._defaults().keys():
            near = near_spellings(name, cls._defaults(), count=1, cutoff=0.6)
            remedy = f"use {near[0]}=" if near else f"it has {', '.join(cls._defaults())}"
            raise error(f"{cls.__name__} has no setting {name!r}; {cls._habits.get(name, remedy)}")

    def _check_values(self) -> None:
        for name, value in self.get_params().items():
            if name in self._choices and value not in self._choices[name]:
                raise ValueError(f"{name} must be one of {self._choices[name]}, not {value!r}")
            if name not in self._ranges or (value is None and self._allows_none(name)):
                continue
            least, most = self._ranges[name]
            is_whole = isinstance(least, int)
            if not isinstance(value, numbers.Integral if is_whole else numbers.Real):
                kind = "an integer" if is_whole else "a number"
                raise TypeError(f"{name} must be {kind}, not {value!r}")
            number: Any = value
            if not (least <= number <= most and math.isfinite(number)):
                bound = f"at least {least}" if number < least else f"finite and at most {most}"
                raise ValueError(f"{name} must be {bound}, not {value}")

    def _allows_none(self, name: str) -> bool:
        return "None" in str(self.__dataclass_fields__[name].type)  # type: ignore[attr-defined]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **settings: Any) -> Self:
        """Changes settings. They take effect at the next `fit`."""
        self._check_names(settings, ValueError)
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={value if len(value := repr(getattr(self, name))) < 60 else '...'}"
            for name, default in self._defaults().items()
            if repr(getattr(self, name)) != repr(default)
        ]
        call = f"{type(self).__name__}({', '.join(changed)})"
        return f"<{call}: {self._summary()}>" if self.__sklearn_is_fitted__() else call

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in self._fitted:
                raise NotFittedError(f"this {type(self).__name__} is not trained yet; call fit")
            return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted[0] in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(two_d_array=False))

    def _saved_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults() if name not in self._unsaved}

    def _job(self) -> Job:
        return Job(vars(self)["threads"], vars(self)["progress"])

    def save(self, path: Path) -> None:
        """Writes the model, atomically, in lexmill's own format."""
        facts, entries = self._export()
        # What the trained arrays say of a setting counts before a later `set_params`.
        settings = {**facts, "params": self._saved_params() | facts.get("params", {})}
        _model_file.save(path, type(self).__name__, settings, entries)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads what `save` wrote."""
        with _model_file.load(path, cls.__name__) as stored:
            model = cls(**stored.settings["params"])
            model._check_values()
            model._restore(stored)
        return model

    def _summary(self) -> str:
        raise NotImplementedError

    def _export(self) -> tuple[dict[str, Any], Entries]:
        """The plain facts and the arrays of a trained model."""
        raise NotImplementedError

    def _restore(self, stored: Stored) -> None:
        raise NotImplementedError
