from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Failure(_message.Message):
    __slots__ = ("message", "kinds")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Failure.Kind]
        KIND_PERMANENT: _ClassVar[Failure.Kind]
        KIND_NAME_TAKEN: _ClassVar[Failure.Kind]
        KIND_NOT_FOUND: _ClassVar[Failure.Kind]
        KIND_STORE_FULL: _ClassVar[Failure.Kind]
        KIND_UNSUPPORTED: _ClassVar[Failure.Kind]
    KIND_UNSPECIFIED: Failure.Kind
    KIND_PERMANENT: Failure.Kind
    KIND_NAME_TAKEN: Failure.Kind
    KIND_NOT_FOUND: Failure.Kind
    KIND_STORE_FULL: Failure.Kind
    KIND_UNSUPPORTED: Failure.Kind
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    message: str
    kinds: _containers.RepeatedScalarFieldContainer[Failure.Kind]
    def __init__(self, message: _Optional[str] = ..., kinds: _Optional[_Iterable[_Union[Failure.Kind, str]]] = ...) -> None: ...

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Result(_message.Message):
    __slots__ = ("failure",)
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("store",)
    STORE_FIELD_NUMBER: _ClassVar[int]
    store: bool
    def __init__(self, store: _Optional[bool] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("url", "node", "max_age_nanos")
    URL_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    MAX_AGE_NANOS_FIELD_NUMBER: _ClassVar[int]
    url: str
    node: str
    max_age_nanos: int
    def __init__(self, url: _Optional[str] = ..., node: _Optional[str] = ..., max_age_nanos: _Optional[int] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("failure", "max_frame")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    MAX_FRAME_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    max_frame: int
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., max_frame: _Optional[int] = ...) -> None: ...

class Outgoing(_message.Message):
    __slots__ = ("node", "control", "frames")
    NODE_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    node: str
    control: bool
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, node: _Optional[str] = ..., control: _Optional[bool] = ..., frames: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Inbox(_message.Message):
    __slots__ = ("control",)
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    control: bool
    def __init__(self, control: _Optional[bool] = ...) -> None: ...

class Incoming(_message.Message):
    __slots__ = ("failure", "frames")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., frames: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Volume(_message.Message):
    __slots__ = ("name", "generation", "label", "replicas", "size")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    name: str
    generation: str
    label: str
    replicas: int
    size: int
    def __init__(self, name: _Optional[str] = ..., generation: _Optional[str] = ..., label: _Optional[str] = ..., replicas: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Found(_message.Message):
    __slots__ = ("failure", "volume")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    volume: Volume
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., volume: _Optional[_Union[Volume, _Mapping]] = ...) -> None: ...

class Volumes(_message.Message):
    __slots__ = ("failure", "volumes")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    volumes: _containers.RepeatedCompositeFieldContainer[Volume]
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., volumes: _Optional[_Iterable[_Union[Volume, _Mapping]]] = ...) -> None: ...

class Addition(_message.Message):
    __slots__ = ("volume", "frames")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    volume: Volume
    frames: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, volume: _Optional[_Union[Volume, _Mapping]] = ..., frames: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("volume", "log", "after", "max_bytes")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    volume: Volume
    log: str
    after: bytes
    max_bytes: int
    def __init__(self, volume: _Optional[_Union[Volume, _Mapping]] = ..., log: _Optional[str] = ..., after: _Optional[bytes] = ..., max_bytes: _Optional[int] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("frame", "position")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    frame: bytes
    position: bytes
    def __init__(self, frame: _Optional[bytes] = ..., position: _Optional[bytes] = ...) -> None: ...

class Entries(_message.Message):
    __slots__ = ("failure", "entries")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ...) -> None: ...

class Prefix(_message.Message):
    __slots__ = ("volume", "prefix")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    volume: Volume
    prefix: str
    def __init__(self, volume: _Optional[_Union[Volume, _Mapping]] = ..., prefix: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("volume", "key", "value")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    volume: Volume
    key: str
    value: bytes
    def __init__(self, volume: _Optional[_Union[Volume, _Mapping]] = ..., key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("failure", "value")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    value: bytes
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., value: _Optional[bytes] = ...) -> None: ...
