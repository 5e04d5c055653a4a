"""The client of the dogvane service: `Client`, and `AsyncClient` with the same methods.

Start reading at client.py. The methods are written once for both classes, in models.py,
samples.py and cases.py, in the way that calls.py explains. session.py decides when a request is
tried again, and shapes.py has the types of all requests and replies.
"""

# "X as X" tells type checkers that X is exported.
# isort: skip_file
from dogvane_client.client import AsyncClient as AsyncClient, Client as Client
from dogvane_client.errors import (
    BacklogFull as BacklogFull,
    BrokenModel as BrokenModel,
    Conflict as Conflict,
    DogvaneError as DogvaneError,
    Forbidden as Forbidden,
    InvalidInput as InvalidInput,
    InvalidSample as InvalidSample,
    InvalidSettings as InvalidSettings,
    NotFound as NotFound,
    NotLearnedYet as NotLearnedYet,
    Overloaded as Overloaded,
    StoreUnavailable as StoreUnavailable,
    TooLarge as TooLarge,
    Unauthorized as Unauthorized,
    Unavailable as Unavailable,
    UnexpectedReply as UnexpectedReply,
    Unreachable as Unreachable,
    UnreadableModel as UnreadableModel,
    UnsupportedFormat as UnsupportedFormat,
)
from dogvane_client.network import DEFAULT_URL as DEFAULT_URL
from dogvane_client.scorer import Scorer as Scorer
from dogvane_client.shapes import (
    Alarm as Alarm,
    Case as Case,
    CaseStatus as CaseStatus,
    Changes as Changes,
    DeletedEvent as DeletedEvent,
    DriftEvent as DriftEvent,
    DryRun as DryRun,
    Entity as Entity,
    Event as Event,
    Features as Features,
    History as History,
    Imported as Imported,
    InputAlarm as InputAlarm,
    InputEvent as InputEvent,
    Inputs as Inputs,
    Label as Label,
    LabelReceipt as LabelReceipt,
    LateLabel as LateLabel,
    Listing as Listing,
    Prediction as Prediction,
    Receipt as Receipt,
    Rejected as Rejected,
    Sample as Sample,
    Schema as Schema,
    Settings as Settings,
    Snapshot as Snapshot,
    State as State,
    StateEvent as StateEvent,
    Summary as Summary,
    Thresholds as Thresholds,
    Weights as Weights,
)
