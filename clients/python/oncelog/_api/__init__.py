"""A method for each of the server's routes, in a module for each subject."""

from .admin import Admin
from .feed import Feed
from .orchestration import Orchestration
from .plans import Plans
from .programs import Programs
from .reads import Reads
from .rewinds import Rewinds


class Api(Reads, Orchestration, Programs, Rewinds, Plans, Feed, Admin):
    pass
