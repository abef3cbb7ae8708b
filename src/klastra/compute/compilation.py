"""The compile decorators.

A `kernel` is compiled on first use, and cached. A `helper` is inlined into the kernels that call
it, and optimised only there.

Compiled code releases the GIL, has no reference counts for threads to fight over (so it cannot
create NumPy arrays), and follows IEEE arithmetic to the letter: a result never depends on how the
optimiser arranged a loop.
"""

import gc
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numba
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from klastra.compute.kernel_cache import KernelCache
from klastra.compute.pipeline import BriefCompiler, Compiler, compile_helper, helper_target
from klastra.compute.progress import report, say

Compiled = Callable[..., Any]

_choices: dict[Compiled, Callable[[Sequence[Any]], Compiled]] = {}


def kernel(function: Compiled, is_brief: bool = False) -> Compiled:
    """Compile a function that Python calls. To other compiled code it is a helper.

    One that `is_brief` only ever meets little data, so it is optimised less and compiled sooner.
    """
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        _nrt=False,
        no_cfunc_wrapper=True,
        pipeline_class=BriefCompiler if is_brief else Compiler,
    )
    if function.__module__.startswith("klastra."):  # The cache notices no change elsewhere.
        dispatcher._cache = KernelCache(function)

    dispatcher.compile = _collection_paused()(dispatcher.compile)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return dispatcher(*arguments)

    return compile_as(run, lambda _: function)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """The compiler makes so many objects that searching them for garbage is a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def helper(function: Compiled) -> Compiled:
    """Let compiled code call a function, with positional arguments."""
    return compile_as(function, lambda _: function)


def method(function: Compiled) -> Compiled:
    """Call a method as a function. Compiled code inlines this one; Python asks the object."""

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, function.__name__)(*arguments)

    return compile_as(call, lambda _: function)


def by_type(test: Callable[[Sequence[Any]], bool], if_so: Compiled, if_not: Compiled) -> Compiled:
    """One helper from two, chosen by a test of the arguments' types. Only that one is compiled."""

    def either(*arguments: Any) -> Any:
        raise TypeError(f"Only compiled code can call {if_so.__name__}.")

    _choices[either] = lambda given: if_so if test(given) else if_not
    return compile_as(either, lambda _: either)


def compile_as(name: Compiled, choose: Callable[[Sequence[Any]], Compiled]) -> Compiled:
    """Where compiled code calls `name`, inline the function chosen for the arguments' types."""

    def compiled(given: Sequence[Any]) -> Any:
        function = choose(given)
        while function in _choices:
            function = _choices[function](given)
        fixed, given = function.__code__.co_argcount, [types.unliteral(one) for one in given]
        if function.__code__.co_flags & inspect.CO_VARARGS:
            given[fixed:] = [types.Tuple(given[fixed:])]
        return compile_helper(function, tuple(given)), fixed

    class Template(AbstractTemplate):
        key = name

        def generic(self, given: Sequence[Any], keywords: Any) -> Any:
            return compiled(given)[0].signature.return_type(*map(types.unliteral, given))

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee, fixed = compiled(signature.args)
        if len(callee.signature.args) > fixed:
            rest = context.make_tuple(builder, callee.signature.args[-1], values[fixed:])
            values = [*values[:fixed], rest]
        context.add_linking_libs([callee.library])
        return helper_target().call_internal(builder, callee.fndesc, callee.signature, values)

    infer_global(name, types.Function(Template))
    return name


def _report_nothing(stage: str, done: int, total: int) -> None:
    """Compiled code never runs long enough to have progress to report."""


compile_as(report, lambda _: _report_nothing)
compile_as(say, lambda _: lambda message, *values: None)
