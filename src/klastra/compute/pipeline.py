"""Numba's compiler, trimmed so that kernels compile sooner.

Numba would optimise each helper and turn it into machine code, and then do both again in every
caller; here that happens once, in the kernel, which halves the time to compile.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags, compile_extra
from numba.core.datamodel import ArgPacker
from numba.core.datamodel.models import PrimitiveModel
from numba.core.registry import cpu_target

_UNUSED_PASSES = (
    *("InlineClosureLikes", "InlineInlinables", "InlineOverloads", "MakeFunctionToJitFunction"),
    *("FindLiterallyCalls", "LiteralPropagationSubPipelinePass", "LiteralUnroll"),
    *("NopythonRewrites", "RewriteDynamicRaises", "WithLifting"),
    "IRLegalization",  # It ends the life of every variable, for the sake of reference counts.
)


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


class Compiler(CompilerBase):
    """Numba's compiler, less the passes in `_UNUSED_PASSES`."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            step for step in pipeline.passes if step[0].__name__ not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class BriefCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _Brief(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _WholeRecords:
    """Passes a named tuple as one value. Taking it apart at each call is much code to compile."""

    def lookup(self, type_: Any) -> Any:
        models = cpu_target.target_context.data_model_manager
        if not isinstance(type_, types.BaseNamedTuple):
            return models[type_]
        return PrimitiveModel(models, type_, models[type_].get_value_type())


@cache
def helper_target() -> Any:
    packer = cache(partial(ArgPacker, _WholeRecords()))
    return cpu_target.target_context.subtarget(get_arg_packer=lambda given: packer(tuple(given)))


@cache
def compile_helper(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags = Flags()
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, True
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    typing, target = cpu_target.typing_context, helper_target()
    library = _Unfinished(target.codegen(), function.__qualname__)
    return compile_extra(typing, target, function, arguments, None, flags, {}, library, Compiler)
