"""The compile decorators.

A `kernel` is compiled on first use, and cached. A `helper` is inlined into the kernels that call
it. Numba would optimise each helper and turn it into machine code, and then do both again in every
caller; here that happens once, in the kernel, which halves the time to compile.

Compiled code releases the GIL, has no reference counts for threads to fight over (so it cannot
create NumPy arrays), and follows IEEE arithmetic to the letter: a result never depends on how the
optimiser arranged a loop.
"""

import gc
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags, compile_extra
from numba.core.datamodel import ArgPacker
from numba.core.datamodel.models import PrimitiveModel
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from klastra.compute.kernel_cache import KernelCache
from klastra.compute.progress import report, say

Compiled = Callable[..., Any]

_UNUSED_PASSES = (
    *("InlineClosureLikes", "InlineInlinables", "InlineOverloads", "MakeFunctionToJitFunction"),
    *("FindLiterallyCalls", "LiteralPropagationSubPipelinePass", "LiteralUnroll"),
    *("NopythonRewrites", "RewriteDynamicRaises", "WithLifting"),
    "IRLegalization",  # It ends the life of every variable, for the sake of reference counts.
)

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
        pipeline_class=_BriefCompiler if is_brief else _Compiler,
    )
    with suppress(RuntimeError):  # No folder is writable: run uncached.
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
        return _compile_helper(function, tuple(given)), fixed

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
        return _helper_target().call_internal(builder, callee.fndesc, callee.signature, values)

    infer_global(name, types.Function(Template))
    return name


class _Brief(JITCodeLibrary):
    """Code whose loops are neither unrolled nor vectorised for it."""

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code, before it is inlined."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder(opt=0))

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Unfinished(_Brief):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(CompilerBase):
    """Numba's compiler, less the passes in `_UNUSED_PASSES`."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            step for step in pipeline.passes if step[0].__name__ not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class _BriefCompiler(_Compiler):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _Brief(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _WholeRecords:
    """Passes a named tuple as one value. Taking it apart at each call makes a third of all code."""

    def lookup(self, type_: Any) -> Any:
        models = cpu_target.target_context.data_model_manager
        if not isinstance(type_, types.BaseNamedTuple):
            return models[type_]
        return PrimitiveModel(models, type_, models[type_].get_value_type())


@cache
def _helper_target() -> Any:
    packer = cache(partial(ArgPacker, _WholeRecords()))
    return cpu_target.target_context.subtarget(get_arg_packer=lambda given: packer(tuple(given)))


@cache
def _compile_helper(function: Compiled, arguments: tuple[Any, ...]) -> Any:
    flags = Flags()
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, True
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, _helper_target()
    library = _Unfinished(target.codegen(), function.__qualname__)
    return compile_extra(typing, target, function, arguments, None, flags, {}, library, _Compiler)


def _report_nothing(stage: str, done: int, total: int) -> None:
    """Compiled code never runs long enough to have progress to report."""


compile_as(report, lambda _: _report_nothing)
compile_as(say, lambda _: lambda message, *values: None)
