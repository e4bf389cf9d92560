"""Numba's compiler, arranged so that a kernel is optimised and turned into machine code once.

Left alone, Numba does both for every function, and again in each caller up the chain. Here a
function that is only ever inlined stays a *part*: LLVM code that waits for a kernel to link it.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import cgutils, codegen, compiler, ir, lowering, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.extending import NativeValue, models, register_model, unbox

# For what users may write but the package does not: closures, array expressions, unrolled tuples.
_FOR_USERS = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,  # marks where references end, and kernels count none
}


class _Whole(types.Type):
    """A tuple or array that is passed as one argument. Numba would pass each number in it."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"whole({kind})")


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager.lookup(whole.kind).get_value_type())


@unbox(_Whole)
def _unbox(whole: _Whole, value: Any, c: Any) -> Any:
    """Nothing is checked: the dispatcher has just matched every type."""

    def fill(slot: Any, kind: Any, value: Any) -> None:
        if isinstance(kind, types.BaseTuple):
            for i, member in enumerate(kind):
                field = cgutils.gep_inbounds(c.builder, slot, 0, i)
                fill(field, member, c.pyapi.tuple_getitem(value, i))
        elif isinstance(kind, types.Array):
            c.pyapi.numba_array_adaptor(value, c.builder.bitcast(slot, c.pyapi.voidptr))
        else:
            c.builder.store(c.unbox(kind, value).value, slot)

    slot = c.builder.alloca(c.context.get_value_type(whole))
    fill(slot, whole.kind, value)
    return NativeValue(c.builder.load(slot))


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.fndesc.argtypes = tuple(
            _Whole(kind) if isinstance(kind, types.BaseTuple | types.Array) else kind
            for kind in self.fndesc.argtypes
        )
        # What is set once, at the start, needs no stack slot. A large tuple's is slow to undo.
        assigned = {
            label: [step.target.name for step in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in assigned.values() for name in names)
        self._singly_assigned_vars.update(n for n in assigned[self.firstblk] if counts[n] == 1)

    def emit_environment_object(self) -> None:
        """Left to the code that needs one."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):
    _name = "hogwild_lowering"
    lowering_class = _Lower


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _PartLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Just enough that each caller has little to inline."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Compiler(compiler.CompilerBase):
    library: type

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        skipped = _FOR_USERS if state.func_id.modname.startswith("hogwild.") else ()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in skipped
        ]
        pipeline.finalize()
        return [pipeline]


class PartCompiler(_Compiler):
    library = _PartLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class KernelCompiler(_Compiler):
    library = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        result = super().compile_extra(function)
        for environment in result._find_referenced_environments():  # a part's `print` needs its own
            result.codegen.set_env(environment.env_name, environment)
        return result
