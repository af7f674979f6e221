"""Python's integer syntax as terms. The text is parsed, never run. Trusted."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

from fxproof.verify.arith import terms
from fxproof.verify.arith.functions import FUNCTIONS, MAX_POWER, as_condition, as_integer, choose
from fxproof.verify.arith.terms import BOOL, Bool, Expr, Int, Term, and_, not_, or_, sort_of

MAX_LENGTH = 100_000
MAX_DEPTH = 150
MAX_OPERANDS = 32
MAX_DEGREE = 64
MAX_BITS = 1024

_CALLS = {"min": "Min", "max": "Max", "abs": "Abs"} | {name: name for name in FUNCTIONS}
_DIVISIONS = {ast.FloorDiv: "FloorDiv", ast.Mod: "PythonMod"}
_COMPARISONS = {ast.Eq: "Eq", ast.NotEq: "Ne", ast.LtE: "Le", ast.Lt: "Lt", ast.GtE: "Ge", ast.Gt: "Gt"}


class ParseError(ValueError):
    """The message shows where the text went wrong."""


@dataclass(frozen=True)
class Parsed:
    term: Any
    defined: Bool  # where evaluating it divides by no zero
    names: tuple[str, ...]  # also those that the term folded away


@lru_cache(maxsize=1024)  # a model's guards come with every claim about it
def parse(text: str) -> Parsed:
    if len(text) > MAX_LENGTH:
        raise ParseError(f"the text has {len(text)} characters, and the limit is {MAX_LENGTH}")
    parser = _Parser(text.strip())
    try:
        tree = ast.parse(parser.text, mode="eval").body
    except SyntaxError as error:
        parser.fail_at(f"syntax error: {error.msg}", error.lineno or 1, (error.offset or len(parser.text) + 1) - 1)
    except (RecursionError, MemoryError):
        parser.fail_at(f"the expression is nested more than {MAX_DEPTH} deep", 1, 0)
    except ValueError as error:
        parser.fail_at(f"syntax error: {error}", 1, 0)
    term = parser.read(tree, True, 0)
    return Parsed(term, and_(*parser.needs), tuple(parser.names))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.needs: list[Bool] = []
        self.names: dict[str, None] = {}
        self.degrees: dict[Term, int] = {}

    def _line(self, number: int) -> str:
        return ["", *self.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")][: number + 1][-1]

    def fail_at(self, problem: str, line: int, column: int) -> NoReturn:
        start = max(0, column - 50)
        where = f"line {line}, column {column + 1}" if line > 1 else f"column {column + 1}"
        excerpt = "".join(c if c.isprintable() else " " for c in self._line(line)[start : column + 30])
        raise ParseError(f"{problem}, at {where}\n  {excerpt}\n  {' ' * (column - start)}^") from None

    def fail(self, problem: str, node: ast.expr) -> NoReturn:
        self.fail_at(problem, node.lineno, len(self._line(node.lineno).encode()[: node.col_offset].decode()))

    def read(self, node: ast.expr, reached: Bool, depth: int) -> Expr:
        """`reached` says when Python would evaluate this node."""
        if depth > MAX_DEPTH:
            self.fail(f"the expression is nested more than {MAX_DEPTH} deep", node)
        value = self._read(node, reached, depth + 1)
        if isinstance(value, int) and value.bit_length() > MAX_BITS:
            self.fail(f"this number has more than {MAX_BITS} bits", node)
        if self._degree(value) > MAX_DEGREE:
            self.fail(f"this product has a degree above {MAX_DEGREE}", node)
        return value

    def _degree(self, x: Expr) -> int:
        if not isinstance(x, Term):
            return 0
        if x not in self.degrees:
            degrees = [self._degree(arg) for arg in x.args]
            self.degrees[x] = sum(degrees) if x.op == "mul" else max(degrees, default=1)
        return self.degrees[x]

    def _read(self, node: ast.expr, reached: Bool, depth: int) -> Expr:
        def integer(operand: ast.expr) -> Int:
            return as_integer(self.read(operand, reached, depth))

        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name) if name not in _CALLS:
                self.names[name] = None
                return terms.symbol(name)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return terms.add(*[terms.mul(sign, integer(operand)) for sign, operand in _summands(node)])
            case ast.BinOp(left, ast.Mult(), right):
                return terms.mul(integer(left), integer(right))
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as op, right):
                return self._call(_DIVISIONS[type(op)], [integer(left), integer(right)], reached)
            case ast.BinOp(left, ast.Pow(), right):
                base, power = integer(left), integer(right)
                limit = MAX_BITS if isinstance(base, int) else MAX_POWER
                if not isinstance(power, int) or not 0 <= power <= limit:
                    self.fail(f"a power must be a constant from 0 to {limit}", right)
                return terms.mul(*[base] * power)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return terms.mul(-1 if isinstance(op, ast.USub) else 1, integer(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return not_(as_condition(self.read(operand, reached, depth)))
            case ast.BoolOp(op, operands):
                return self._connective(isinstance(op, ast.And), operands, reached, depth)
            case ast.Compare(left, ops, rights) if all(type(op) in _COMPARISONS for op in ops):
                holds, a = and_(), integer(left)
                for comparison, right in zip(ops, rights, strict=True):
                    b = as_integer(self.read(right, and_(reached, holds), depth))
                    holds, a = and_(holds, self._call(_COMPARISONS[type(comparison)], [a, b], reached)), b
                return holds
            case ast.IfExp(test, then, otherwise) | ast.Call(ast.Name("Where"), [test, then, otherwise], []):
                condition = as_condition(self.read(test, reached, depth))
                first = self.read(then, and_(reached, condition), depth)
                return choose(condition, first, self.read(otherwise, and_(reached, not_(condition)), depth))
            case ast.Call(ast.Name(name), operands, []) if name in _CALLS:
                arity = FUNCTIONS[_CALLS[name]].arity
                if len(operands) != (arity or max(2, len(operands))):
                    self.fail(f"{name} takes {arity or 'two or more'} argument{'s' * (arity != 1)}", node)
                if len(operands) > MAX_OPERANDS:
                    self.fail(f"this call has more than {MAX_OPERANDS} arguments", node)
                return self._call(_CALLS[name], [integer(operand) for operand in operands], reached)
        return self.fail(_unsupported(node), node)

    def _call(self, name: str, operands: list[Int], reached: Bool) -> Any:
        return FUNCTIONS[name].call(operands, reached, self.needs)

    def _connective(self, is_and: bool, nodes: list[ast.expr], reached: Bool, depth: int) -> Expr:
        operands: list[Any] = []
        for node in nodes:
            # Only a division needs to know when it is reached, and building that for each operand is quadratic.
            divides = any(isinstance(x, ast.FloorDiv | ast.Mod | ast.Call) for x in ast.walk(node))
            earlier = [as_condition(x) if is_and else not_(as_condition(x)) for x in operands] if divides else []
            operands.append(self.read(node, and_(reached, *earlier), depth))
        if all(sort_of(x) == BOOL for x in operands):
            return and_(*operands) if is_and else or_(*operands)
        if depth + len(nodes) > MAX_DEPTH:
            self.fail(f"the expression is nested more than {MAX_DEPTH} deep", nodes[0])
        result = operands.pop()
        for x in reversed(operands):  # on integers, the result is the operand that settled it
            result = choose(as_condition(x), result, x) if is_and else choose(as_condition(x), x, result)
        return result


def _summands(node: ast.expr) -> list[tuple[int, ast.expr]]:
    """Without recursion, so that a long sum does not count as deep."""
    found = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        found.append((1 if isinstance(node.op, ast.Add) else -1, node.right))
        node = node.left
    return [(1, node), *reversed(found)]


def _unsupported(node: ast.expr) -> str:
    match node:
        case ast.BinOp(op=ast.Div()):
            return "the operator / is not supported (integer division is //)"
        case ast.BinOp(op=op) | ast.UnaryOp(op=op):
            signs = {"LShift": "<<", "RShift": ">>", "BitAnd": "&", "BitOr": "|", "BitXor": "^", "Invert": "~"}
            return f"the operator {signs.get(type(op).__name__, '@')} is not supported"
        case ast.Compare():
            return "the operators is and in are not supported"
        case ast.Constant():
            return "only integer constants are supported"
        case ast.Name(name):
            return f"{name} is a function, and cannot name a symbol"
        case ast.Call(func=ast.Name(name)):
            return f"this call of {name} is not supported"
    return f"{type(node).__name__.lower()} syntax is not supported"
