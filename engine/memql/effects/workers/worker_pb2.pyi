from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SideEffect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SIDE_EFFECT_UNSPECIFIED: _ClassVar[SideEffect]
    SIDE_EFFECT_READ: _ClassVar[SideEffect]
    SIDE_EFFECT_WRITE: _ClassVar[SideEffect]
    SIDE_EFFECT_EXEC: _ClassVar[SideEffect]
SIDE_EFFECT_UNSPECIFIED: SideEffect
SIDE_EFFECT_READ: SideEffect
SIDE_EFFECT_WRITE: SideEffect
SIDE_EFFECT_EXEC: SideEffect

class TakeRequest(_message.Message):
    __slots__ = ("ticket", "capabilities")
    class CapabilitiesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: SideEffect
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[SideEffect, str]] = ...) -> None: ...
    TICKET_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    capabilities: _containers.ScalarMap[str, SideEffect]
    def __init__(self, ticket: _Optional[str] = ..., capabilities: _Optional[_Mapping[str, SideEffect]] = ...) -> None: ...

class TakeResponse(_message.Message):
    __slots__ = ("call",)
    CALL_FIELD_NUMBER: _ClassVar[int]
    call: Call
    def __init__(self, call: _Optional[_Union[Call, _Mapping]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("id", "capability", "arguments_json", "operation", "seconds_left", "lookup")
    ID_FIELD_NUMBER: _ClassVar[int]
    CAPABILITY_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    LOOKUP_FIELD_NUMBER: _ClassVar[int]
    id: str
    capability: str
    arguments_json: str
    operation: str
    seconds_left: float
    lookup: bool
    def __init__(self, id: _Optional[str] = ..., capability: _Optional[str] = ..., arguments_json: _Optional[str] = ..., operation: _Optional[str] = ..., seconds_left: _Optional[float] = ..., lookup: _Optional[bool] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("call_id", "sequence", "lines")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    sequence: int
    lines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, call_id: _Optional[str] = ..., sequence: _Optional[int] = ..., lines: _Optional[_Iterable[str]] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("stop",)
    STOP_FIELD_NUMBER: _ClassVar[int]
    stop: bool
    def __init__(self, stop: _Optional[bool] = ...) -> None: ...

class FinishRequest(_message.Message):
    __slots__ = ("call_id", "result_json", "failure", "unknown", "absent")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    RESULT_JSON_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    result_json: str
    failure: Failure
    unknown: str
    absent: bool
    def __init__(self, call_id: _Optional[str] = ..., result_json: _Optional[str] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., unknown: _Optional[str] = ..., absent: _Optional[bool] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class FinishResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
