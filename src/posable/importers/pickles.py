"""Reading a pickle as plain data, without running anything in it.

Python's unpickler, even with a restricted `find_class`, allocates the sizes that a file claims and lets it set
attributes on whatever it has found. This reader only builds lists, dicts and the stand-ins of a closed table. Any
other object, such as a fork's discriminator, becomes an `Unknown`.
"""

import pickletools
from collections.abc import Callable
from typing import Any, BinaryIO

from posable.importers.limits import ReadBudget, damage
from posable.importers.stand_ins import NESTED_STREAM, Global, Record, Unknown, look_up, stand_in

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE", "BINSTRING", "SHORT_BINSTRING"),
    *("BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE", "BINBYTES", "BINBYTES8", "SHORT_BINBYTES", "BYTEARRAY8"),
}


class PickleReader:
    """Reads one pickle of protocol 2 to 5. Sets come out as lists, and dicts keep only their text keys.

    So nothing is hashed but text, and a file cannot make hashing slow.
    """

    def __init__(
        self, budget: ReadBudget, find_storage: Callable[[Any], object], open_nested: Callable[[bytes], object]
    ) -> None:
        self._allowance = budget
        self._find_storage = find_storage
        self._open_nested = open_nested
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def read(self, file: BinaryIO) -> Any:
        """Read one pickle. `file` must allocate no more than it holds, whatever is asked: an mmap or a BytesIO."""
        try:
            for opcode, argument, _ in pickletools.genops(file):
                self._allowance.take_instruction()
                self._follow(opcode.name, argument)
        except (ValueError, OverflowError) as error:
            raise damage("its pickle ends early or does not parse") from error
        return self._stack.pop()

    def _follow(self, instruction: str, argument: Any) -> None:
        stack = self._stack
        match instruction:
            case _ if instruction in _LITERALS:
                stack.append(argument)
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "NEWTRUE" | "NEWFALSE":
                stack.append(instruction == "NEWTRUE")
            case "MARK":
                self._outer_stacks.append(stack)
                self._stack = []
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_TUPLE":
                stack.append(())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(instruction[-1]))))
            case "TUPLE" | "FROZENSET":
                items = self._pop_marked()
                self._stack.append(tuple(items))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1) if instruction == "APPEND" else self._pop_marked()
                if not isinstance(self._stack[-1], Unknown):
                    list.extend(self._stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if instruction == "SETITEM" else self._pop_marked()
                if not isinstance(self._stack[-1], Unknown):
                    _set_items(self._stack[-1], items)
            case "GLOBAL":
                stack.append(look_up(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                module, name = self._pop(2)
                if not isinstance(module, str) or not isinstance(name, str):
                    raise damage("it names an impossible global")
                stack.append(look_up(module, name))
            case "REDUCE" | "NEWOBJ":
                stack.append(self._call(*self._pop(2)))
            case "NEWOBJ_EX":
                stack.append(self._call(*self._pop(3)[:2]))
            case "BUILD":
                state = stack.pop()
                # On a state dict it would only set `_metadata`.
                if isinstance(stack[-1], Record):
                    stack[-1].state = state
            case "BINPERSID":
                stack.append(self._find_storage(stack.pop()))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise damage(f"it uses the pickle instruction {instruction}, which no model file does")

    def _call(self, called: object, arguments: object) -> object:
        if isinstance(called, Unknown) or (isinstance(called, Global) and not called.is_known):
            return Unknown(called.name)
        if not isinstance(called, Global) or not isinstance(arguments, tuple):
            raise damage("its pickle calls something that is not a global")
        if called.name == NESTED_STREAM:
            return self._open_nested(arguments[0])
        return stand_in(called.name, arguments, self._allowance)

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        items = self._stack
        self._stack = self._outer_stacks.pop()
        return items


def _set_items(target: dict[str, Any], items: list[Any]) -> None:
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, str):
            dict.update(target, {key: value})
        elif isinstance(value, Unknown | Global):  # a module's hooks have numbers as keys, and must not go unseen
            dict.update(target, {f"unknown {value.name}": value})
