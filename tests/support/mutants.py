"""Generate the mutants of a module, and install one of them in the running process."""

import ast
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType

OPERATOR_PAIRS = [
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
]
OPERATOR_SWAPS = dict(OPERATOR_PAIRS) | {second: first for first, second in OPERATOR_PAIRS}
FUNCTION_SWAPS = {"any": "all", "all": "any", "min": "max", "max": "min", "reversed": "iter"}
PROBE_NAME = "record_probe"


@dataclass(eq=False)
class Mutant:
    """Replaces the node `old` with `new`. `id` does not depend on line numbers.

    It can behave differently only in a test where `probe` takes one of `truth_values`.
    """

    id: str
    source: ModuleSource
    old: ast.expr
    new: ast.expr
    probe: ast.expr
    truth_values: tuple[bool, ...]

    def install_mutation(self):
        """Activate the mutant for the remaining life of this process."""
        self.source.install_code(lambda node, copy: self.new if node is self.old else copy)


class ModuleSource:
    """The syntax tree and the mutants of an imported `module`."""

    def __init__(self, name, module):
        self.name, self.module = name, module
        self.tree = ast.parse(Path(module.__file__).read_text("utf-8"))
        self.mutants, id_counts = [], Counter()
        for function in ast.walk(self.tree):
            if isinstance(function, ast.FunctionDef):
                for description, *fields in iter_mutations(function):
                    mutant_id = f"{name}.{function.name}: {description}"
                    id_counts[mutant_id] += 1
                    suffix = f" #{count}" if (count := id_counts[mutant_id]) > 1 else ""
                    self.mutants.append(Mutant(mutant_id + suffix, self, *fields))

    def install_probes(self, record_value):
        """Make each probed expression call `record_value(id(node), value)`, which returns it."""
        probes = {mutant.probe for mutant in self.mutants}
        vars(self.module)[PROBE_NAME] = record_value

        def wrap_node(node, copy):
            arguments = [ast.Constant(id(node)), copy]
            return ast.Call(ast.Name(PROBE_NAME), arguments) if node in probes else copy

        self.install_code(wrap_node)

    def install_code(self, replace_node=lambda node, copy: copy):
        """Recompile the module's functions in place, so that every importer runs the new code.

        `replace_node` takes an original node and its transformed copy, and returns the node to use.
        """

        def copy_node(node):
            if isinstance(node, list):
                return [copy_node(item) for item in node]
            if not isinstance(node, ast.AST):
                return node
            copy = type(node)(**{name: copy_node(value) for name, value in ast.iter_fields(node)})
            return ast.copy_location(replace_node(node, ast.copy_location(copy, node)), node)

        tree = ast.fix_missing_locations(copy_node(self.tree))
        _replace_functions(self.module, compile(tree, self.module.__file__, "exec"))
        self.clear_caches()

    def clear_caches(self):
        """Empty the module's `functools` caches, which would skip the code under test."""
        for attribute in vars(self.module).values():
            if hasattr(attribute, "cache_clear"):
                attribute.cache_clear()


def _replace_functions(owner, code):
    for inner_code in (const for const in code.co_consts if isinstance(const, CodeType)):
        attribute = vars(owner).get(inner_code.co_name)
        function = getattr(attribute, "fget", getattr(attribute, "__wrapped__", attribute))
        if isinstance(attribute, type):
            _replace_functions(attribute, inner_code)
        elif isinstance(function, FunctionType):
            function.__code__ = inner_code


def iter_mutations(function):
    """Yield a description, and the fields from `old` on, of each mutant of `function`."""
    conditions = set(_iter_conditions(function))
    for node in ast.walk(function):
        if node in conditions:
            for value in (True, False):
                # The condition is still evaluated, for the names that it binds.
                pair = ast.Tuple([node, ast.Constant(value)])
                forced = ast.Subscript(pair, ast.Constant(1))
                yield f"force `{_format_node(node)}` {value}", node, forced, node, (not value,)
        if isinstance(node, ast.BoolOp):
            for operand in node.values:
                others = [other for other in node.values if other is not operand]
                new = ast.BoolOp(node.op, others) if len(others) > 1 else others[0]
                is_result = operand is node.values[-1] and node not in conditions
                values = (True, False) if is_result else (isinstance(node.op, ast.Or),)
                yield f"drop `{_format_node(operand)}`", node, new, operand, values
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            for item in (item for item in node.elts if isinstance(item, ast.Starred)):
                new = ast.Starred(ast.Tuple([]))
                yield f"omit `{_format_node(item)}`", item, new, item.value, (True,)
        elif new := _swap_operator(node):
            yield f"use `{_format_node(new)}`", node, new, node, (True, False)


def _iter_conditions(function):
    for node in ast.walk(function):
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            yield node.test
        elif isinstance(node, ast.comprehension):
            yield from node.ifs


def _swap_operator(node):
    """Return `node` with another comparison or built-in function, or None if it has neither."""
    match node:
        # Log positions are unique, so `>=` and `>` are equivalent between two entries.
        case ast.Compare(
            ast.Attribute(attr="position"), [ast.Gt() | ast.Lt()], [ast.Attribute(attr="position")]
        ):
            return None
        case ast.Compare(left, [operator, *operators], comparators):
            return ast.Compare(left, [OPERATOR_SWAPS[type(operator)](), *operators], comparators)
        case ast.Call(ast.Name(name), arguments, keywords) if name in FUNCTION_SWAPS:
            return ast.Call(ast.Name(FUNCTION_SWAPS[name]), arguments, keywords)
    return None


def _format_node(node):
    text = ast.unparse(node)
    return text if len(text) <= 100 else f"{text[:97]}..."
