"""Errors that give fastvec's spelling for a name from a peer, such as gensim, fastText or faiss.

A working call pays almost nothing for them. An attribute is a descriptor that raises, since a
`__getattr__` would slow every attribute of the class. A method's keywords are looked up only after
a call has failed.
"""

import functools
from abc import ABCMeta
from collections.abc import Callable, Iterable
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from fastvec.base.spelling_table import SPELLINGS

Function = TypeVar("Function", bound=Callable[..., Any])


def advice_for(name: str, scopes: Iterable[str]) -> str:
    """Return the end of an error message about another library's name, or "" for any other name."""
    for scope in scopes:
        for names, advice in SPELLINGS.get(scope, {}).items():
            if name in names.split():
                return f"; in fastvec, {advice}"
    return ""


def check_keywords(caller: str, keywords: Iterable[str], scopes: list[str]) -> None:
    """Raise `TypeError` if any of the keywords is another library's, with the advice for each."""
    problems = [
        f"{caller}() got an unexpected keyword argument {keyword!r}{advice}"
        for keyword in keywords
        if (advice := advice_for(f"{keyword}=", scopes))
    ]
    if problems:
        raise TypeError("\n".join(problems)) from None


def explain_keywords(scope: str) -> Callable[[Function], Function]:
    """Return a decorator for a function that users may call with the keywords of a scope."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: object, **keywords: object) -> object:
            try:
                return function(*arguments, **keywords)
            except TypeError as error:
                if error.__traceback__ and not error.__traceback__.tb_next:  # It was never entered.
                    check_keywords(function.__name__, keywords, [scope])
                raise

        return cast(Function, call)

    return decorate


class _ForeignAttribute:
    """A class attribute that is always missing, and says what to write in its place."""

    def __init__(self, name: str, scope: str) -> None:
        self._name = name
        self._scope = scope

    def __get__(self, instance: object, owner: type) -> NoReturn:
        advice = advice_for(self._name, [self._scope])
        raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}{advice}")


class ExplainsAttributes(ABCMeta):
    """The type of a class that explains the attributes in the scope of its name.

    They stay out of `dir`, and so out of `help` and of an editor's completions.
    """

    def __init__(cls, name: str, *arguments: Any, **options: Any) -> None:
        super().__init__(name, *arguments, **options)
        if not cls.__module__.startswith("fastvec."):
            return
        for attribute in " ".join(SPELLINGS.get(name, ())).split():
            if not attribute.endswith("=") and not hasattr(cls, attribute):
                setattr(cls, attribute, _ForeignAttribute(attribute, name))

    def __dir__(cls) -> list[str]:
        members = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
        return [name for name, item in members.items() if not isinstance(item, _ForeignAttribute)]


class ExplainsNames(metaclass=ExplainsAttributes):
    """The base of a class whose attributes users may know from a peer."""

    def __dir__(self) -> list[str]:
        return [*{*dir(type(self)), *vars(self)}]


class ExplainsOptions(ExplainsNames):
    """The base of an estimator that gensim's users may give their options, and their text."""

    _input_name = "text"  # what `fit` takes

    if not TYPE_CHECKING:  # Type checkers are to go by `__init__`.

        def __new__(cls, *arguments: object, **options: object) -> "ExplainsOptions":
            name = cls.__name__
            # A user's own constructor may take any parameters.
            if cls.__init__.__module__.startswith("fastvec."):
                is_auto = arguments and isinstance(arguments[0], str) and arguments[0] == "auto"
                if arguments and not (is_auto or isinstance(arguments[0], Number | None)):
                    raise TypeError(
                        f"{name}() takes options, and not the {cls._input_name}, but got a "
                        f"{type(arguments[0]).__name__}; write fv.{name}().fit({cls._input_name})"
                    )
                check_keywords(name, options.keys() - cls._option_defaults().keys(), scopes_of(cls))
            return super().__new__(cls)


def scopes_of(cls: type) -> list[str]:
    """Return the scopes whose spellings apply to a class, with the most specific first."""
    return [base.__name__ for base in cls.__mro__]
